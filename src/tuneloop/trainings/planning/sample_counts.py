"""How a pipeline's samples stand, in numbers, and whether there are enough to train."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tuneloop.pipelines import held_back
from tuneloop.pipelines.selection import CandidateSample
from tuneloop.trainings.history import History
from tuneloop.trainings.planning import floors
from tuneloop.trainings.planning.floors import PipelineFloors
from tuneloop.trainings.records import Training
from tuneloop.trainings.rows import TrainingRow
from tuneloop.trainings.sample_index import holdout
from tuneloop.trainings.sample_index.holdout import Drawn
from tuneloop.trainings.sample_index.index import NEW, USABLE, SampleIndex

# The target that was last trained on for each subject, both as digests.
Targets = dict[str, str]


@dataclass(frozen=True)
class Need:
    """Before the first training, `have` and `need` both count the samples to be held back."""

    first: bool
    have: int
    need: int
    unreviewed: int  # Of `have`.
    by_growth: bool = False  # `need` is a share of what trainings have had. Both then count those to be held back.
    slows_down: bool = False  # Each training makes the next need more.

    @property
    def short(self) -> int:
        return max(0, self.need - self.have)

    @property
    def rests_on_unreviewed(self) -> bool:
        return self.have - self.unreviewed < self.need


_TOTALS = {
    "usable": USABLE,
    "held_back": "side = 'held_back'",
    "held_before": "held_before",
    "new": NEW,
    "unreviewed": f"{NEW} AND unreviewed",
    "open": f"{NEW} AND side != 'held_back'",
    "open_unreviewed": f"{NEW} AND side != 'held_back' AND unreviewed",
    "not_learned": f"{USABLE} AND unlearned",
}


@dataclass(frozen=True)
class Survey:
    usable: int
    held_back: int
    held_before: int  # Of `held_back`. The rest are new turns of those conversations.
    new: int  # Those that no training has had, before any are held back.
    unreviewed: int  # Of `new`.
    drawn: Drawn  # The free samples that the next training would hold back.
    remaining: int  # Of `new`, after that.
    remaining_unreviewed: int
    learned: int  # The questions that the live version knows.
    not_learned: int  # The samples that a training has had, and the live version does not know.

    @property
    def trainable(self) -> int:
        return self.usable - self.held_back

    @property
    def had(self) -> int:
        """Of `trainable`, those that are not new."""
        return self.trainable - self.remaining - self.drawn.new

    def need(self, history: History, floor: PipelineFloors, max_rows: int) -> Need:
        need = held_back.first_need(floor.first_train, history.pipeline.settings.held_back_percent, floor.held_back)
        if not any(training.used_its_samples for training in history.trainings):
            return self._first_need(floor, need)
        if floor.new_samples:
            return Need(False, self.remaining, floor.new_samples, self.remaining_unreviewed)
        had = self.usable - self.new
        # Where the old samples have expired or been retired, it needs as many as a first training.
        need = max(floors.growth(had, max_rows), need - had)
        return Need(False, self.new, need, self.unreviewed, by_growth=True, slows_down=had < max_rows)

    def _first_need(self, floor: PipelineFloors, need: int) -> Need:
        have, short = self.new + self.held_before, floor.first_train - self.remaining
        if floor.early and have >= need:
            # The default is a total. Only a conversation that takes half of the rest with it delays the training.
            short -= floor.first_train // 2
        # Whole conversations are held back, so a few more or fewer than the rule's count may be needed.
        need = min(need, have) if short <= 0 else need if have < need else have + short
        return Need(True, have, need, self.unreviewed)


def trained_targets(trainings: Iterable[Training], trained_on: Mapping[str, list[TrainingRow]]) -> Targets:
    return {row.subject: row.answer_key for training in trainings for row in trained_on.get(training.id, ())}


def knows(taught: Targets, candidate: CandidateSample) -> bool:
    return taught.get(candidate.subject) == candidate.target_key


def take(register: SampleIndex, percent: int, floor: PipelineFloors) -> Survey:
    sums = ", ".join(f"coalesce(sum(samples * ({which})), 0)" for which in _TOTALS.values())
    totals = dict(zip(_TOTALS, register.run(f"SELECT {sums} FROM totals").fetchone(), strict=True))
    # New turns of a conversation that is held back are so already, and count toward the share.
    following = totals["held_back"] - totals["held_before"]
    least = floor.least_held_back(totals["new"], totals["held_before"])
    drawn = holdout.draw(register, held_back.wanted(totals["new"], percent, least, totals["held_before"]) - following)
    remaining, unreviewed = totals.pop("open") - drawn.new, totals.pop("open_unreviewed") - drawn.unreviewed
    return Survey(
        **totals,
        drawn=drawn,
        remaining=remaining,
        remaining_unreviewed=unreviewed,
        learned=register.value("SELECT learned FROM turnout"),
    )
