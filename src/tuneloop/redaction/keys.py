"""API keys and tokens that are found by their shape, and the tests that tell a secret from a word or from code."""

import re
from collections.abc import Iterator

from tuneloop.redaction.rules import Match, Rule, Span, words_of
from tuneloop.redaction.vocabulary import word_set

PLACEHOLDER = re.compile(
    r"(?i)[\W_x]*|<.*>|\[.*\]|\$?\{.*|\$\(.*|%s|%\(\w+\)s|%\w+%|(?-i:\$[A-Z_]+)|your[ _-].*|.*[ _-]here"
    r"|null|none|nil|undefined|true|false|yes|no|str|string|text|bytes|int|required|optional|hidden|redacted|n/a"
)
_LETTER_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_LONG_HEX = re.compile(r"(?i)[0-9a-f]{24,}")
_MIXED_LETTERS = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9]+")
_CODE = re.compile(
    r"[A-Za-z_.]+[(\[].*|[A-Za-z_]+(?:\.[A-Za-z_]+)+|(?:\w*_)?password|\w*Password|[A-Z]+(?:_[A-Z]+)+|/.*"
    r"|[bfr]|Secret[A-Z][a-z]+"
)
_CALL = re.compile(r"[a-z_$][\w$]*(?:(?:\??\.|->|::)[A-Za-z_]\w*)*[(\[]")
_ATTRIBUTE = re.compile(r"(?:self|this|args|config|settings|env|os|process|request|req|var|local|\$\w+)(?:\??\.|->).+")
_VARIABLE = re.compile(r"\$?[a-z_][A-Za-z_]*")
_WORDS_OF_VARIABLES = word_set(
    """arg args argv await buffer config credentials creds data decoded entered entry env field form given hash hashed
    input new param params pass passwd plain plaintext provided pw pwd raw result saved stored str supplied text token
    val value var"""
)
_DECLARED = re.compile(rb"(?:\b(?:self\.|this\.|(?:const|let|var|val|final|[Ss]tring) )|\$)\w+[ \t]*:?=[ \t]*\Z")
_ARGUMENT = re.compile(rb"(?:\w\(|, |\n {4,})\w+=\Z")
_SETTING = re.compile(rb"(?:[A-Z]{2}\d*|(?:[?&;]|--)[\w-]+)=\Z")


def is_token(value: str) -> bool:
    if len(value) < 8 or " " in value or PLACEHOLDER.fullmatch(value):
        return False
    return any(map(str.isdigit, value)) or looks_random(value)


def looks_random(value: str) -> bool:
    """Names are made of words. In a random string the letters change case, or give way to digits, all the time."""
    if len(value) < 16:
        return False
    runs = _LETTER_RUN.findall(value)
    if 3 * len(runs) > len(value) or max(map(len, runs), default=0) >= 20 or _LONG_HEX.search(value):
        return True
    return any(map(_spells_no_words, re.findall(r"[A-Za-z0-9]{16,}", value)))


def _spells_no_words(part: str) -> bool:
    """Words have more vowels than chance gives, and fewer capitals."""
    vowels = sum(map(part.lower().count, "aeiouy")) / len(part)
    capitals = sum(map(str.isupper, part)) / len(part)
    return vowels < 0.2 or (bool(_MIXED_LETTERS.fullmatch(part)) and capitals > vowels)


def is_code(before: bytes, value: str, after: bytes) -> bool:
    """Whether an unquoted value is an expression that yields the secret. `after` is the rest of its line."""
    if _CALL.match(value) and re.search(rb"[)\]]|[(\[]\s*\Z", value.encode() + after):
        return len(re.split(r"[(\[]", value)[0]) < 16 or not looks_random(value.partition("(")[0])
    if _CODE.fullmatch(value) or _ATTRIBUTE.fullmatch(value):
        return not looks_random(value)
    # An environment file, a URL and a command line have no variables without a $.
    if not _VARIABLE.fullmatch(value) or looks_random(value) or _SETTING.search(before):
        return False
    if _DECLARED.search(before) or (_ARGUMENT.search(before) and after.startswith((b")", b","))):
        return True
    return not _WORDS_OF_VARIABLES.isdisjoint(words_of(value).strip("$").split())


