"""API keys, tokens, private keys and passwords."""

import re
from collections.abc import Iterator

from tuneloop.redaction.rules import Match, Rule, Span, words_before, words_of

_PREFIXED = "|".join(
    [
        r"(?:sk|pk|rk|tl)[-_][\w-]{16,}",
        r"(?:gh[pousr]|github_pat|hf|gsk|r8|npm|whsec|shp(?:at|ss|ca|pa)|do[opr]_v1|lsv2|lin_api|ntn|sbp|tok)_\w{20,}",
        r"(?:glpat|glrt|xai|pplx|nvapi|pypi|tvly|GOCSPX|sq0(?:atp|csp)|dckr_pat|key)[-_][\w-]{20,}",
        r"(?:xox[a-z]|xapp)-[\w-]{10,}",
        r"(?:AIza|ATATT|ya29\.|hvs\.)[\w=-]{20,}",
        r"(?:SK|dapi)[0-9a-f]{32}",
        r"SG\.[\w-]{16,}\.[\w-]{16,}",
        r"\d{8,10}:AA[\w-]{30,}",
    ]
)
_UNMISTAKABLE = "|".join(
    [
        r"(?:AKIA|ASIA)[0-9A-Z]{16}\b",
        r"eyJ[\w-]{8,}\.[\w-]{2,}(?:\.[\w-]+)*",
        r"(?:sk-(?:proj|ant|svcacct)-|[sr]k_(?:live|test)_|gh[pousr]_)[\w-]{16,}",
    ]
)
_WORD_START = r"(?:\b|\\[nrt])"
_BREAK = r"(?:\s|\\[nr])"
# A block that was cut short has no last line, and ends with its last long line instead.
_PRIVATE_KEY = (
    rf"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:{_BREAK}+[A-Z][\w-]+: [^\n\\\x00]{{1,80}}){{0,4}}"
    rf"(?:(?:[\w+/=.]|{_BREAK})*-----END [A-Z0-9 ]*-----|(?:{_BREAK}*[\w+/=]{{16,}})+)"
)

_PASSWORD = (
    r"pass(?:word|wd|phrase|code|wort)|pwd|kennwort|mot de passe|contraseña|senha|wachtwoord|hasło|lösenord"
    r"|пароль|密码|密碼|パスワード|비밀번호"
)
_SHORT_PASSWORD = r"pass|pw|pin|pin code|cvv|cvc"
_TOKEN = (
    r"token|secret|credential|authorization|cookie|session[ _-]?id|signature"
    r"|(?:api|access|secret|private|account|auth|license|licence|subscription|encryption|signing|master|app)[ _-]?key"
)
NAMES = f"{_PASSWORD}|{_SHORT_PASSWORD}|{_TOKEN}|key|sig|auth"
_ANY_NAME = rf"(?:{_PASSWORD}|{_TOKEN}|(?:\b|_)(?:{_SHORT_PASSWORD}|key|sig|auth))"
_VALUE = r"""("[^"\n\x00]{1,200}"|'[^'\n\x00]{1,200}'|`[^`\n\x00]{1,200}`|[^\s\x00"'`，。]+)"""
_ASSIGNED = r"""(?:\\?["']\]?|\*\*)?[ \t]*(?:=>|:=|[:=：])(?:\*\* )?[ \t]*\\?"""
_TOLD = (
    r"(?: (?:for|of|to|on) [^\s\x00]{1,40}(?: [^\s\x00]{1,20})?)?"
    r"(?: (?:is|was|to|ist|lautet|est|es|é|è|är)(?: now| still)?:? | ?[是は] ?)"
)

_PASSWORD_NAME = re.compile(
    rf"(?:(?:{_PASSWORD})s?|\b(?:pw|pin|pin code|cvv|cvc)|(?:^|db |user |smtp |admin )pass)(?: confirm\w*| hash)?\Z"
)
_TOKEN_NAME = re.compile(rf"(?<!page )(?<!next )(?:{_TOKEN})s?\Z")
_PLACEHOLDER = re.compile(
    r"(?i)[\W_x]*|<.*>|\[.*\]|\$?\{.*\}|\$\(.*|%\(?\w*\)?s?%?|(?-i:\$[A-Z_]+)|(?:your|my)[ _-].*(?:here|key|token|word)"
    r"|null|none|nil|undefined|true|false|yes|no|str|string|text|bytes|int|required|optional|hidden|redacted|n/a"
)
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]+(?:\.[A-Za-z_]+)+|.*(?i:password|passwd|pwd)|[A-Z_]+_[A-Z_]+|/.*")
_TERM = re.compile(r"(?i)[^\W\d]+(?:['’/-][^\W\d]+)*|\d{1,3}|\d+-[a-z]+|https?://.*")
_LETTER_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_VALUE_END = re.compile(r"[&;,]\w+=|</|\\[nr]")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) ")


