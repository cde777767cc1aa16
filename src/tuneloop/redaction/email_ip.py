"""Email and IP addresses."""

import ipaddress
import re
from collections.abc import Iterator

from tuneloop.redaction.rules import Match, Rule, Span, words_after, words_before

# Chinese, Japanese, Korean and Thai run on without spaces, so an address in Latin letters ends where they begin.
_SPACED = r"A-Za-z\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{60B}\x{620}-\x{DFF}\x{10A0}-\x{10FF}\x{1E00}-\x{1FFF}"
_UNSPACED = r"\x{E01}-\x{E5B}\x{3041}-\x{30FF}\x{3400}-\x{9FFF}\x{AC00}-\x{D7A3}"
_AT = r"(?:@|%40|\\u0040| ?\[at\] ?| ?\(at\) ?)"
_LABEL = rf"[{_SPACED}{_UNSPACED}0-9-]+"
_EMAIL = (
    rf"(?:\\[nrt])?((?:[{_SPACED}0-9_][{_SPACED}0-9_.%+'-]*|[{_UNSPACED}]+[0-9]*){_AT}"
    rf"(?:{_LABEL}\.)*(?:[{_SPACED}0-9-]+\.(?:xn--[a-z0-9-]+|[{_SPACED}]{{2,}})|{_LABEL}\.[{_SPACED}]{{2,}}"
    rf"|[{_UNSPACED}]+\.[{_UNSPACED}]{{2,}}))"
)
_NOT_A_MAILBOX = re.compile(rb"@\dx\.(?:png|jpe?g|gif|webp|svg|avif)\Z|\Agit@")

_VERSION_BEFORE = re.compile(
    r"(?:\b(?:versions?|versi[oó]ne?|versão|ver|v|release|build|firmware|revision|rev|patch|sdk|section|chapter|clause"
    r"|paragraph|oid|верси[яию])|版本|バージョン)\b\.?(?: (?:number|is|was|to|from))?[\s\"':=(]*"
    r"(?:[\d.]+,? (?:to|and|or|->) )?\Z|(?:[=~<>]=|§ ?|(?:chrome|edg|opr|safari|firefox)/)\Z"
    r"|\b(?:up|down)(?:graded?|dated?) (?:\w+ )?(?:from [\d.]+ to|from|to) \Z"
)
_ADDRESS_WORDS = re.compile(r"\b(?:ip|ipv4|address|addr|host|server|dns|gateway)\b[^\d]{0,30}\Z")
_FILE_AFTER = re.compile(r"-(?:alpha|beta|rc|snapshot)|\.(?:jar|zip|tar|tgz|exe|msi|dll|whl|gem|nupkg)\b")
_PRIVATE = re.compile(rb"192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.")
_IN_A_WORD = re.compile(rb"(?<!\\)[A-Za-z]\Z")


def _email(data: bytes, match: Match) -> Iterator[Span]:
    if not _NOT_A_MAILBOX.search(match[1]):
        yield match.span(1)


def _ipv4(data: bytes, match: Match) -> Iterator[Span]:
    start, end = match.span()
    parts = match[0].split(b".")
    if len(parts) != 4 or any(len(part) > 3 or int(part) > 255 for part in parts):
        return
    # These are the same on every machine, and a model that wrote another in their place would be wrong.
    if int(parts[0]) in (0, 255) or match[0] == b"127.0.0.1":
        return
    if _IN_A_WORD.search(data, max(0, start - 1), start) or data[end : end + 1].isalpha():
        return
    before = words_before(data, start)
    is_version = _VERSION_BEFORE.search(before) or _FILE_AFTER.match(words_after(data, end))
    if not is_version or _PRIVATE.match(match[0]) or (int(parts[0]) > 9 and _ADDRESS_WORDS.search(before)):
        yield start, end


def _ipv6(data: bytes, match: Match) -> Iterator[Span]:
    """The match is a whole word with colons, which may begin with a name such as `addr:` and end with a port."""
    word = match[0].rstrip(b".")
    word = word if word.endswith(b"::") else word.rstrip(b":")
    for head in (0, word.find(b":") + 1):
        for tail in (len(word), word.rfind(b":")):
            if _is_ipv6(word[head:tail].decode()):
                yield match.start() + head, match.start() + tail
                return


def _is_ipv6(text: str) -> bool:
    groups = [group for group in text.split(":") if group]
    # Code is full of valid addresses, such as the slice in a[1::2] and the name Face::add.
    if len(groups) < 2 or not any(map(str.isdigit, text)) or (len(groups) < 4 and len(groups[0]) < 4):
        return False
    if (len(groups) == 2 and groups[0].isdigit() and groups[0][0] != "2") or all(len(group) == 2 for group in groups):
        return False
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return True


RULES = [
    Rule("email", _EMAIL, _email, trigger=rf"{_AT}[^\s.]+\."),
    Rule("ip", r"\w*:\w*:[\w:]*(?:\.\d+)*", _ipv6, trigger=r"(?i)[0-9a-f]::|::ffff:|(?:[0-9a-f]{1,4}:){6}"),
    Rule("ip", r"\d+(?:\.\d+){3,}", _ipv4),
]
