"""Which of a job's calls a forecast trains on, fits its threshold on, and measures on. These rules are pure."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from tuneloop.jobs.calls import Call
from tuneloop.takeover import guards

AUDITED_SHARE, _MEASURED_SHARE = 0.3, 0.2
# Where calls are few, the audits take more of them, up to enough to allow for a few errors.
_MAX_AUDITED_SHARE, _AMPLE_AUDITS = 0.4, 3
_SPARE_AUDITS = 1.1  # Some will be unfamiliar, and not count.
_MIN_TRAINED, _MIN_MEASURED = 80, 60
_MAX_CHARACTERS, _MIN_LONG_CALLS = 1_000_000, 600
_SENTENCE_END = re.compile(r"[\n.,。]")


class Sizes(NamedTuple):
    """The numbers of calls, from the earliest to the latest."""

    trained: int
    audited: int
    measured: int


def min_calls(max_error: float) -> int:
    """The fewest that can give a figure, if the model makes no error."""
    audited = _min_audited(max_error)
    return max(_MIN_TRAINED + audited + _MIN_MEASURED, math.ceil((_MIN_TRAINED + audited) / (1 - _MEASURED_SHARE)))


def sizes(calls: int, max_error: float) -> Sizes:
    """For at least `min_calls`."""
    least, measured = _min_audited(max_error), max(_MIN_MEASURED, int(_MEASURED_SHARE * calls))
    wanted = int(max(AUDITED_SHARE * calls, min(_MAX_AUDITED_SHARE * calls, _AMPLE_AUDITS * least)))
    audited = max(least, min(wanted, guards.WINDOW, calls - measured - _MIN_TRAINED))
    return Sizes(calls - audited - measured, audited, measured)


def affordable(calls: Sequence[Call], max_error: float) -> int:
    """How many of these calls can be read quickly. A sentence that they share counts once, as an encoder skips it."""
    texts = {message["content"] for call in calls for message in call.prompt.messages}
    characters = sum(map(len, {sentence for text in texts for sentence in _SENTENCE_END.split(text)}))
    count = len(calls) * _MAX_CHARACTERS // max(characters, 1)
    return min(len(calls), max(count, _MIN_LONG_CALLS, min_calls(max_error)))


def _min_audited(max_error: float) -> int:
    return min(guards.WINDOW, math.ceil(_SPARE_AUDITS * guards.missing(guards.Fit(), [], max_error, first=True)))