def is_named_secret(label: str, value: str) -> bool:
    """Whether a whole JSON value is a secret, going by the words of its key."""
    if _PASSWORD_NAME.search(label):
        if label.endswith(("pin", "pass")) and not any(map(str.isdigit, value)):
            return False
        return not _PLACEHOLDER.fullmatch(value) and not (" " in value and "password" in value.lower())
    return bool(_TOKEN_NAME.search(label)) and _is_token(value)


def _is_token(value: str) -> bool:
    if len(value) < 8 or " " in value or _PLACEHOLDER.fullmatch(value):
        return False
    return any(map(str.isdigit, value)) or _looks_random(value) or (len(value) >= 16 and value.isalpha())


def _looks_random(value: str) -> bool:
    """Names are made of words. In a random string the letters change case, or give way to digits, all the time."""
    runs = _LETTER_RUN.findall(value)
    return len(value) >= 16 and (4 * len(runs) > len(value) or max(map(len, runs), default=0) >= 16)


def _prefixed(data: bytes, match: Match) -> Iterator[Span]:
    value = match[1].decode()
    has_long_part = max(map(len, re.split("[-_]", value))) >= 12
    if (has_long_part or value.startswith("xox")) and _is_token(value):
        yield match.span(1)


def _first_group(data: bytes, match: Match) -> Iterator[Span]:
    if not _PLACEHOLDER.fullmatch(match[1].decode()):
        yield match.span(1)


def _bearer(data: bytes, match: Match) -> Iterator[Span]:
    if _is_token(match[1].decode()):
        yield match.span(1)


def _named(data: bytes, match: Match) -> Iterator[Span]:
    """A value after a secret's name. The looser the link between them, the less like a word the value must be."""
    link, value = match[2].decode(), match[3].decode()
    start = match.start(3)
    if quoted := value[0] in "\"'`":
        start, value = start + 1, value[1:-1].removesuffix("\\")
    else:
        value = _VALUE_END.split(value, maxsplit=1)[0].rstrip(".,;:)}>\\")
    name = words_before(data, match.end(1)).replace("-", " ")
    if not quoted and _CODE.fullmatch(value) and not _looks_random(value):
        return
    if _PASSWORD_NAME.search(name):
        ends_line = data[match.end() : match.end() + 1] in b"\r\n\0"
        certain = quoted or link == "=" or (":" in link and ends_line and match[3].isalnum())
        word = value.rstrip("!?*")
        secret = is_named_secret(name, value) and (certain or (len(value) > 2 and not _TERM.fullmatch(word)))
    elif _TOKEN_NAME.search(name):
        secret = _is_token(value) and (quoted or "=" in link or not _TERM.fullmatch(value) or _looks_random(value))
    else:
        secret = not name.endswith("token") and _looks_random(value) and value.replace("_", "").isalnum()
    if secret:
        yield start, start + len(value.encode())


RULES = [
    Rule("key", _PRIVATE_KEY, trigger="PRIVATE KEY"),
    Rule("key", rf"{_WORD_START}({_UNMISTAKABLE})", _first_group),
    Rule("key", rf"{_WORD_START}({_PREFIXED})", _prefixed),
    Rule("key", r"://[^\s\x00:/@]*:([^\s\x00/\"]+)@", _first_group),
    Rule("key", r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{20,})", _first_group),
    Rule("key", r"(?i)(?:\bbearer|authorization\W{1,5}(?:basic|token|apikey)) +([\w.~+/-]{7,}[\w+/]=*)", _bearer),
    Rule(
        "key",
        r"\bcurl [^\n\x00]{0,200}?(?:-u|--user) [\"']?[^\s\x00:]+:([^\s\x00\"']+)",
        _first_group,
        trigger=r"\bcurl ",
    ),
    Rule(
        "key",
        rf"(?i)({_ANY_NAME})({_ASSIGNED}|{_TOLD}){_VALUE}",
        _named,
        trigger=rf"(?i){_ANY_NAME}(?:{_ASSIGNED}| (?:is|was|to|ist|lautet|est|es|é|è|är|for|of|on)\b| ?[是は])",
    ),
]
