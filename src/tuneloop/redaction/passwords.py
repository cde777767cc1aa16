"""Passwords and tokens that are found by their context: the name before them, or their place in a command."""

import re
from collections.abc import Iterator

from tuneloop.redaction.keys import PLACEHOLDER, is_code, is_token, looks_random
from tuneloop.redaction.rules import Match, Rule, Span, bare_words_of, words_before

_PASSWORD = (
    r"pass(?:word|wd|phrase|code|wort)|pwd|kennwort|mot de passe|contraseña|senha|wachtwoord|hasło|lösenord"
    r"|пароль|密码|密碼|口令|パスワード|暗証番号|비밀번호"
)
_SHORT_PASSWORD = r"pass|pw|pin|pin code|cvv|cvc"
_TOKEN = (
    r"token|secret|credential|authorization|cookie|session[ _-]?id|signature"
    r"|(?:api|access|secret|private|account|auth|license|licence|subscription|encryption|signing|master|app)[ _-]?key"
)
NAMES = f"{_PASSWORD}|{_SHORT_PASSWORD}|{_TOKEN}|key|sig|auth"
_PASSWORD_NAMES = rf"({_PASSWORD}|(?:\b|_)(?:{_SHORT_PASSWORD}))"
_TOKEN_NAMES = rf"({_TOKEN}|(?:\b|_)(?:key|sig|auth))"
_WITH_SUFFIX = rf"""(?i)((?:{NAMES})(?:[_\d]|(?-i:[A-Z][a-z]))\w*)(\\?["']? *[:=] *\\?)"""
_LINK = (
    r"""((?:\\?["']\]?|\*\*)?[ \t]*(?:=>|:=|[:=：])(?:\*\* )?[ \t]*\\?"""
    r"| ?(?:[是はをが는은]|[已被]?(?:修?改|重[置设]|[设設][置定]?)?[为為成])[:：、]? ?"
    r"|(?: (?:for|of|to|on|has been|was) [^\s\x00]+(?: [^\s\x00]+){0,2}?)?"
    r" (?:is|was|to|ist|lautet|est|es|é|è|är)(?: now| still)?:? )"
)
# Chinese, Japanese and Korean put no space after a value, so their letters and punctuation end it.
_UNSPACED = r"\x{2e80}-\x{9fff}\x{ac00}-\x{d7af}（），：；？！“”"
_BARE = rf"""(?:[^\s\x00"'`\\<{_UNSPACED}]|\\[^nr\s\x00"]|<[^/\s\x00])"""
_QUOTED = rf""""[^"\n\x00]+"|'[^'\n\x00]+'|`[^`\n\x00]+`|[「『“]{_BARE}+[」』”]"""

_WHOSE = r"(?:db|user|smtp|admin|database|mail|mysql|postgres|redis|mongo|ftp|ssh|proxy|root|rabbitmq)"
_IS_WHOSE_PASS = re.compile(rf"{_WHOSE} pass\Z")
_PASSWORD_NAME = re.compile(
    rf"(?:(?:{_PASSWORD})s?|\b(?:pw|pin|pin code|cvv|cvc)|(?:^|{_WHOSE} )pass)(?: confirm\w*| hash)?\Z"
)
_TOKEN_NAME = re.compile(rf"(?<!page )(?<!next )(?<!max )(?:{_TOKEN}|[?&;]sig)s?\Z")
_BARE_KEY = re.compile(r"(?<!cache )(?<!public )(?<!idempotency )(?<!primary )\b(?:key|sig|auth)\Z")
_OWN_PASSWORD = re.compile(r"\b(?:my|our|his|her|new|wi ?fi|admin|root) (?:\w+ )?password\Z")

# What follows a secret's name either says which one it is, or names something else about it.
_WHICH_ONE = re.compile(
    r"(?: ?\d++| (?:prod|production|live|dev|development|staging|stage|test|qa|local|old|new|current|backup|primary"
    r"|secondary|admin|root|db|ro|rw|plain|value|v\d*|b64|base64|base|replica|readonly|master|main|ci|uat|sandbox|eu"
    r"|us))+\Z"
)
_ABOUT_IT = re.compile(
    r"\b(?:ids?|names?|files?|path|dir|url|uri|arn|ref|type|kind|len|length|size|count|limit|usage|ttl|timeout|at|date"
    r"|time|exp\w*|header|prefix|policy|field|label|hint|error|message|regex|pattern|algo\w*|method|version|address"
    r"|endpoint|hash\w*|fingerprint|encoder|provider|class|reset|stdin)\b"
)
_WORD = re.compile(r"[^\W\d]+(?:['’/-][^\W\d]+)*|\d{1,3}|\d+-[a-z]+|https?://.*")
# What people say about a password, as opposed to the password.
_STATE = re.compile(
    r"(?i).{0,5}|.*(?:ed|ing|ble|ly|ful|less|ive|[ae]nt|al|ous|ect|lid|ure|ten|own|ate|ary|one|ere)"
    r"|stolen|broken|strong|stronger|weaker|longer|shorter|simple|complex|unique|unsafe|secret|random|rubbish"
)
_CLAUSE_END = re.compile(r"[.,!]?(?:\s*\Z|\r?\n)|[.,!] | (?:and|but) |[，。！]|です(?!か)|입니다")
_COUNTED = re.compile(r"[位个個桁字文回次天日年月自자]")
_MAX_NAME_LENGTH = 96
_NEXT_PAIR = re.compile(r"[&;,]\w+=")


