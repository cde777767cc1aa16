"""Infers a job's templates from its prompts: one for each variant of the instruction. These rules are pure.

The prompts are aligned, and each gap between their constant text is then either a slot, or a place where the
instruction has variants. In that case the prompts are split by variant, and each group is aligned again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import Literal

from tuneloop.prompts import alignment, templates
from tuneloop.prompts.alignment import Encoded, Gap, Vocabulary
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.templates import PARTS, Part, Pattern, PromptTexts, Slot, SlotKind, Template

# A place that has held this many values is a slot. It is also the fewest different prompts that make a template.
MANY = 5
MAX_VARIANTS = 40

_SHINGLE_TOKENS = 7  # Four words and their spaces.
_SHORT_VALUE_TOKENS = 5
_PASSAGE_TOKENS = 20
_MIN_INSTRUCTION_WORDS = 3
_RUN_DENSITY = 0.8  # From an edit's first call to its last, nearly all have it.
_LONG_RUN = 20
_COVERED_SHARE = 0.9
_STRAY_SHARE = 0.25
# A slot's limits widen only for this many values, by when an edit beside it has shown itself as a variant.
_VALUES_TO_WIDEN = 2 * MANY
_MAX_LIMITED_CHARS = 256
_OPEN: Slot = Slot("text")

# A part is aligned up to its gaps, which become slots or are split on.
_Layout = dict[Part, list[Encoded | Gap | Slot]]
# Where a gap is: between constant text, or all of a part. A `question` has a system prompt, and a `whole_prompt` none.
_Place = Literal["inside", "turns", "whole_system", "question", "whole_prompt"]
# Which of a gap's values have some text, by their places in it.
_Block = tuple[int, ...]


@dataclass(frozen=True)
class Variant:
    """A template, and the places among the given prompts of those that it was made from."""

    template: Template
    prompts: list[int]


def infer(prompts: Sequence[Prompt], imported: Set[int] = frozenset()) -> list[Variant]:
    """`prompts` are in the order of their calls, and the variant that was called last comes first.

    `imported` are the places of those that came from logs, which may have left the tools and the schema out.
    """
    vocabulary = Vocabulary()
    every = [PromptTexts(prompt, imported=number in imported) for number, prompt in enumerate(prompts)]
    encoded = [{part: vocabulary.encode(texts[part]) for part in PARTS if texts.has(part)} for texts in every]

    def variants_among(numbers: list[int]) -> list[Variant]:
        layout: _Layout = {part: [{n: encoded[n][part] for n in numbers if part in encoded[n]}] for part in PARTS}
        return [one for one in _Splitter(vocabulary).variants(layout, numbers) if _guards(one, len(prompts))]

    # Copies of one call would look like constant text, so they count only where nothing else explains them.
    newest_copy = {tuple(parts.items()): number for number, parts in enumerate(encoded)}
    found = variants_among(sorted(newest_copy.values()))
    grouped = {number for variant in found for number in variant.prompts}
    left = [number for number, parts in enumerate(encoded) if newest_copy[tuple(parts.items())] not in grouped]
    found += variants_among([number for number in left if not any(one.template.fits(every[number]) for one in found)])
    distinct = {one.template.identity: one for one in sorted(found, key=lambda one: len(one.prompts))}
    complete = [one for one in distinct.values() if not any(other.template.completes(one.template) for other in found)]
    jobs = [one for one in complete if not any(_are_strays(one, other, len(prompts)) for other in complete)]
    return sorted(jobs, key=lambda one: -one.prompts[-1])[:MAX_VARIANTS]


def common_pattern(texts: Iterable[str]) -> Pattern:
    """What all of the texts have in common, with no variants. A slot takes anything, unless it is a date or a mark."""
    vocabulary = Vocabulary()
    constants, slots = [""], list[Slot]()
    for item in alignment.align(dict(enumerate(map(vocabulary.encode, texts))), vocabulary):
        for token in vocabulary.tokens(item) if isinstance(item, str) else [_OPEN]:
            if isinstance(token, str):
                constants[-1] += token
            elif slots and not constants[-1]:
                slots[-1] = _OPEN
            else:
                # Free text can hold the punctuation that follows it, and a date would then be looked for too early.
                slots.append(_OPEN if slots[-1:] == [_OPEN] and not templates.words(constants[-1]) else token)
                constants.append("")
    return Pattern(tuple(constants), tuple(slots))


def _are_strays(few: Variant, job: Variant, total: int) -> bool:
    """Whether they are odd calls with the system prompt of a job whose instruction is in the user's message.

    Their template would take in every other job that shares that system prompt.
    """
    own, its = few.template.parts, job.template.parts
    has_replaced = few.prompts[-MANY:] == list(range(total - MANY, total))
    if own["user"].constants != ("", "") or has_replaced or len(few.prompts) > _STRAY_SHARE * len(job.prompts):
        return False
    return own["system"].constants == its["system"].constants and Template({"user": its["user"]}).is_distinctive


def _guards(variant: Variant, total: int) -> bool:
    """A system prompt that is all slot accepts any instruction. Only a job whose calls are mostly so may have one."""
    return variant.template.parts["system"].constants != ("", "") or 2 * len(variant.prompts) > total


class _Splitter:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def variants(self, layout: _Layout, numbers: list[int]) -> Iterator[Variant]:
        waiting = [(layout, numbers)]
        while waiting:
            layout, numbers = waiting.pop()
            if len(numbers) < MANY:
                continue
            layout = {part: self._aligned(part, items, numbers) for part, items in layout.items()}
            splits, attributes = [], _attributes(layout)
            for part, items in layout.items():
                for index, gap in enumerate(items):
                    if not isinstance(gap, dict):
                        continue
                    if (part, index) not in attributes and (groups := self._groups(gap, _place(layout, part))):
                        splits.append(groups)
                    else:
                        # Settled now, so that a new variant has the slots that the older calls have shown.
                        items[index] = self._slot(part, items, gap)
            if splits:
                waiting += [(layout, group) for group in _with_the_rest(splits[0], numbers)]
            else:
                patterns = {part: self._pattern(items) for part, items in layout.items() if items}
                yield Variant(Template(patterns), numbers)

    def _aligned(self, part: Part, items: list[Encoded | Gap | Slot], numbers: list[int]) -> list[Encoded | Gap | Slot]:
        """Aligns each gap among these prompts alone. A part that none of them has comes out empty."""
        whole = len(items) == 1
        found: list[Encoded | Gap | Slot] = []
        for item in items:
            if not isinstance(item, dict):
                found.append(item)
            elif gap := {number: item[number] for number in numbers if number in item}:
                aligned = alignment.align(gap, self._vocabulary)
                constant = " ".join(self._vocabulary.text(one, "0") for one in aligned if isinstance(one, str))
                is_varied = any(isinstance(one, dict) for one in aligned)
                is_question = whole and part == "user" and is_varied and not _is_instruction(constant)
                found += [gap] if is_question else aligned
        return [item for item in found if item != ""] or found[:1]

    def _groups(self, gap: Gap, place: _Place) -> list[list[int]]:
        """The prompts of each variant of the instruction that the gap holds. None if it is a slot."""
        by_value: dict[Encoded, list[int]] = defaultdict(list)
        for number, value in gap.items():
            by_value[value].append(number)
        if len(by_value) < MANY:
            return [] if place in ("question", "whole_prompt") else list(by_value.values())
        values, numbers = list(gap.values()), list(gap)
        blocks = self._blocks(values, whole=place == "whole_system")
        passages = [one for one, phrases in blocks.items() if len(phrases) >= _PASSAGE_TOKENS and not _is_run(one)]
        if place == "turns":
            # Chats share the job's own stock replies, so only text that came or went is an edit.
            return [[numbers[index] for index in block] for block in _edits(blocks, len(values))]
        if place == "whole_system":
            found = _disjoint(blocks)
        elif median(map(len, values)) <= _SHORT_VALUE_TOKENS:
            # Words that come with many different short values were written beside them.
            worded = (one for one, phrases in blocks.items() if any(map(self._is_worded, phrases)))
            found = _disjoint(one for one in worded if len({values[index] for index in one}) >= MANY)
        elif len(passages) >= MANY and place != "whole_prompt":
            # Retrieved passages share phrases, so only text that came or went at one moment is an edit.
            blocks = {one: phrases for one, phrases in blocks.items() if _came_or_went(one, len(values))}
            found = []
        else:
            found = []
        limit = MAX_VARIANTS if place == "whole_prompt" else MANY - 1
        found = found or _edits(blocks, len(values)) or _alternatives(blocks, len(values), limit)
        return [[numbers[index] for index in block] for block in found]

    def _blocks(self, values: list[Encoded], *, whole: bool) -> dict[_Block, list[Encoded]]:
        """The phrases that many of the values have, but not all, by which have them. The commonest come first."""
        holders: dict[tuple[str, Encoded], list[int]] = defaultdict(list)
        for index, value in enumerate(values):
            for phrase in {*self._phrases(value), *([("whole", value)] if whole else [])}:
                holders[phrase].append(index)
        blocks: dict[_Block, list[Encoded]] = defaultdict(list)
        for (_, text), indexes in holders.items():
            if MANY <= len(indexes) < len(values):
                blocks[tuple(indexes)].append(text)
        return dict(sorted(blocks.items(), key=lambda item: (-len(item[0]), item[0])))

    def _phrases(self, value: Encoded) -> Iterator[tuple[str, Encoded]]:
        """The stretches of a value that could be an instruction: any four words, or a label at either end."""
        yield from (("inside", value[at : at + _SHINGLE_TOKENS]) for at in range(len(value) - _SHINGLE_TOKENS + 1))
        for size in range(2, min(len(value), _SHINGLE_TOKENS)):
            if alignment.has_delimiter(self._vocabulary.text(value[size - 1])):
                yield "start", value[:size]
            if alignment.has_delimiter(self._vocabulary.text(value[-size])):
                yield "end", value[-size:]

    def _is_worded(self, phrase: Encoded) -> bool:
        return sum(len(word) > 1 for word in templates.words(self._vocabulary.text(phrase))) >= 2

    def _slot(self, part: Part, items: list[Encoded | Gap | Slot], gap: Gap) -> Slot:
        if len(items) == 1 and part != "system":
            return _OPEN
        values = [self._vocabulary.text(value, "0" * 16) for value in set(gap.values())]
        enough = min(_VALUES_TO_WIDEN, (len(values) + 1) // 2)
        kind: SlotKind = "phrase"
        if sum("\n" in value.strip() for value in values) >= enough:
            kind = "text"
        elif sum(map(templates.has_sentence_end, values)) >= enough:
            kind = "line"
        longest = sorted(map(len, values))[-enough]
        # A power of two, so that it seldom changes.
        max_chars = 1 << (2 * longest + 8).bit_length()
        if max_chars > _MAX_LIMITED_CHARS or (part == "user" and _may_be_question(gap, items)):
            return Slot("text" if kind == "text" else "line")
        return Slot(kind, max_chars)

    def _pattern(self, items: list[Encoded | Gap | Slot]) -> Pattern:
        tokens: list[str | Slot] = []
        for item in items:
            assert not isinstance(item, dict)
            tokens += self._vocabulary.tokens(item) if isinstance(item, str) else [item]
        constants, slots = [""], list[Slot]()
        for is_text, run in groupby(tokens, lambda token: isinstance(token, str)):
            if is_text:
                constants[-1] = "".join(map(str, run))
                continue
            for slot in run:
                assert isinstance(slot, Slot)
                between = constants[-1]
                # Bare punctuation beside free text would be found again inside it.
                is_loose = slots and None in (slot.max_chars, slots[-1].max_chars) and not templates.words(between)
                if slots and (not between or is_loose):
                    slots[-1], constants[-1] = _joined(slots[-1], between, slot), ""
                else:
                    slots.append(slot)
                    constants.append("")
        return Pattern(tuple(constants), tuple(slots))


def _place(layout: _Layout, part: Part) -> _Place:
    if part == "turns":
        return "turns"
    if len(layout[part]) > 1 or part not in ("system", "user"):
        return "inside"
    return "whole_system" if part == "system" else "whole_prompt" if layout["system"] == [""] else "question"


def _attributes(layout: _Layout) -> set[tuple[Part, int]]:
    """The gaps that each have a few short values in turn, such as a plan and a channel, if together they have many.

    As variants they would multiply, and none would get the audits for a threshold.
    """
    found = {
        (part, index): gap
        for part in PARTS
        if part not in templates.DECLARED_PARTS and len(layout[part]) > 1
        for index, gap in enumerate(layout[part])
        if isinstance(gap, dict) and _alternates(list(gap.values()))
    }
    combinations = set(zip(*(gap.values() for gap in found.values()), strict=True))
    return set(found) if len(combinations) >= MANY else set()


def _alternates(values: list[Encoded]) -> bool:
    """Whether a few short values take turns from start to end. An edit does not, even while it is rolled out."""
    third = len(values) // 3
    lasting = set(values[:third]) & set(values[-third:])
    is_short = max(map(len, values)) <= _SHORT_VALUE_TOKENS
    return is_short and len(set(values)) < MANY and len(lasting) > 1


def _is_run(block: _Block) -> bool:
    return len(block) >= _RUN_DENSITY * (block[-1] - block[0] + 1)


def _came_or_went(block: _Block, total: int) -> bool:
    span = block[-1] - block[0] + 1
    return len(block) == span and span < total


def _edits(blocks: Iterable[_Block], total: int) -> list[_Block]:
    """Text that was in nearly every call for a time, and in no other. Many such runs are a slot's values."""
    runs = _disjoint(filter(_is_run, blocks))
    if len(runs) >= MANY and 2 * sum(map(len, runs)) >= total:
        return []
    return [run for run in runs if len(run) >= _LONG_RUN or run[-1] >= total - 2]