_PREFIXED = "|".join(
    [
        r"(?:sk|pk|rk|tl)[-_][\w-]{16,}",
        r"(?:gh[pousr]|github_pat|hf|gsk|r8|npm|whsec|shp(?:at|ss|ca|pa)|do[opr]_v1|lsv2|lin_api|ntn|sbp|tok)_\w{20,}",
        r"(?:glpat|glrt|xai|pplx|nvapi|pypi|tvly|GOCSPX|sq0(?:atp|csp)|dckr_pat|key)[-_][\w-]{20,}",
        r"(?:fw|csk|tgp_v1|pcsk|jina|sb_secret|wandb_v1|tml|pa|fc|xkeysib|sntry[su]|figd|ph[xs]|pat|rnd|gl[a-z]{2,4})"
        r"[-_][\w-]{20,}",
        r"(?:ABSK|AQ\.|bedrock-api-key-|dp\.(?:st|pt|sa)\.|AGE-SECRET-KEY-)[\w+/=.-]{20,}[\w=]",
        r"(?:xox[a-z]|xapp)-[\w-]{10,}",
        r"(?:AIza|ATATT|ya29\.|hvs\.)[\w=-]{20,}",
        r"(?:SK|dapi)[0-9a-f]{32}",
        r"SG\.[\w-]{16,}\.[\w-]{16,}",
    ]
)
_UNMISTAKABLE = "|".join(
    [
        r"(?:AKIA|ASIA)[0-9A-Z]{16}\b",
        r"eyJ[\w-]{8,}\.[\w-]{2,}(?:\.[\w-]+)*",
        r"hf_[A-Za-z]{34}\b",
        r"(?:sk-(?:proj|ant|svcacct)-|[sr]k_(?:live|test)_|gh[pousr]_)[\w-]{16,}",
    ]
)
_WORD_START = r"(?:\b|\\[nrt]|_)"
# After an underscore these are words of a longer name, as in cache_key_9f86d081884c7d659a2f.
_ALSO_WORDS = (b"_key", b"_pk", b"_tok")
# Providers keep inventing prefixes. After any prefix, only a key is this long and mixes digits with both cases.
_ANY_PREFIX = r"[a-z][a-z\d]{1,11}(?:[_-][a-z\d]{1,8}){0,2}[_-][A-Za-z\d]{32}[\w-]*"
_ID_PREFIX = re.compile(
    r"(?:sha\d+|md5|call|toolu|tooluse|msg|resp|req|chatcmpl|cmpl|run|thread|asst|file|batch|cs|evt|order|txn|id)[_-]"
)
_SECRET_PATH = (
    r"(?i)(?:/(?:[a-z]+[_-])?(?:tokens?|secret|(?:api)?key|reset|password|verify|verification|confirm|confirmation"
    r"|activate|invite|invitation|magic|link|login|auth|unsubscribe|share|(?:incoming)?webhooks?|hooks?|catch)(?:[_-][a-z]+)?"
    r"|(?:infura\.io|alchemy\.com|alchemyapi\.io|exchangerate-api\.com)/v\d|quiknode\.pro|hc-ping\.com)"
    r"/(?:[\w-]{1,15}/){0,2}([\w-]{16,}(?:\.[\w-]{8,})*)"
)
_IN_A_REPOSITORY = re.compile(rb"/(?:commits?|tree|blob)/")
_PORT_OR_DRIVE = re.compile(rb"(?i)://(?:[a-z]:|[^:]*:(?:\d+|port|[$<{][^/]*))[/?#]")
_BREAK = r"(?:\s|\\[nr])"
# A block that was cut short has no last line, and ends with its last long line instead.
_PRIVATE_KEY = (
    rf"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:{_BREAK}+[A-Z][\w-]+: [^\n\\\x00]{{1,80}}){{0,4}}"
    rf"(?:(?:[\w+/=.]|{_BREAK})*-----END [A-Z0-9 ]*-----|(?:{_BREAK}*[\w+/=]{{16,}})+)"
)