def is_named_secret(name: str, value: str) -> bool:
    """Whether a whole value is a secret, going by the words of its name."""
    name = _WHICH_ONE.sub("", name[-_MAX_NAME_LENGTH:])
    if _PASSWORD_NAME.search(name):
        is_also_a_word = name.endswith(("pin", "pass", "cvv", "cvc")) and not _IS_WHOSE_PASS.search(name)
        if is_also_a_word and (len(value) < 3 or not any(map(str.isdigit, value))):
            return False
        return not PLACEHOLDER.fullmatch(value) and not (" " in value and "password" in value.lower())
    if _TOKEN_NAME.search(name):
        return is_token(value)
    return _is_secret_despite_suffix(name, value)


def _is_secret_despite_suffix(name: str, value: str) -> bool:
    """For a name such as STRIPE_SECRET_EU, whose last words could mean anything."""
    if not is_token(value) or "://" in value:
        return False
    words = name.split()
    for last in range(len(words) - 1, max(0, len(words) - 4), -1):
        stem = " ".join(words[:last])
        if _ABOUT_IT.match(words[last]):
            return False
        if _PASSWORD_NAME.search(stem) and stem != "pass":
            return any(map(str.isalpha, value))
        if _TOKEN_NAME.search(stem):
            return looks_random(value)
    return False


def _named(data: bytes, match: Match) -> Iterator[Span]:
    """The groups are a name, a link such as `=` or `is`, and a value."""
    start, link, value = match.start(3), match[2].decode(), match[3].decode()
    if quoted := value[0] in "\"'`「『“":
        start, value = start + len(value[0].encode()), value[1:-1].removesuffix("\\")
    else:
        value = _NEXT_PAIR.split(value, maxsplit=1)[0].rstrip(".,;:)}>")
    end = start + len(value.encode())
    after = data[end : end + 200]
    if not quoted and is_code(data[max(0, start - 64) : start], value, after.partition(b"\n")[0]):
        return
    name = _WHICH_ONE.sub("", words_before(data, match.end(1))[-48:].replace("-", " "))
    if _PASSWORD_NAME.search(name):
        secret = is_named_secret(name, value) and (quoted or _is_no_prose(name, link, value, after[:12]))
    elif _TOKEN_NAME.search(name):
        assigned = quoted or link == "="
        secret = is_token(value) and (assigned or not _WORD.fullmatch(value) or looks_random(value))
        secret = secret or (len(value) >= (12 if assigned else 18) and value.isalpha() and value.islower())
    elif _BARE_KEY.search(name):
        # With hyphens and in one case, it is more likely a UUID.
        joints = "_" if value.islower() or value.isupper() else "_-"
        secret = looks_random(value) and value.rstrip("=").translate(dict.fromkeys(map(ord, joints))).isalnum()
    else:
        secret = _is_secret_despite_suffix(re.split(r"[^\w ]", name)[-1], value)
    if secret:
        yield start, end


def _is_no_prose(name: str, link: str, value: str, rest: bytes) -> bool:
    """The looser the link to its name, the less like a word a password must be."""
    word, after = value.strip("!?*("), rest.decode(errors="ignore")
    if _COUNTED.match(after) and re.fullmatch(r"\d{1,4}(?:[~～-]\d{1,2})?", word):
        return False
    if link in ("=", ">") or name.endswith(("cvv", "cvc")) or (len(word) > 2 and not _WORD.fullmatch(word)):
        return True
    stated = re.search("[:=：是は는은]", link) or (link == " is " and _OWN_PASSWORD.search(name))
    return bool(stated and _CLAUSE_END.match(after) and not _STATE.fullmatch(word))


