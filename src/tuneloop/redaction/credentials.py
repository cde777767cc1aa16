"""Passwords that SQL, a command line or a manifest gives away by where they stand."""

import re
from collections.abc import Iterator

from tuneloop.redaction.passwords import NAMES, is_named_secret
from tuneloop.redaction.rules import Match, Rule, Span, words_of
from tuneloop.redaction.secret_values import PLACEHOLDER

_QUOTED = r"""'(?:[^'\n\x00]|'')+'|\\?"[^"\n\x00]+\""""
_ARGUMENT = rf"""({_QUOTED}|[^\s\x00"'`|;<>&\\-][^\s\x00"'`|;<>\\]*)"""
_GAP = r"(?: +| *\\\n\s*)"
_OTHER_ARGUMENTS = rf"(?:{_GAP}[^\s\x00|;&]+){{0,12}}?{_GAP}"
_LINE_BREAK = r"(?:\s|\\n)"
_NAME = rf"([\w.:/-]*?(?:{NAMES})[\w.-]*)"
_VARIABLE = re.compile(r"[$:@?]\{?[A-Za-z_]*\}?|\$\d|(?:my|new|the|your)?_?pass(?:word)?", re.IGNORECASE)
_PROSE = re.compile(r"and|are|argument|flag|for|if|in|instead|is|on|options?|or|parameter|switch|to|when|with")

_SQL = (
    r"(?i)(?:\bidentified(?:\s+(?:with|via)\s+\S+)?\s+by\s+(?:password\s+)?|\bpassword ?\(|set password for \S+ ?= ?"
    r"|\bpassword ?= ?N"
    rf"|(?:\b(?:user|role|login|with|encrypted|my|the)\s+(?:\S+\s+)?password|(?-i:\bPASSWORD))\s+E?)({_QUOTED})"
)
_NOT_WORD = re.compile(r"[\W\d]+")
_ROW = r"\((?:'[^'\n]*'|\(\)|[^'()])*\)"
_INSERT = rf"(?i)\binsert into [^\s(]+ ?\(([^()]+)\)\s*values\s*({_ROW}(?:,\s*{_ROW})*)"
_CELL = re.compile(rb"N?'((?:[^']|'')*+)'|[^\s,()'][^,']*+")
_BEFORE_A_PASSWORD = r"(?:ConvertTo-SecureString(?: -String)?|\brequirepass|\bmasterauth) "
_BEFORE_A_NAME = r"(?:(?:^|\s)--|\bENV |\bsetx )"
_NAME_THEN_VALUE = (
    rf"""(?i)(?:name|key)\\?["']? *[:=] *\\?["']?{_NAME}\\?["']?[,>]?{_LINE_BREAK}*"""
    rf"""(?:\\?["']?\w*value\\?["']? *[:=] *|<value>)({_QUOTED}|[^\s\x00"'<,}}]+)"""
)
_PROGRAMS = {
    r"(?:mysql|mariadb)[a-z-]*": r"-p",
    r"sshpass|7z[az]?": r"-p *",
    r"(?:docker|podman|helm registry|az|oc|cf|npm) login|mongo(?:sh|dump|restore|import|export)?": r"-p +",
    r"sqlcmd|bcp|(?:un)?zip|mosquitto_[ps]ub|ipmitool": r"-P +",
    r"(?:redis|valkey)-cli": r"-a +",
    r"ldap(?:search|add|modify|delete|whoami)": r"-w +",
    r"openssl": r"-pass(?:in|out|word)? +pass:",
    r"keytool|jarsigner": r"-(?:src|dest)?(?:store|key)pass +",
}


def _value(match: Match, group: int) -> tuple[str, Span]:
    """Without its quotes, or the punctuation of a sentence around it."""
    start, value = match.start(group), match[group].decode()
    if quote := re.match(r"""\\?["']""", value):
        start, value = start + quote.end(), value[quote.end() : -1].removesuffix("\\")
    else:
        value = value.rstrip(".,)")
    return value, (start, start + len(value.encode()))


def _is_literal(value: str) -> bool:
    return not (PLACEHOLDER.fullmatch(value) or _VARIABLE.fullmatch(value) or _PROSE.fullmatch(value))


def _password(data: bytes, match: Match) -> Iterator[Span]:
    value, span = _value(match, 1)
    if _is_literal(value):
        yield span


def _inserted(data: bytes, match: Match) -> Iterator[Span]:
    """The groups are the columns of an INSERT and its rows."""
    columns = [_NOT_WORD.sub(" ", words_of(column)).strip() for column in match[1].decode().split(",")]
    for place, cell in enumerate(_CELL.finditer(data, *match.span(2))):
        value = (cell[1] or b"").decode()
        if value and _is_literal(value) and is_named_secret(columns[place % len(columns)], value):
            yield cell.span(1)


def _if_named_secret(data: bytes, match: Match) -> Iterator[Span]:
    """The groups are a name and a value."""
    value, span = _value(match, 2)
    if _is_literal(value) and is_named_secret(_NOT_WORD.sub(" ", words_of(match[1].decode())).strip(), value):
        yield span


# Short triggers keep the one pass over every text fast.
RULES = [
    Rule(
        "key",
        _SQL,
        _password,
        trigger=r"""(?i)identified\s+(?:by|with|via)|password(?:\s+e?| ?\()["'\\]|set password|= ?n'""",
    ),
    Rule("key", _INSERT, _inserted, trigger="(?i)insert into "),
    Rule(
        "key", r"\b(?:sqlplus|expdp|impdp|rman target) \w+/([^\s\x00@]+)", _password, trigger=r"(?:plus|pdp|get) \w+/"
    ),
    Rule("key", r"\bnet user \S+ ([^\s\x00/]+) /", _password, trigger="net user "),
    Rule("key", r" -U [\w.\\/-]+%([^\s\x00]+)", _password),
    Rule("key", r"(?i)\b(?:create|alter) user \S+ identified by ([\w#$!]+)", _password, trigger="(?i)identified by"),
    *(
        Rule("key", rf"\b(?:{program}){_OTHER_ARGUMENTS}{flag}{_ARGUMENT}", _password, trigger=rf"\b(?:{program}) ")
        for program, flag in _PROGRAMS.items()
    ),
    Rule("key", rf"\bhtpasswd -\w*b\w* \S+ \S+ {_ARGUMENT}", _password, trigger="htpasswd"),
    Rule("key", r"""\becho ["']?[\w.-]+:([^\s\x00"']+)["']? *\| *(?:sudo )?chpasswd""", _password, trigger="chpasswd"),
    Rule("key", rf"{_BEFORE_A_PASSWORD}{_ARGUMENT}", _password, trigger=_BEFORE_A_PASSWORD),
    Rule("key", r"\bmachine\s+\S+\s+login\s+\S+\s+password\s+([^\s\x00]+)", _password, trigger=r"\slogin\s"),
    Rule("key", rf"{_BEFORE_A_NAME}(?i:{_NAME}) +{_ARGUMENT}", _if_named_secret, trigger=rf"{_BEFORE_A_NAME}\w"),
    Rule(
        "key", rf"""(?i)\(["']{_NAME}["'], ?({_QUOTED})\s*\)""", _if_named_secret, trigger=r"""\(["']\w+["'], ?["']"""
    ),
    Rule("key", rf"(?i){_NAME}: [|>][+-]?\n +([^\s\x00]+)", _if_named_secret, trigger=r": [|>][+-]?\n"),
    Rule("key", _NAME_THEN_VALUE, _if_named_secret, trigger=r"""(?i)value\\?["']? *[:=>]"""),
]
