"""Decides from the training rows which varying text is incidental: it says nothing about the answer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from os.path import commonprefix
from typing import Any

import numpy as np
from scipy import sparse

from tuneloop.models.encoder.runtime import hashing, ngrams, reading
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.encoder.runtime.reading import Turn
from tuneloop.models.encoder.runtime.skipping import ANCHOR_CHARACTERS, EDGE, SkippedSlot, Skipper
from tuneloop.prompts import dates, spans, template_inference, templates
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.template_inference import MANY

_MIN_SHARE = 0.1  # Of the prompts, that have a date in the same place.
_MAX_SLOTS = 32
_MAX_DATE_CHARACTERS = 64
_SHARE_OF_DATES = 0.97
_PASSAGE_WORDS = 12
_PROMPTS_ALIGNED, _CHARACTERS_COMPARED = 200, 500
_PERMUTATIONS, _SIGNIFICANT_DEVIATIONS = 40, 4.5

# Besides `dates.WORDS`, what can stand between a date's digits, and weekdays in Chinese, Japanese and Korean.
_OTHER_DATE_WORDS = [
    *["t", "z", "am", "pm", "segunda", "terça", "quarta", "quinta", "sexta", "feira", *"年月日号년월일"],
    *(prefix + week + day for prefix in ("", "日") for week in ("星期", "周", "週") for day in "一二三四五六日天"),
    *(day + ending for day in "月火水木金土日" for ending in ("", "曜", "曜日")),
    *(day + "요일" for day in "월화수목금토일"),
]
_DATE_WORDS = frozenset(hashing.of_words([*dates.WORDS, *_OTHER_DATE_WORDS]).tolist())


@dataclass(frozen=True)
class Evidence:
    """Training prompts, with the targets of each and the values that its answer copies."""

    prompts: Sequence[Prompt]
    choices: Array
    copies: Sequence[Sequence[Any]]

    def matters(self, texts: Sequence[str], rests: Sequence[str]) -> bool:
        """Whether one part of the prompts must be read. `rests` have what else is read of each.

        A passage can matter only together with the question. And where nothing else explains the answers, a name may.
        """
        if self.is_copied(texts, rests):
            return True
        passages = {text for text in texts if len(templates.words(text)) >= _PASSAGE_WORDS}
        if len(passages) >= MANY or self.predicts(texts, rests):
            return True
        explained = self.predicts(rests, texts) or (any(self.copies) and len(set(rests)) >= MANY)
        return len(set(texts)) > 1 and not explained

    def is_copied(self, texts: Sequence[str], rests: Sequence[str]) -> bool:
        return any(
            spans.Text(text).has(value) and not spans.Text(rest).has(value)
            for text, rest, values in zip(texts, rests, self.copies, strict=True)
            for value in values
        )

    def predicts(self, texts: Sequence[str], rests: Sequence[str]) -> bool:
        """A permutation test of whether rows with the same choice have more n-grams in common than others."""
        # A call that was repeated would agree with itself.
        rows = list({pair: row for row, pair in enumerate(zip(texts, rests, strict=True))}.values())
        if len(set(texts)) < 2:
            return False
        similarities, rng = _similarities([texts[row] for row in rows]), np.random.default_rng(0)
        for column in self.choices[rows].T:
            found = _likeness(similarities, column)
            by_chance = [_likeness(similarities, rng.permutation(column)) for _ in range(_PERMUTATIONS)]
            if found > np.mean(by_chance) + _SIGNIFICANT_DEVIATIONS * np.std(by_chance) + 1e-3:
                return True
        return False


def skipped_dates(evidence: Evidence) -> Skipper:
    """The dates in constant text. A model that learned beside a few of them would be thrown by the next."""
    found = Skipper(tuple(_date_slots(evidence.prompts)), _DATE_WORDS)
    system, skipped = int(hashing.of_words(["system"])[0]), []
    for slot, (values, rests) in _values(found, evidence.prompts).items():
        held = [value for value in values if value]
        if sum(any(dates.find(value)) for value in held) < _SHARE_OF_DATES * len(held):
            continue
        # Topics come and go with the days, so only a date that is the call's own can be said to tell its answer.
        is_own = slot.role != system and len({value for value in held if ":" not in value}) > _MIN_SHARE * len(held)
        if not (evidence.is_copied(values, rests) or (is_own and evidence.predicts(values, rests))):
            skipped.append(slot)
    return replace(found, slots=tuple(skipped))


def with_system_slots(skipper: Skipper, evidence: Evidence) -> Skipper:
    """Also skips the system prompt's other incidental slots, such as a customer's name beside the question."""
    proposed = []
    for variant in template_inference.infer(evidence.prompts[:_PROMPTS_ALIGNED]):
        pattern = variant.template.parts["system"]
        constants = pattern.constants
        for index, slot in enumerate(pattern.slots):
            before, after = EDGE * (index == 0) + constants[index], constants[index + 1]
            after += EDGE * (index == len(pattern.slots) - 1)
            if slot.max_chars and templates.words(before + after):
                proposed.append(SkippedSlot.between("system", before, after, slot.max_chars, is_date=False))
    found = _values(Skipper(tuple(proposed[:_MAX_SLOTS])), evidence.prompts)
    skipped = [slot for slot, (values, rests) in found.items() if not evidence.matters(values, rests)]
    return replace(skipper, slots=(*skipper.slots, *skipped))


def _date_slots(prompts: Sequence[Prompt]) -> list[SkippedSlot]:
    """The places where many prompts have a date after the same text, or else before the same text."""
    turns = [turn for prompt in prompts for turn in reading.turns(prompt.messages)]
    contexts = {text: list(_date_contexts(text)) for text in {turn.text for turn in turns}}
    left, found = [(turn.role, *context) for turn in turns for context in contexts[turn.text]], []
    for side in (1, 2):
        groups = defaultdict(list)
        for place in left:
            groups[place[0], place[side]].append(place)
        left = []
        for (role, _), group in groups.items():
            before, after = _common_end([one[1] for one in group]), _common_start([one[2] for one in group])
            if len(group) >= max(MANY, _MIN_SHARE * len(prompts)) and before and after and before + after != 2 * EDGE:
                found.append(SkippedSlot.between(role, before, after, _MAX_DATE_CHARACTERS, is_date=True))
            else:
                left += group
    return found[:_MAX_SLOTS]


def _date_contexts(text: str) -> Iterator[tuple[str, str]]:
    """The characters before and after each date, as far as the next one."""
    edges = [0, *(edge + 1 for span in dates.find(text) for edge in span), len(text) + 2]
    padded = EDGE + text + EDGE
    others = [padded[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    for before, after in pairwise(others):
        yield before[-ANCHOR_CHARACTERS:], after[:ANCHOR_CHARACTERS]


def _values(skipper: Skipper, prompts: Sequence[Prompt]) -> dict[SkippedSlot, tuple[list[str], list[str]]]:
    """For each slot, what every prompt has in it, and the rest of that prompt."""
    found = {slot: (list[str](), list[str]()) for slot in skipper.slots}
    for prompt in prompts:
        turns = [(turn.text, skipper.find(turn.role, turn.text)) for turn in reading.turns(prompt.messages)]
        for slot, (values, rests) in found.items():
            cuts = [(text, *places.get(slot, (0, 0))) for text, places in turns]
            values.append(" ".join(text[start:end] for text, start, end in cuts if end))
            rests.append("\n".join(text[:start] + text[end:] for text, start, end in cuts))
    return found


def _similarities(texts: Sequence[str]) -> Array:
    """The cosine of each two texts' TF-IDF vectors, and 0 for a text with itself."""
    shared = len(_common_start(texts)), len(_common_end(texts))
    own = (text[shared[0] : len(text) - shared[1]] for text in texts)
    half = _CHARACTERS_COMPARED // 2
    counted = [ngrams.count([Turn("user", text[:half] + text[half:][-half:], True)])[0] for text in own]
    _, index, uses = np.unique(np.concatenate(counted), return_inverse=True, return_counts=True)
    weights = np.sqrt(np.log((1 + len(texts)) / uses)).astype(np.float32)[index]
    vectors = sparse.csr_array((weights, index, np.cumsum([0, *map(len, counted)])), (len(texts), len(uses)))
    products = (vectors @ vectors.T).toarray()
    lengths = np.sqrt(products.diagonal()).clip(1e-6)
    np.fill_diagonal(products, 0)
    similarities: Array = products / lengths / lengths[:, None]
    return similarities


def _likeness(similarities: Array, classes: Array) -> float:
    """How alike the rows of a class are, summed over the classes so that a rare one counts too."""
    _, index, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    return float(((similarities * (index == index[:, None])).sum(1) / sizes[index]).sum())


def _common_start(texts: Sequence[str]) -> str:
    return commonprefix(texts)  # noqa: RUF071 (They are not paths.)


def _common_end(texts: Sequence[str]) -> str:
    return _common_start([text[::-1] for text in texts])[::-1]
