"""Finds which of many templates a prompt fits, or nearly fits, in one pass over its text.

Each template gives a few excerpts of its constant text: those that tell it from the others, and some from all over it.
One RE2 set finds the excerpts that a prompt has, and only the templates that they point to are compared with it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Generic, TypeVar

import re2

from tuneloop.prompts.templates import UNSPACED, Part, PromptTexts, Template

T = TypeVar("T")

_TOKEN = re.compile(rf"(?:[{UNSPACED}]|[^\W{UNSPACED}]{{1,16}}|\W)\W{{0,3}}")
_EXCERPT_TOKENS, _MAX_RARE_EXCERPTS, _SPREAD_EXCERPTS = 4, 10, 4
_MIN_PASSAGE_TOKENS, _PASSAGES = 3, 24
_MAX_COMPARED = 3  # Templates that a near miss is measured against.
_MAX_SET_BYTES = 256 * 2**20  # A limit, and not an allocation.


@dataclass(frozen=True)
class Passage:
    """A few words of a template's constant text."""

    part: Part
    constant: int  # Which of the part's constants it is from.
    text: str


def passages(template: Template) -> list[Passage]:
    """All of the constant text, in order, in pieces of about the same number of words."""
    constants = list(_constants(template))
    size = max(_MIN_PASSAGE_TOKENS, sum(len(tokens) for _, _, tokens in constants) // _PASSAGES)
    return [
        Passage(part, place, "".join(tokens[start : start + size]))
        for part, place, tokens in constants
        for start in range(0, len(tokens), size)
    ]


@dataclass(frozen=True)
class NearMiss(Generic[T]):
    """A template that a prompt has most of, and does not fit."""

    owners: list[T]
    lacks: list[int]  # Places in its `passages`.


class TemplateIndex(Generic[T]):
    """Templates, each with its owner. Building it takes time in proportion to their text."""

    def __init__(self, owned: Iterable[tuple[T, Template]]) -> None:
        alike: dict[object, tuple[Template, list[T]]] = {}
        for owner, template in owned:
            alike.setdefault(frozenset(template.parts.items()), (template, []))[1].append(owner)
        self._templates = [template for template, _ in alike.values()]
        self._owners = [owners for _, owners in alike.values()]
        self._passages = [passages(template) for template in self._templates]
        chosen = _choose_excerpts(self._templates)
        self._excerpt_counts = [len(excerpts) for excerpts in chosen]
        users: dict[Part, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for place, excerpts in enumerate(chosen):
            for part, text in excerpts:
                users[part][text].append(place)
        self._sets = [(part, _literal_set(by_text), list(by_text.values())) for part, by_text in users.items()]

    def search(self, texts: PromptTexts) -> "Search[T]":
        found = (
            users[excerpt]
            for part, matcher, users in self._sets
            for excerpt in matcher.Match(_encoded(texts[part])) or ()
        )
        return Search(self, texts, Counter(chain.from_iterable(found)))


@dataclass(frozen=True)
class Search(Generic[T]):
    """One prompt, and how many of each template's excerpts it has."""

    index: TemplateIndex[T]
    texts: PromptTexts
    hits: Counter[int]

    def fitting(self) -> Iterator[T]:
        """The owners of the templates that it fits."""
        index, needed = self.index, self.index._excerpt_counts
        for place in [place for place, hits in self.hits.items() if hits == needed[place]]:
            if index._templates[place].fits(self.texts):
                yield from index._owners[place]

    def near_misses(self) -> list[NearMiss[T]]:
        """The closest of the templates whose constant text it has over half of. Several, if they are as close."""
        index, by_missing_excerpts = self.index, defaultdict(list)
        for place, hits in self.hits.most_common(_MAX_COMPARED):
            by_missing_excerpts[index._excerpt_counts[place] - hits].append(place)
        for _, places in sorted(by_missing_excerpts.items()):
            if found := [miss for place in places if (miss := self._compare(place))]:
                fewest = min(len(miss.lacks) for miss in found)
                return [miss for miss in found if len(miss.lacks) == fewest]
        return []

    def _compare(self, template: int) -> NearMiss[T] | None:
        """None if it lacks half of the template's constant text."""
        lacks, starts, chars_left = [], dict[Part, int](), self.index._templates[template].constant_chars // 2
        for place, passage in enumerate(self.index._passages[template]):
            text, start = self.texts[passage.part], starts.get(passage.part, 0)
            # They mostly come in order, so that the text is read once.
            at = start if text.startswith(passage.text, start) else text.find(passage.text, start)
            if at >= 0 or (at := text.find(passage.text)) >= 0:
                starts[passage.part] = at + len(passage.text)
            elif (chars_left := chars_left - len(passage.text)) > 0:
                lacks.append(place)
            else:
                return None
        return NearMiss(self.index._owners[template], lacks)


def _choose_excerpts(templates: list[Template]) -> list[set[tuple[Part, str]]]:
    candidates = [list(dict.fromkeys(_excerpts(template))) for template in templates]
    holders: dict[tuple[Part, str], int] = defaultdict(int)  # A bit for each template that has the excerpt.
    for place, excerpts in enumerate(candidates):
        bit = 1 << place
        for excerpt in excerpts:
            holders[excerpt] |= bit
    chosen = []
    for excerpts in candidates:
        middles = (len(excerpts) * (2 * step + 1) // (2 * _SPREAD_EXCERPTS) for step in range(_SPREAD_EXCERPTS))
        own = {excerpts[place] for place in middles if excerpts}
        by_holders = defaultdict(list)
        for excerpt in excerpts:
            by_holders[holders[excerpt]].append(excerpt)
        alike = (1 << len(templates)) - 1  # Those that have every rare excerpt so far.
        for _ in range(_MAX_RARE_EXCERPTS):
            rarest = min(by_holders, key=lambda bits: (bits & alike).bit_count(), default=alike)
            if rarest & alike == alike:
                break
            # The middle one has text on both sides of what differs, so that "9" is not found in "49".
            own.add(by_holders[rarest][len(by_holders[rarest]) // 2])
            alike &= rarest
        chosen.append(own)
    return chosen


def _excerpts(template: Template) -> Iterator[tuple[Part, str]]:
    for part, _, tokens in _constants(template):
        for start in range(max(1, len(tokens) - _EXCERPT_TOKENS + 1)):
            yield part, "".join(tokens[start : start + _EXCERPT_TOKENS])


def _constants(template: Template) -> Iterator[tuple[Part, int, list[str]]]:
    for part, pattern in template.parts.items():
        for place, constant in enumerate(pattern.constants):
            if constant.strip():
                yield part, place, _TOKEN.findall(constant)


def _literal_set(texts: Iterable[str]) -> "re2.Set":
    options = re2.Options()
    options.literal, options.encoding, options.max_mem = True, re2.Options.Encoding.LATIN1, _MAX_SET_BYTES
    matcher = re2.Set.SearchSet(options)
    for text in texts:
        matcher.Add(_encoded(text))
    matcher.Compile()
    return matcher


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