def _alternatives(blocks: Iterable[_Block], total: int, limit: int) -> list[_Block]:
    """A few texts, of which nearly every call has just one, as in an A/B test."""
    found = _disjoint(blocks)[:limit]
    return found if sum(map(len, found)) >= _COVERED_SHARE * total else []


def _disjoint(blocks: Iterable[_Block]) -> list[_Block]:
    found, taken = [], set[int]()
    for block in blocks:
        if taken.isdisjoint(block):
            found.append(block)
            taken.update(block)
    return found


def _with_the_rest(groups: list[list[int]], numbers: list[int]) -> list[list[int]]:
    """The prompts that are in no group make one more."""
    grouped = {number for group in groups for number in group}
    return [*groups, [number for number in numbers if number not in grouped]]


def _is_instruction(constant: str) -> bool:
    """Questions can have a word or two in common, as "Where is ...?" does, with no instruction around them."""
    count = len(templates.words(constant))
    return count >= _MIN_INSTRUCTION_WORDS or (count > 0 and alignment.has_delimiter(constant))


def _may_be_question(gap: Gap, items: list[Encoded | Gap | Slot]) -> bool:
    """Whether it is the longest of the gaps that are left, and not a name or number that follows free text."""
    has_free_text = any(isinstance(item, Slot) and item.max_chars is None for item in items)
    if has_free_text and median(map(len, gap.values())) <= _SHORT_VALUE_TOKENS:
        return False
    return gap is max((item for item in items if isinstance(item, dict)), key=lambda one: sum(map(len, one.values())))


def _joined(first: Slot, between: str, second: Slot) -> Slot:
    kind: SlotKind = "text" if "\n" in between or "text" in (first.kind, second.kind) else "line"
    if first.max_chars is None or second.max_chars is None:
        return Slot(kind)
    return Slot(kind, first.max_chars + len(between) + second.max_chars)
