"""Finds the text that a job's prompts share, which would otherwise drown the question."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from re import Match
from typing import Any

import numpy as np
from scipy import sparse

from tuneloop.engine.encoder import incidental
from tuneloop.engine.encoder.incidental import Evidence
from tuneloop.models.encoder.runtime import hashing, reading, scope
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.encoder.runtime.reading import EVERY_TIME, LONG_RUN, SHORT_RUN, SharedText, Turn
from tuneloop.models.encoder.runtime.skipping import Skipper
from tuneloop.prompts import spans
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.templates import PromptTexts

_ROWS_READ, _CHARACTERS_READ = 1000, 4_000_000
_MIN_ROWS = 20
# A short run must be in nearly every prompt. A long one may be from one of several versions of the instructions.
_SHARE_OF_SHORT, _SHARE_OF_LONG = 0.97, 0.1
_SIGNIFICANT_DEVIATIONS = 3.5
_SHARE_OF_REPEATS = 0.5  # Where a short run comes again in more prompts, it is a template's and not a question's.
_MAX_COUNTED_TIMES = 2  # A long run that comes more often is no question's either.
_SHARE_OF_STRAYS = 0.03


def learn(prompts: Sequence[Prompt], choices: Array, copies: Sequence[Sequence[Any]]) -> SharedText:
    """For each prompt, `choices` has its targets and `copies` its values. Text that predicts either is kept."""
    sizes = np.cumsum([scope.characters(prompt.messages) for prompt in prompts[:_ROWS_READ]])
    read = prompts[: max(_MIN_ROWS, int(np.searchsorted(sizes, _CHARACTERS_READ)))]
    evidence = Evidence(read, choices[: len(read)], copies[: len(read)])
    skipper = incidental.skipped_dates(evidence)
    shared = _learn(evidence, skipper, keeps_cues=any(copies))
    if not _system_matters(shared, evidence):
        return replace(shared, reads_system=False)
    return _learn(evidence, incidental.with_system_slots(skipper, evidence), keeps_cues=any(copies))


def _learn(evidence: Evidence, skipper: Skipper, *, keeps_cues: bool) -> SharedText:
    wholes = [reading.without_slots(reading.turns(prompt.messages), skipper) for prompt in evidence.prompts]
    short, long = zip(*map(_runs, wholes), strict=True)
    found = [_shared(short, evidence.choices, is_long=False), _shared(long, evidence.choices, is_long=True)]
    hashes, times = (np.concatenate(part) for part in zip(*found, strict=True))
    order = np.argsort(hashes)
    shared = SharedText(hashes[order], times[order], keeps_cues, True, skipper)
    needed = [
        runs
        for prompt, values in zip(evidence.prompts, evidence.copies, strict=True)
        for runs in _runs_over_values(shared, prompt, values)
    ]
    kept = ~np.isin(shared.hashes, np.concatenate([hashes[:0], *needed]))
    return replace(shared, hashes=shared.hashes[kept], times=shared.times[kept])


def _system_matters(shared: SharedText, evidence: Evidence) -> bool:
    if len({PromptTexts(prompt)["system"] for prompt in evidence.prompts}) < 2:
        return False
    left = [replace(shared, keeps_cues=False).read(prompt.messages) for prompt in evidence.prompts]
    systems, others = (
        ["\n".join(turn.text for turn in turns if (turn.role == "system") == of_system) for turns in left]
        for of_system in (True, False)
    )
    return evidence.matters(systems, others)


def _runs(whole: Sequence[Turn]) -> list[tuple[Array, Array]]:
    """The short runs and the long ones, each with how often it occurs."""
    turns = [reading.word_runs(turn.role, hashing.WORD.findall(turn.text)) for turn in whole]
    return [np.unique(np.concatenate(of_length), return_counts=True) for of_length in zip(*turns, strict=True)]


def _shared(rows: Sequence[tuple[Array, Array]], choices: Array, *, is_long: bool) -> tuple[Array, Array]:
    """The runs to leave out, and how many times."""
    hashes, index, uses = np.unique(np.concatenate([runs for runs, _ in rows]), return_inverse=True, return_counts=True)
    starts = np.cumsum([0, *(len(runs) for runs, _ in rows)])
    every = sparse.csr_array((np.concatenate([times for _, times in rows]), index, starts), (len(rows), len(hashes)))
    common = np.flatnonzero(uses >= max(_MIN_ROWS, (_SHARE_OF_LONG if is_long else _SHARE_OF_SHORT) * len(rows)))
    counts, uses = every[:, common].T.toarray(), uses[common]
    # As many times as nearly every prompt that has the run has it.
    times = np.sort(counts)[np.arange(len(common)), len(rows) - uses + (_SHARE_OF_STRAYS * uses).astype(int)]
    again = counts > times[:, None]
    repeats = (again.sum(1) >= (_SHARE_OF_LONG if is_long else _SHARE_OF_REPEATS) * uses) & ~_predictive(again, choices)
    times[repeats | (is_long & (times > _MAX_COUNTED_TIMES))] = EVERY_TIME
    uninformative = ~_predictive(counts > 0, choices)
    return hashes[common[uninformative]], times[uninformative]


def _runs_over_values(shared: SharedText, prompt: Prompt, values: Sequence[Any]) -> Iterator[Array]:
    """The runs that, left out, take with them the last mention of one of `values`."""
    left = spans.Text("\n".join(turn.text for turn in shared.read(prompt.messages)) if values else "")
    if lost := [value for value in values if not left.has(value)]:
        for turn in reading.without_slots(reading.turns(prompt.messages), shared.skipper):
            text, words = spans.Text(turn.text), list(hashing.WORD.finditer(turn.text))
            short, long = reading.word_runs(turn.role, [word[0] for word in words])
            for start, end in (span for value in lost for span in islice(text.find(value), 1)):
                first, stop = bisect_right(words, start, key=Match.end), bisect_left(words, end, key=Match.start)
                yield short[first : stop + SHORT_RUN - 1]
                yield long[max(0, first - LONG_RUN + 1) : stop]


def _predictive(present: Array, choices: Array) -> Array:
    """Which runs go with some choice more or less often than chance would have it."""
    # Most runs are in just the same prompts as their neighbours.
    packed, index = np.unique(np.packbits(present, axis=1), axis=0, return_inverse=True)
    present, predictive = (
        np.unpackbits(packed, axis=1, count=len(choices)).astype(np.float32),
        np.zeros(len(packed), bool),
    )
    for column in choices.T:
        classes = (column[:, None] == np.unique(column)).astype(np.float32)
        rows, rates = present.sum(1, keepdims=True), classes.mean(0)
        spread = np.sqrt(rows * (1 - rows / len(column)) * rates * (1 - rates))
        # One row either way proves nothing, however rare its choice.
        predictive |= (np.abs(present @ classes - rows * rates) > _SIGNIFICANT_DEVIATIONS * spread + 1).any(axis=1)
    return predictive[index.ravel()]
