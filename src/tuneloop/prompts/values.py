"""Tells whether the values that a job gives, as whole answers or in one field, are chosen, copied or written."""

import math
import re
import statistics
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from tuneloop.base import strict_json
from tuneloop.prompts import labels, spans
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.tasks import FieldKind

T = TypeVar("T")
Use = tuple[Prompt, Any]  # A value, and the prompt that it answers.

MAX_LABELS = 1000
_STRAY_SHARE = 0.05
_MAX_SHARE_SEEN_ONCE = 0.25
_MAX_SHARE_LISTED_SEEN_ONCE = 0.35
_MAX_SHARE_NOT_COPIED = 0.1
_MAX_COPIED_LABELS = 20
_MAX_SCALE = 11  # From 0 to 10.
_WEAKEST_CORRELATION = 0.25
_USES_SEARCHED = 200
_PROMPTS_COMPARED = 8
_MAX_OCCURRENCES = 50

_FIGURE = re.compile(r"\d{1,30}(?:\.\d{1,30})?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}")
# Figures with perhaps a unit, or a sentence around some. "class 17" is a name, not a quantity.
_QUANTITY = re.compile(r"\W*+\d[\d\W]*+[^\W\d]*+|(?=.*\d)(?:\S++ ){3}.*")


def max_strays(total: int) -> float:
    """How many of `total` answers may be outliers, such as refusals, without changing the task."""
    return max(_STRAY_SHARE * total, min(2, total // 10))


def spaced_sample(items: Sequence[T], limit: int) -> Sequence[T]:
    """Up to `most` of `items`, from all over. The steps are uneven, so that rows that take turns are all met."""
    if len(items) <= limit:
        return items
    return [items[int(number * 0.6180339887 % 1 * len(items))] for number in range(limit)]


class ValueClassifier:
    """Judges values against the prompts of one job, each of whose messages it prepares once."""

    def __init__(self) -> None:
        self._text = cache(spans.Text)

    def is_label(self, uses: Sequence[Use]) -> bool:
        """Whether whole answers come from a closed set."""
        if not self._is_closed(uses):
            return False
        # Values that are picked out of the prompt also recur, but the next prompt can bring any other.
        counts = Counter(_key(value) for _, value in uses)
        small = (
            len(counts) <= _MAX_COPIED_LABELS
            and sum(count == 1 for count in counts.values()) <= max_strays(len(uses)) / 2
        )
        return small or self.share_not_copied(uses) > _MAX_SHARE_NOT_COPIED

    def kind(self, uses: Sequence[Use]) -> FieldKind:
        """The kind of a field that has no enum, from its values or the items of its lists."""
        if sum(isinstance(value, dict | list) for _, value in uses) > max_strays(len(uses)):
            return "text"
        if all(isinstance(value, bool) for _, value in uses):
            return "choice"
        if self.share_not_copied(uses) <= max_strays(len(uses)) / len(uses):
            return "span"
        if self._is_closed(uses):
            return "choice"
        searched = spaced_sample(uses, _USES_SEARCHED)
        missing = sum(not self._count(prompt, value) for prompt, value in searched)
        return "span" if missing <= _MAX_SHARE_NOT_COPIED * len(searched) else "text"

    def share_not_copied(self, uses: Sequence[Use]) -> float:
        """The share of values that stand nowhere in their prompt, or only in the text that all prompts share."""
        searched = spaced_sample(uses, _USES_SEARCHED)
        missing = 0
        for prompt, value in searched:
            count = self._count(prompt, value)
            missing += not count or self._is_shared(value, count, uses)
        return missing / len(searched)

    def _is_closed(self, uses: Sequence[Use]) -> bool:
        keys = [_key(value) for _, value in uses]
        counts = Counter(keys)
        if len(uses) < 3 or _are_dates(counts) or _are_computed(uses, keys):
            return False
        once = [value for key, (_, value) in zip(keys, uses, strict=True) if counts[key] == 1]
        if len(counts) - len(once) > MAX_LABELS:
            return False
        if _has_levelled_off(counts, len(once)):
            return True
        # An option that the instruction lists is no sign of more to come, but a passage of a shared document is.
        if len(once) > _MAX_SHARE_LISTED_SEEN_ONCE * len(uses):
            return False
        searched = spaced_sample(once, _USES_SEARCHED)
        unlisted = sum(not self._is_listed(value, uses) for value in searched)
        return _has_levelled_off(counts, len(once) * unlisted // len(searched))

    def _is_listed(self, value: Any, uses: Sequence[Use]) -> bool:
        spellings = (
            {value, labels.key(value), labels.key(value).replace(" ", "_")} if isinstance(value, str) else [value]
        )
        return any(self._is_shared(spelling, 1, uses) for spelling in spellings)

    def _is_shared(self, value: Any, times: int, uses: Sequence[Use]) -> bool:
        """Whether nearly all prompts hold `value` that many times."""
        others = spaced_sample(uses, _PROMPTS_COMPARED)
        spare = int(len(others) == _PROMPTS_COMPARED)
        for prompt, _ in others:
            spare -= self._count(prompt, value) < times
            if spare < 0:
                return False
        return len(others) > 1

    def _count(self, prompt: Prompt, value: Any) -> int:
        return sum(self._text(message["content"]).count(value, _MAX_OCCURRENCES) for message in prompt.messages)


def _key(value: Any) -> str:
    return labels.key(value) if isinstance(value, str) else strict_json.dump(value)


def _has_levelled_off(counts: Counter[str], once: int) -> bool:
    """Whether new values have all but stopped coming, going by how many were seen only `once`."""
    total = counts.total()
    # Beside one usual answer such as "none", the few others may be what the job is for.
    unusual = total - max(counts.values())
    if once <= max(min(max_strays(total), unusual / 2), max_strays(total) / 5, min(2, total // 10)):
        return True
    # The share seen once estimates how often the next value is new (Good-Turing), and Chao1 how many are yet to come.
    unseen = once * (once - 1) / (2 * (1 + sum(count == 2 for count in counts.values())))
    return once <= _MAX_SHARE_SEEN_ONCE * total and unseen <= len(counts) / 2


def _are_dates(counts: Counter[str]) -> bool:
    """Dates recur for a few days, and then others come."""
    dates = [count for key, count in counts.items() if _DATE.match(key)]
    return len(dates) > 1 and 2 * sum(dates) > counts.total()


def _are_computed(uses: Sequence[Use], keys: Sequence[str]) -> bool:
    """Whether they are more quantities than a scale has, and rise or fall with figures in the question.

    Numbers that name classes, such as merchant codes, do not.
    """
    quantities = {key for key in set(keys) if _QUANTITY.fullmatch(key)}
    asked = [(prompt, key) for (prompt, _), key in zip(uses, keys, strict=True) if key in quantities]
    if len(quantities) <= _MAX_SCALE or 2 * len(asked) < len(uses):
        return False
    asked = list(spaced_sample(asked, 2 * _USES_SEARCHED))
    results = [_figures(key)[-1] for _, key in asked]
    given = [_figures(prompt.question) or [0] for prompt, _ in asked]
    beyond_chance = max(_WEAKEST_CORRELATION, 3.5 / math.sqrt(len(asked)))
    clues = zip(*((figures[0], figures[-1], sum(figures)) for figures in given), strict=True)
    return any(abs(_rank_correlation(results, clue)) > beyond_chance for clue in clues)


def _figures(text: str) -> list[float]:
    return [float(figure) for figure in _FIGURE.findall(text)]


def _rank_correlation(first: Sequence[float], second: Sequence[float]) -> float:
    both_vary = len(set(first)) > 1 and len(set(second)) > 1
    return statistics.correlation(_ranks(first), _ranks(second)) if both_vary else 0


def _ranks(numbers: Sequence[float]) -> list[int]:
    ordered = sorted(numbers)
    return [bisect_left(ordered, number) for number in numbers]
