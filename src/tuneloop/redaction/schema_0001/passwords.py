"""Passwords and tokens that only the name before them gives away."""

import re
from collections.abc import Iterator

from tuneloop.redaction.schema_0001.rules import Match, Rule, Span, words_before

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
_PASSWORD_NAMES = rf"({_PASSWORD}|(?:\b|_)(?:{_SHORT_PASSWORD}))"
_TOKEN_NAMES = rf"({_TOKEN}|(?:\b|_)(?:key|sig|auth))"
_LINK = (
    r"""((?:\\?["']\]?|\*\*)?[ \t]*(?:=>|:=|[:=：])(?:\*\* )?[ \t]*\\?| ?[是は] ?"""
    r"|(?: (?:for|of|to|on|has been|was) [^\s\x00]+(?: [^\s\x00]+){0,2}?)?"
    r" (?:is|was|to|ist|lautet|est|es|é|è|är)(?: now| still)?:? )"
)
_BARE = r"""(?:[^\s\x00"'`，。\\<]|\\[^nr\s\x00"]|<[^/\s\x00])"""
_QUOTED = r""""[^"\n\x00]+"|'[^'\n\x00]+'|`[^`\n\x00]+`"""

_PASSWORD_NAME = re.compile(
    rf"(?:(?:{_PASSWORD})s?|\b(?:pw|pin|pin code|cvv|cvc)|(?:^|db |user |smtp |admin )pass)(?: confirm\w*| hash)?\Z"
)
_TOKEN_NAME = re.compile(rf"(?<!page )(?<!next )(?:{_TOKEN}|[?&;]sig)s?\Z")
_BARE_KEY = re.compile(r"(?<!cache )(?<!public )(?<!idempotency )(?<!primary )\b(?:key|sig|auth)\Z")
_OWN_PASSWORD = re.compile(r"\b(?:my|our|his|her|new|wi ?fi|admin|root) (?:\w+ )?password\Z")

PLACEHOLDER = re.compile(
    r"(?i)[\W_x]*|<.*>|\[.*\]|\$?\{.*|\$\(.*|%s|%\(\w+\)s|%\w+%|(?-i:\$[A-Z_]+)|your[ _-].*|.*[ _-]here"
    r"|null|none|nil|undefined|true|false|yes|no|str|string|text|bytes|int|required|optional|hidden|redacted|n/a"
)
_CODE = re.compile(
    r"[A-Za-z_.]+[(\[].*|[A-Za-z_]+(?:\.[A-Za-z_]+)+|(?:\w*_)?password|\w*Password|[A-Z]+(?:_[A-Z]+)+|/.*"
    r"|[bfr]|Secret[A-Z][a-z]+"
)
_WORD = re.compile(r"[^\W\d]+(?:['’/-][^\W\d]+)*|\d{1,3}|\d+-[a-z]+|https?://.*")
# What people say about a password, as opposed to the password.
_STATE = re.compile(
    r"(?i).{0,5}|.*(?:ed|ing|ble|ly|ful|less|ive|[ae]nt|al|ous|ect|lid|ure|ten|own|ate|ary|one|ere)"
    r"|stolen|broken|strong|stronger|weaker|longer|shorter|simple|complex|unique|unsafe|secret|random|rubbish"
)
_CLAUSE_END = re.compile(rb"[.,!]?(?:\s*\Z|\r?\n)|[.,!] | (?:and|but) ")
_NEXT_PAIR = re.compile(r"[&;,]\w+=")
_LETTER_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")


def is_named_secret(name: str, value: str) -> bool:
    """Whether a whole value is a secret, going by the words of its name."""
    if _PASSWORD_NAME.search(name):
        if name.endswith(("pin", "pass", "cvv", "cvc")) and (len(value) < 3 or not any(map(str.isdigit, value))):
            return False
        return not PLACEHOLDER.fullmatch(value) and not (" " in value and "password" in value.lower())
    return bool(_TOKEN_NAME.search(name)) and is_token(value)


def is_token(value: str) -> bool:
    if len(value) < 8 or " " in value or PLACEHOLDER.fullmatch(value):
        return False
    return any(map(str.isdigit, value)) or _looks_random(value)


def _looks_random(value: str) -> bool:
    """Names are made of words. In a random string the letters change case, or give way to digits, all the time."""
    runs = _LETTER_RUN.findall(value)
    return len(value) >= 16 and (3 * len(runs) > len(value) or max(map(len, runs), default=0) >= 20)


def _named(data: bytes, match: Match) -> Iterator[Span]:
    """The groups are a name, a link such as `=` or `is`, and a value."""
    start, value = match.start(3), match[3].decode()
    if quoted := value[0] in "\"'`":
        start, value = start + 1, value[1:-1].removesuffix("\\")
    else:
        value = _NEXT_PAIR.split(value, maxsplit=1)[0].rstrip(".,;:)}>")
        if _CODE.fullmatch(value) and not _looks_random(value):
            return
    name = words_before(data, match.end(1))[-32:].replace("-", " ")
    end = start + len(value.encode())
    if _PASSWORD_NAME.search(name):
        secret = is_named_secret(name, value) and (quoted or _is_no_prose(name, match[2], value, data[end : end + 5]))
    elif _TOKEN_NAME.search(name):
        assigned = quoted or match[2] == b"="
        secret = is_token(value) and (assigned or not _WORD.fullmatch(value) or _looks_random(value))
        secret = secret or (assigned and len(value) >= 12 and value.isalpha() and value.islower())
    else:
        secret = bool(_BARE_KEY.search(name)) and _looks_random(value) and value.replace("_", "").isalnum()
    if secret:
        yield start, end


def _is_no_prose(name: str, link: bytes, value: str, after: bytes) -> bool:
    """The looser the link to its name, the less like a word a password must be."""
    word = value.strip("!?*(")
    if link in (b"=", b">") or name.endswith(("cvv", "cvc")) or (len(word) > 2 and not _WORD.fullmatch(word)):
        return True
    stated = b":" in link or b"=" in link or (link == b" is " and _OWN_PASSWORD.search(name))
    return bool(stated and _CLAUSE_END.match(after) and not _STATE.fullmatch(word))


RULES = [
    Rule("key", rf"(?i){_PASSWORD_NAMES}{_LINK}({_QUOTED}|{_BARE}+)", _named),
    Rule("key", rf"(?i){_TOKEN_NAMES}{_LINK}({_QUOTED}|{_BARE}{{8,}})", _named),
    Rule("key", rf"(?i)<[\w:]*?({NAMES})(>)([^<\n\x00]+)</", _named),
    # A value above runs to the next space, over the later pairs of a query or a connection string.
    Rule("key", rf"(?i)[&;,][\w-]*?({NAMES})(=)([^\s\x00&;,\"']+)", _named),
    Rule("key", rf"(?i)({_PASSWORD}|--token|api[ -]key)( |:\s+)((?:[a-z]+[^\s\x00a-z]*\d|\d+[a-z]){_BARE}*)", _named),
]
