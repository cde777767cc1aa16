"""What an encoder reads of a conversation: every turn, less the job's shared text and its incidental slots."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from . import hashing
from .hashing import Array
from .skipping import Skipper

SHORT_RUN, LONG_RUN = 5, 16  # Shared text is known by the hashes of its runs of this many words.
EVERY_TIME = 1_000_000
_CUE_WORDS = 6
_SURROGATE = re.compile("[\ud800-\udfff]")  # A tokenizer refuses them.


@dataclass(frozen=True)
class Turn:
    role: str
    text: str
    is_latest: bool  # It is the last thing that the user said, or it follows that.


@dataclass(frozen=True)
class SharedText:
    """The runs of words that a job's prompts share, as hashes, which are removed before encoding."""

    hashes: Array  # Sorted.
    times: Array  # How often each is left out of one prompt. A question may repeat one of the examples before it.
    keeps_cues: bool  # The words just around a slot say what it holds, which matters for copying values.
    reads_system: bool  # False where nothing in the system prompts bore on the answers in training.
    skipper: Skipper

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], *, keeps_cues: bool, reads_system: bool) -> Self:
        skipper = Skipper.from_arrays(arrays["skipped"], arrays["date_words"]) if "skipped" in arrays else Skipper()
        return cls(arrays["shared"], arrays["shared_times"], keeps_cues, reads_system, skipper)

    def arrays(self) -> dict[str, Array]:
        skipped, date_words = self.skipper.arrays()
        return {"shared": self.hashes, "shared_times": self.times, "skipped": skipped, "date_words": date_words}

    def read(self, messages: Sequence[Mapping[str, Any]]) -> list[Turn]:
        """At least one turn. Where all of a prompt is shared, that is all there is to go by, so it is read."""
        whole, allowance = turns(messages), self.times.copy()
        wanted = [turn for turn in whole if self.reads_system or turn.role != "system"] or whole
        wanted = without_slots(wanted, self.skipper)
        left = [Turn(turn.role, self._without_shared(turn, allowance), turn.is_latest) for turn in wanted]
        return [turn for turn in left if turn.text] or wanted[-1:]

    def _without_shared(self, turn: Turn, allowance: Array) -> str:
        if not len(self.hashes):
            return turn.text.strip()
        words = list(hashing.WORD.finditer(turn.text))
        short, long = word_runs(turn.role, [word[0] for word in words])
        shared = self._covered(short, SHORT_RUN, allowance)[SHORT_RUN - 1 : 1 - SHORT_RUN]
        shared |= self._covered(long, LONG_RUN, allowance)[: len(words)]
        edges = np.flatnonzero(np.diff(shared, prepend=True, append=True)).reshape(-1, 2).tolist()
        kept, reached = list[str](), 0
        for index, (start, end) in enumerate(edges):
            # Where a turn has several slots, their cues tell them apart.
            start = max(reached, start - _CUE_WORDS * (self.keeps_cues or index > 0))
            end = min(len(words), end + _CUE_WORDS * self.keeps_cues)
            if start < end:
                begins = words[start - 1].end() if kept and start == reached else words[start].start()
                kept.append(("" if start == reached else "\n") + turn.text[begins : words[end - 1].end()])
                reached = end
        return "".join(kept).strip()

    def _covered(self, runs: Array, length: int, allowance: Array) -> Array:
        """Which words are in a shared run. Each run that is met is taken off its `allowance`."""
        found, indexes = hashing.look_up(self.hashes, runs)
        order = np.argsort(indexes, kind="stable")
        earlier = np.empty(len(indexes), int)
        earlier[order] = np.arange(len(indexes)) - np.searchsorted(indexes[order], indexes[order])
        found[found] = earlier < allowance[indexes]
        np.subtract.at(allowance, indexes, 1)
        return np.convolve(found, np.ones(length)) > 0 if len(runs) else np.zeros(length - 1, bool)


def turns(messages: Sequence[Mapping[str, Any]]) -> list[Turn]:
    latest = max((index for index, message in enumerate(messages) if message["role"] == "user"), default=0)
    found = []
    for index, message in enumerate(messages):
        calls = [
            f"{call['function']['name']} {call['function']['arguments']}" for call in message.get("tool_calls", [])
        ]
        text = _SURROGATE.sub("\ufffd", "\n".join([message["content"], *calls]))
        found.append(Turn(message["role"], text, index >= latest))
    return found


def without_slots(whole: Sequence[Turn], skipper: Skipper) -> list[Turn]:
    return [replace(turn, text=skipper.cut(turn.role, turn.text)) for turn in whole]


def word_runs(role: str, words: Sequence[str]) -> tuple[Array, Array]:
    """The hashes of a turn's short and long runs. Short ones reach past its ends, to catch "Question:" too."""
    values, salt = hashing.of_words(words), int(hashing.of_words([role])[0])
    short = hashing.runs(np.pad(values, SHORT_RUN - 1), SHORT_RUN, salt)[-1]
    return short, hashing.runs(values, LONG_RUN, salt)[-1]
