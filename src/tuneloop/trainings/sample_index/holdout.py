"""Which free conversations the next training would hold back, and how many samples that leaves."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from tuneloop.pipelines import held_back
from tuneloop.trainings.sample_index.index import Draw, SampleIndex

_AFTER_EVERY_DRAW = "~"


@dataclass(frozen=True)
class SampleCounts:
    """How many samples a pipeline has for its next training."""

    usable: int
    held_back: int
    held_before: int  # Of `held_back`. The rest are new turns of those conversations.
    new: int  # Those that no training has had, before any are held back.
    unreviewed: int  # Of `new`.
    drawn: Draw  # The free samples that the next training would hold back.
    remaining: int  # Of `new`, after that.
    remaining_unreviewed: int
    learned: int  # The questions that the live version has learned.
    not_learned: int  # The samples that a training has had, and the live version has not.

    @property
    def trainable(self) -> int:
        return self.usable - self.held_back

    @property
    def had(self) -> int:
        """Of `trainable`, those that are not new."""
        return self.trainable - self.remaining - self.drawn.new


def count_samples(index: SampleIndex, percent: int, min_held_back: Callable[[int, int], int]) -> SampleCounts:
    """`min_held_back` gives the floor of the held-back set from the counts `new` and `held_before`."""
    totals = index.totals()
    new, held_before = totals["new"], totals["held_before"]
    wanted = held_back.wanted(new, percent, min_held_back(new, held_before), held_before)
    # New turns of a conversation that is held back are so already, and count toward the share.
    drawn = draw(index, wanted - (totals["held_back"] - held_before))
    totals["remaining"] -= drawn.new
    totals["remaining_unreviewed"] -= drawn.unreviewed
    return SampleCounts(**totals, drawn=drawn)


def draw(index: SampleIndex, count: int) -> Draw:
    """What `held_back.choose` would take. That takes every conversation until one does not fit, so whole buckets go."""
    taken, before = [], _AFTER_EVERY_DRAW
    with closing(index.buckets()) as buckets:
        for bucket in buckets:
            if bucket.samples > count:
                before = bucket.draw
                break
            taken.append(bucket)
            count -= bucket.samples
    with closing(index.free_conversations(before)) as rest:
        also = held_back.choose(((group, group.samples) for group in rest), count, index.min_free_size())
    taken += also
    sums = (sum(getattr(bucket, name) for bucket in taken) for name in ("samples", "new", "unreviewed"))
    return Draw(before, [group.draw for group in also], *sums)