def _prefixed(data: bytes, match: Match) -> Iterator[Span]:
    if match[0].startswith(_ALSO_WORDS):
        return
    value = match[1].decode()
    has_long_part = max(map(len, re.split("[-_]", value))) >= 12
    if (has_long_part and is_token(value)) or value.startswith(("xox", "glpat", "AIza", "ya29")):
        yield match.span(1)


def _any_prefix(data: bytes, match: Match) -> Iterator[Span]:
    value = match[1].decode()
    part = max(re.split("[-_]", value), key=len)
    mixed = all(re.search(letters, part) for letters in ("[a-z]", "[A-Z]", "[0-9]"))
    is_file_or_data = re.match(rb"\.\w|[+/=]", data[match.end() : match.end() + 2])
    if mixed and looks_random(part) and not _ID_PREFIX.match(value) and not is_file_or_data:
        yield match.span(1)


def _if_random(data: bytes, match: Match) -> Iterator[Span]:
    if looks_random(match[1].decode()):
        yield match.span(1)


def _in_a_path(data: bytes, match: Match) -> Iterator[Span]:
    if not _IN_A_REPOSITORY.search(data, match.start(), match.start(1)):
        yield from _if_random(data, match)


def _unless_placeholder(data: bytes, match: Match) -> Iterator[Span]:
    if not PLACEHOLDER.fullmatch(match[1].decode()):
        yield match.span(1)


def _unless_path(data: bytes, match: Match) -> Iterator[Span]:
    if not _PORT_OR_DRIVE.match(match[0]):
        yield from _unless_placeholder(data, match)


def _bearer(data: bytes, match: Match) -> Iterator[Span]:
    # Prose has "bearer authentication" and "bearer instruments", but no word that is longer or so mixed.
    value = match[1].decode()
    if is_token(value) or (not PLACEHOLDER.fullmatch(value) and re.search(r"[A-Za-z]{16}|[.=]|[a-z][A-Z]", value)):
        yield match.span(1)


RULES = [
    Rule("key", _PRIVATE_KEY, trigger="PRIVATE KEY"),
    Rule("key", rf"{_WORD_START}({_UNMISTAKABLE})", _unless_placeholder),
    Rule("key", rf"{_WORD_START}({_PREFIXED})", _prefixed),
    Rule("key", rf"(?:^|[^\w/+-]|\\[nrt])({_ANY_PREFIX})", _any_prefix, trigger=r"[_-][A-Za-z\d]{20}"),
    Rule("key", r"(?:\b|bot)(\d{8,10}:AA[\w-]{30,})", _unless_placeholder),
    Rule("key", _SECRET_PATH, _in_a_path, trigger=r"/[\w-]{16}"),
    Rule("key", r"://([\w-]{20,})(?::x-oauth-basic|:)?@", _if_random, trigger=r"://[\w-]{20}"),
    Rule("key", r"://[^\s\x00:/]*:([^\s\x00/\"]+)@", _unless_placeholder),
    Rule("key", r"://[^\s\x00:/@\[]*:([^\s\x00/@\"]*/[^\s\x00@\"]*)@", _unless_path),
    Rule("key", r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})", _unless_placeholder),
    Rule("key", r"(?i)(?:\bbearer|authorization\W{1,5}(?:basic|token|apikey)) +([\w.~+/-]{7,}[\w+/]=*)", _bearer),
    Rule("key", r"\bcurl(?: +[^\s\x00]+){0,12}? +(?:-u|--user) [\"']?[^\s\x00:]+:([^\s\x00\"']+)", _unless_placeholder),
]
