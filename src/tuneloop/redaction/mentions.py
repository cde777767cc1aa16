"""Finds further mentions of a name or a personal number that a rule has found once in a sample."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate, compress

from tuneloop.redaction.vocabulary import ALSO_WORDS, PARTICLES, UNSPACED

# Nothing in the shape of these tells a second mention from any other word or number.
KINDS = frozenset({"name", "address", "birth_date", "passport", "account", "national_id"})

# Up to this many are searched for one by one. With more, each word of the text is looked up, which stays linear.
_MAX_SEARCHED = 24
_MAX_TOKENS = 8
_MIN_LENGTH, _MAX_LENGTH = 6, 64
_DIGIT = re.compile(r"\d")
_NAME_PART = re.compile(r"[^\W\d_]+")
_TOKEN = re.compile(rf"([a-z]++(?![^\x00-\x7f])|\d+|[{UNSPACED}]|[^\W\d_{UNSPACED}]+)")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_BETWEEN_PARTS = re.compile(rf"[ '’-](?:(?:{'|'.join(PARTICLES)}) |[^\W\d]\.? )*+")
_ASKS = re.compile(r" (?:I|you|we|he|she|it|they|the|this|that|my|there)\b| \d")

Mention = tuple[int, int, str]


def name_parts(name: str) -> list[str]:
    """In lower case, without initials and particles."""
    parts = _NAME_PART.findall(_lower(name))
    return [part for part in parts if len(part) > 1 and part not in PARTICLES] or parts[:1] or [name]


class Mentions:
    """The names and numbers found in one sample. `earlier_digests` is an earlier result of `digests` for it."""

    def __init__(self, digest: Callable[[str], str], earlier_digests: Collection[str]) -> None:
        self._digest = digest
        self._kind_of_digest = {entry.partition(":")[2]: entry.partition(":")[0] for entry in earlier_digests}
        self._recalls_numbers = bool(earlier_digests) and any(kind != "name" for kind in self._kind_of_digest.values())
        self._kinds: dict[str, str] = {}
        # By its first token, how long a value can be. It is filled only once there are many.
        self._lengths: dict[str, set[int]] = {}
        self._unindexed: list[str] = []

    def digests(self) -> list[str]:
        return sorted({f"{kind}:{self._digest(_bare(value))}" for value, kind in self._kinds.items()})

    def learn(self, kind: str, value: str) -> bool:
        """Adds a value, and says whether any part of it is new."""
        if kind == "name":
            forms = [part for part in name_parts(value) if len(part) > 1]
        elif kind == "address":
            street = _lower(value.partition("\n")[0].partition(",")[0])
            forms = [street] if _MIN_LENGTH <= len(street) <= _MAX_LENGTH and not street.isalpha() else []
        else:
            forms = [_lower(value), _bare(_lower(value))] if _MIN_LENGTH <= len(value) <= _MAX_LENGTH else []
        count = len(self._kinds)
        for form in forms:
            self._add(form, kind)
        return len(self._kinds) > count

    def _add(self, form: str, kind: str) -> None:
        if form not in self._kinds:
            self._kinds[form] = kind
            self._unindexed.append(form)

    def occur_in(self, text: str) -> bool:
        """False where `find` would surely find nothing in any part of `text`."""
        if self._kind_of_digest or len(self._kinds) > _MAX_SEARCHED:
            return True
        return any(map(_lower(text).__contains__, self._kinds))

    def find(self, text: str, *, in_code: bool) -> list[Mention]:
        """In order. `in_code`, as in a key or a schema, a name counts only with its capital letter."""
        lowered = _lower(text)
        if self._kind_of_digest:
            self._recall(lowered)
        if not (places := self._searched(lowered) if len(self._kinds) <= _MAX_SEARCHED else self._looked_up(lowered)):
            return []
        found: list[Mention] = []
        doubtful: set[int] = set()
        for start, end, kind in sorted(places, key=lambda place: (place[0], -place[1])):
            if found and start < found[-1][1]:
                continue
            if kind == "name":
                if in_code and text[start].islower():
                    continue
                is_word = _may_be_a_word(text, start, end)
                if found and found[-1][2] == kind and _BETWEEN_PARTS.fullmatch(text, found[-1][1], start):
                    start = found.pop()[0]
                    if not is_word:
                        doubtful.discard(start)
                elif found and found[-1][2] == kind and text[found[-1][1] : start] in ("_", "."):
                    doubtful.discard(found[-1][0])
                elif is_word:
                    doubtful.add(start)
                elif text[max(0, start - 2) : start] in ("O'", "O’", "D'", "D’") and not _is_inside_word(
                    text, start - 2
                ):
                    start = max(start - 2, found[-1][1] if found else 0)
            found.append((start, end, kind))
        return [mention for mention in found if mention[0] not in doubtful]

    def _searched(self, text: str) -> list[Mention]:
        places = []
        for value, kind in self._kinds.items():
            start = text.find(value)
            while start >= 0:
                end = start + len(value)
                if not (_is_inside_word(text, start) or _is_inside_word(text, end)):
                    places.append((start, end, kind))
                start = text.find(value, end)
        return places

    def _looked_up(self, text: str) -> list[Mention]:
        while self._unindexed:
            if first := _TOKEN.match(value := self._unindexed.pop()):
                self._lengths.setdefault(first[0], set()).add(len(value))
        pieces = _TOKEN.split(text)
        starts = accumulate(map(len, pieces), initial=0)
        return [
            (start, start + length, kind)
            for start, token in compress(zip(starts, pieces, strict=False), map(self._lengths.__contains__, pieces))
            for length in self._lengths[token]
            if (kind := self._kinds.get(text[start : start + length])) and not _is_inside_word(text, start + length)
        ]

    def _recall(self, text: str) -> None:
        """Learns how `text` spells what is remembered, by trying the digest of everything in it that could be."""
        for form in set(_candidates(text, self._recalls_numbers)):
            if kind := self._kind_of_digest.get(self._digest(_bare(form))):
                self._add(form, kind)


def _candidates(text: str, has_numbers: bool) -> Iterator[str]:
    """Each word, and each short run of tokens that holds a number or is written without spaces."""
    tokens = [token.span() for token in _TOKEN.finditer(text)]
    for index, (start, end) in enumerate(tokens):
        yield text[start:end]
        if has_numbers or _UNSPACED.match(text, start):
            for _, last in tokens[index + 1 : index + _MAX_TOKENS]:
                if last - start <= _MAX_LENGTH and (text[start:last].isalpha() or _DIGIT.search(text, start, last)):
                    yield text[start:last]


def _bare(value: str) -> str:
    return value if value.isalnum() else "".join(_TOKEN.findall(value))


def _is_inside_word(text: str, place: int) -> bool:
    """Whether `place` is inside a word or a number."""
    pair = text[place - 1 : place + 1] if place else ""
    return len(pair) == 2 and (pair.isdigit() or (pair.isalpha() and not _UNSPACED.search(pair)))


def _may_be_a_word(text: str, start: int, end: int) -> bool:
    """As in "will", "Will you?" and "mark_read", for someone who is called Will or Mark."""
    word = text[start:end]
    if word.islower():
        before, after = text[start - 1 : start], text[end : end + 1]
        in_an_id = "_" in (before, after) or before.isdigit() or (after.isdigit() and not word.strip("abcdef"))
        return word in ALSO_WORDS or len(word) < 3 or in_an_id
    opens_sentence = text[max(0, start - 2) : start].rstrip(" ")[-1:] in ("", ".", "!", "?", "\n")
    return word.lower() in ALSO_WORDS and opens_sentence and _ASKS.match(text, end) is not None


def _lower(text: str) -> str:
    """With every character in its place. Only the Turkish İ would become two."""
    return text.replace("İ", "i").lower()
