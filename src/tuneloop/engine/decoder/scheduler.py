"""Which tokens each step computes, and in which slot of the KV cache each lies. It has no tensors and no I/O."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Generic, TypeVar

# A token is known by the slot of the token before it, or at the start of a sequence by its adapter.
_Key = tuple[int | str, int]

_BACKGROUND_SHARE = 16  # While someone is waiting, background work gets this fraction of a step.


class KVCacheSlots:
    """Allocates the KV cache by token, with prefix caching. Up to `spare` unreferenced slots stay cached."""

    def __init__(self, capacity: int, spare: int) -> None:
        self.capacity, self._spare = capacity, spare
        self._slot_of: dict[_Key, int] = {}
        self._key_of: dict[int, _Key] = {}
        self._ref_counts: list[int] = []
        self._free: list[int] = []
        # Sequences are released from their end, so the oldest here never has a follower.
        self._unreferenced: OrderedDict[int, None] = OrderedDict()

    @property
    def allocated(self) -> int:
        """One past the highest slot ever handed out."""
        return len(self._ref_counts)

    @property
    def available(self) -> int:
        return self.capacity - self.allocated + len(self._free) + len(self._unreferenced)

    def find(self, key: _Key) -> int | None:
        slot = self._slot_of.get(key)
        if slot is not None:
            self._ref_counts[slot] += 1
            self._unreferenced.pop(slot, None)
        return slot

    def add(self, key: _Key) -> int:
        if not self._free and self.allocated < self.capacity:
            self._free.append(self.allocated)
            self._ref_counts.append(0)
        elif not self._free:
            self.trim(len(self._unreferenced) - 1)
        slot = self._free.pop()
        self._slot_of[key], self._key_of[slot], self._ref_counts[slot] = slot, key, 1
        return slot

    def release(self, slots: list[int]) -> None:
        while slots:
            slot = slots.pop()
            self._ref_counts[slot] -= 1
            if not self._ref_counts[slot]:
                self._unreferenced[slot] = None
        self.trim(self._spare)

    def trim(self, keep: int) -> None:
        while len(self._unreferenced) > keep:
            slot, _ = self._unreferenced.popitem(last=False)
            del self._slot_of[self._key_of.pop(slot)]
            self._free.append(slot)


@dataclass(eq=False)
class ScheduledSequence:
    """A sequence that is being generated."""

    tokens: list[int]
    adapter: str  # Empty for the base model.
    live: bool
    slots: list[int] = field(default_factory=list)  # Of the tokens that have been computed.

    @property
    def next_key(self) -> _Key:
        return self.slots[-1] if self.slots else self.adapter, self.tokens[len(self.slots)]

    @property
    def caught_up(self) -> bool:
        return len(self.slots) == len(self.tokens)


R = TypeVar("R", bound=ScheduledSequence)


class Scheduler(Generic[R]):
    """Shares a step's tokens among sequences, live calls before background work."""

    def __init__(self, slots: KVCacheSlots, max_batch: int, step_tokens: int) -> None:
        self.slots, self._max_batch, self._step_tokens = slots, max_batch, step_tokens
        self.runs: list[R] = []

    def add(self, run: R) -> None:
        self.runs.append(run)

    def remove(self, run: R) -> None:
        self.runs.remove(run)
        self.slots.release(run.slots)

    def plan(self) -> list[tuple[R, int]]:
        """Runs, each with the number of tokens to compute now, which are those of its last slots."""
        live = [run for run in self.runs if run.live][: self._max_batch]
        background = [run for run in self.runs if not run.live][: self._max_batch]
        later = (live + background)[::-1]
        planned = []
        background_tokens = max(1, self._step_tokens // _BACKGROUND_SHARE) if live else self._step_tokens
        for runs, budget in ((live, self._step_tokens), (background, background_tokens)):
            for run in runs:
                later.pop()
                if budget > 0 and (count := self._advance(run, budget, later)):
                    planned.append((run, count))
                    budget -= count
        return planned

    def _advance(self, run: R, budget: int, later: list[R]) -> int:
        while not run.caught_up and (slot := self.slots.find(run.next_key)) is not None:
            run.slots.append(slot)
        if run.caught_up:
            return 1  # The cache has no logits, so the last token is computed again.
        wanted = min(budget, len(run.tokens) - len(run.slots))
        # When the cache is full the newest runs give theirs up, and compute them again in their turn.
        for other in later:
            if self.slots.available >= wanted:
                break
            self.slots.release(other.slots)
        count = min(wanted, self.slots.available)
        for _ in range(count):
            run.slots.append(self.slots.add(run.next_key))
        return count