_RULES_BY_NAME = [
    Rule("key", rf"(?i){_PASSWORD_NAMES}{_LINK}({_QUOTED}|{_BARE}+)", _named),
    Rule("key", rf"(?i){_TOKEN_NAMES}{_LINK}({_QUOTED}|{_BARE}{{8,}})", _named),
    Rule("key", rf"{_WITH_SUFFIX}({_QUOTED}|{_BARE}{{4,}})", _named, trigger=_WITH_SUFFIX),
    Rule("key", rf"(?i)<[\w:]*?({NAMES})(>)([^<\n\x00]+)</", _named),
    # A value above runs to the next space, over the later pairs of a query or a connection string.
    Rule("key", rf"(?i)[&;,][\w-]*?({NAMES})(=)([^\s\x00&;,\"']+)", _named),
    Rule("key", rf"(?i)({_PASSWORD}|api[ -]key)( |:\s+)((?:[a-z]+[!-@]*\d|\d+[a-z]){_BARE}*)", _named),
    Rule("key", rf"(密码|密碼|パスワード|暗証番号)()([A-Za-z]*\d{_BARE}{{3,}})", _named),
]


_STRING = r"""'(?:[^'\n\x00]|'')+'|\\?"[^"\n\x00]+\""""
_ARGUMENT = rf"""({_STRING}|[^\s\x00"'`|;<>&\\-][^\s\x00"'`|;<>\\]*)"""
_GAP = r"(?: +| *\\\n\s*)"
_OTHER_ARGUMENTS = rf"(?:{_GAP}[^\s\x00|;&]+){{0,12}}?{_GAP}"
_LINE_BREAK = r"(?:\s|\\n)"
_NAME = rf"([\w.:/-]*?(?:{NAMES})[\w.-]*)"
_VARIABLE = re.compile(r"[$:@?]\{?[A-Za-z_]*\}?|\$\d|(?:my|new|the|your)?_?pass(?:word)?", re.IGNORECASE)
_PROSE = re.compile(r"and|are|argument|flag|for|if|in|instead|is|on|options?|or|parameter|switch|to|when|with")

_SQL = (
    r"(?i)(?:\bidentified(?:\s+(?:with|via)\s+\S+)?\s+by\s+(?:password\s+)?|\bpassword ?\(|set password for \S+ ?= ?"
    r"|\bpassword ?= ?N"
    rf"|(?:\b(?:user|role|login|with|encrypted|my|the)\s+(?:\S+\s+)?password|(?-i:\bPASSWORD))\s+E?)({_STRING})"
)
_ROW = r"\((?:'[^'\n]*'|\(\)|[^'()])*\)"
_INSERT = rf"(?i)\binsert into [^\s(]+ ?\(([^()]+)\)\s*values\s*({_ROW}(?:,\s*{_ROW})*)"
_CELL = re.compile(rb"N?'((?:[^']|'')*+)'|[^\s,()'][^,']*+")
_BEFORE_A_PASSWORD = r"(?:ConvertTo-SecureString(?: -String)?|\brequirepass|\bmasterauth) "
_BEFORE_A_NAME = r"(?:(?:^|\s)--|\bENV |\bsetx )"
_NAME_THEN_VALUE = (
    rf"""(?i)(?:name|key)\\?["']? *[:=] *\\?["']?{_NAME}\\?["']?[,>]?{_LINE_BREAK}*"""
    rf"""(?:\\?["']?\w*value\\?["']? *[:=] *|<value>)({_STRING}|[^\s\x00"'<,}}]+)"""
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
    columns = [bare_words_of(column) for column in match[1].decode().split(",")]
    for place, cell in enumerate(_CELL.finditer(data, *match.span(2))):
        value = (cell[1] or b"").decode()
        if value and _is_literal(value) and is_named_secret(columns[place % len(columns)], value):
            yield cell.span(1)


def _if_named_secret(data: bytes, match: Match) -> Iterator[Span]:
    """The groups are a name and a value."""
    value, span = _value(match, 2)
    if _is_literal(value) and is_named_secret(bare_words_of(match[1].decode()), value):
        yield span


# For SQL, command lines and manifests. Short triggers keep the one pass over every text fast.
_RULES_BY_POSITION = [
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
        "key", rf"""(?i)\(["']{_NAME}["'], ?({_STRING})\s*\)""", _if_named_secret, trigger=r"""\(["']\w+["'], ?["']"""
    ),
    Rule("key", rf"(?i){_NAME}: [|>][+-]?\n +([^\s\x00]+)", _if_named_secret, trigger=r": [|>][+-]?\n"),
    Rule("key", _NAME_THEN_VALUE, _if_named_secret, trigger=r"""(?i)value\\?["']? *[:=>]"""),
]
RULES = _RULES_BY_NAME + _RULES_BY_POSITION
