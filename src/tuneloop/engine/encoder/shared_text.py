"""Finds the text that a job's prompts share, which would otherwise drown the question."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from tuneloop.models.encoder.runtime import hashing, reading
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.encoder.runtime.reading import EVERY_TIME, SharedText
from tuneloop.prompts.conversation import Prompt

_ROWS_READ, _CHARACTERS_READ = 1000, 4_000_000
_FEWEST_ROWS = 20
# A short run must be in nearly every prompt. A long one may be from one of several versions of the instructions.
_SHARE_OF_SHORT, _SHARE_OF_LONG = 0.97, 0.1
_TELLING_DEVIATIONS = 3.5
_MOST_COUNTED_TIMES = 2


def learn(prompts: Sequence[Prompt], choices: Array, *, copies: bool) -> SharedText:
    """`choices` has each prompt's targets. Text that tells anything about them is never left out."""
    sizes = np.cumsum([sum(len(message["content"]) for message in one.messages) for one in prompts[:_ROWS_READ]])
    read = prompts[: max(_FEWEST_ROWS, int(np.searchsorted(sizes, _CHARACTERS_READ)))]
    runs = [_runs(prompt) for prompt in read]
    found = [
        _shared([one[length] for one in runs], share, choices[: len(read)])
        for length, share in enumerate((_SHARE_OF_SHORT, _SHARE_OF_LONG))
    ]
    hashes, times = (np.concatenate(part) for part in zip(*found, strict=True))
    order = np.argsort(hashes)
    systems = {tuple(one["content"] for one in prompt.messages if one["role"] == "system") for prompt in prompts}
    return SharedText(hashes[order], times[order], copies, reads_system=len(systems) > 1)


def _runs(prompt: Prompt) -> list[tuple[Array, Array]]:
    """The short runs and the long ones, each with how often it occurs."""
    turns = [reading.word_runs(turn.role, hashing.WORD.findall(turn.text)) for turn in reading.turns(prompt.messages)]
    return [np.unique(np.concatenate(of_length), return_counts=True) for of_length in zip(*turns, strict=True)]


def _shared(rows: Sequence[tuple[Array, Array]], share: float, choices: Array) -> tuple[Array, Array]:
    hashes, index, uses = np.unique(np.concatenate([runs for runs, _ in rows]), return_inverse=True, return_counts=True)
    starts = np.cumsum([0, *(len(runs) for runs, _ in rows)])
    counts = sparse.csr_array((np.concatenate([times for _, times in rows]), index, starts), (len(rows), len(hashes)))
    common = np.flatnonzero(uses >= max(_FEWEST_ROWS, share * len(rows)))
    counts = counts[:, common].T
    present = (counts > 0).astype(np.float32)
    times = np.rint(counts.sum(axis=1) / uses[common]).astype(np.int64)
    idle = ~_telling(present, choices)
    return hashes[common[idle]], np.where(times > _MOST_COUNTED_TIMES, EVERY_TIME, times)[idle]


def _telling(present: sparse.csr_array, choices: Array) -> Array:
    """Which runs go with some choice more or less often than chance would have it."""
    telling = np.zeros(present.shape[0], bool)
    for column in choices.T:
        classes = (column[:, None] == np.unique(column)).astype(np.float32)
        rows, rates = np.asarray(present.sum(axis=1))[:, None], classes.mean(0)
        spread = np.sqrt(rows * (1 - rows / len(column)) * rates * (1 - rates))
        # One row either way proves nothing, however rare its choice.
        telling |= (np.abs(present @ classes - rows * rates) > _TELLING_DEVIATIONS * spread + 1).any(axis=1)
    return telling
