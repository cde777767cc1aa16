"""How many samples a pipeline's next training needs. These rules are pure."""

import math
from dataclasses import dataclass

from tuneloop.base.settings import Floors
from tuneloop.models.kinds import ModelKind
from tuneloop.pipelines import held_back
from tuneloop.trainings.history import History
from tuneloop.trainings.sample_index.holdout import SampleCounts

FEW_TO_TRAIN_ON = 200
GROWTH_PERCENT = 30
# Two close versions cannot be told apart on 100 questions, so the test grows faster until it has this many.
AMPLE_TEST = 600
TEST_GROWTH_PERCENT = 30
# Only the answers since a drift can show that it has been learned, so more of those are held back.
DRIFT_TEST_PERCENT = 25
FEW_AFTER_DRIFT = 20


@dataclass(frozen=True)
class PipelineFloors:
    """A pipeline's minimum counts of samples: those in the settings, and for the rest what suits its kind of model."""

    first_train: int
    new_samples: int | None  # None: a share of the samples that trainings have had.
    held_back: int
    early: bool = False  # Nobody set `first_train`, and it is low.
    test_grows: bool = False
    learns_drift: bool = False  # The next training is the one that a drift calls for.

    def first_need(self, held_back_percent: int) -> int:
        """The samples that a first training needs, counting those that it holds back."""
        return held_back.first_need(self.first_train, held_back_percent, self.held_back)

    def min_held_back(self, new: int, held_before: int) -> int:
        """The minimum size of the held-back set, once it has had its share of `new` samples."""
        if self.learns_drift:
            return max(self.held_back, held_before + min(new * DRIFT_TEST_PERCENT // 100, AMPLE_TEST))
        if not (self.test_grows and held_before):
            return self.held_back
        return max(self.held_back, min(held_before + new * TEST_GROWTH_PERCENT // 100, AMPLE_TEST))


@dataclass(frozen=True)
class Need:
    """The samples that the next training has and needs. For the first, both include those to be held back."""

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


def in_force(floors: Floors, kind: ModelKind) -> PipelineFloors:
    """A floor that the operator set always holds. The others are lower for a model that learns from few samples."""
    unset = Floors.model_fields.keys() - floors.model_fields_set if kind.learns_from_few else set()
    return PipelineFloors(
        FEW_TO_TRAIN_ON if "first_train" in unset else floors.first_train,
        None if "new_samples" in unset else floors.new_samples,
        floors.held_back,
        early="first_train" in unset,
        test_grows="held_back" in unset,
    )


def need_of(counts: SampleCounts, history: History, floors: PipelineFloors, max_rows: int) -> Need:
    first_need = floors.first_need(history.pipeline.settings.held_back_percent)
    if not any(training.used_its_samples for training in history.trainings):
        return _first_need(counts, floors, first_need)
    had = counts.usable - counts.new
    if floors.learns_drift:
        need = max(FEW_AFTER_DRIFT, first_need - had)
        return Need(False, counts.new, need, counts.unreviewed, by_growth=True, slows_down=True)
    if floors.new_samples:
        return Need(False, counts.remaining, floors.new_samples, counts.remaining_unreviewed)
    growth = math.ceil(min(had, max_rows) * GROWTH_PERCENT / 100)  # No training has had more than `max_rows`.
    # Where the old samples have expired or been retired, it needs as many as a first training.
    need = max(1, growth, first_need - had)
    return Need(False, counts.new, need, counts.unreviewed, by_growth=True, slows_down=had < max_rows)


def _first_need(counts: SampleCounts, floors: PipelineFloors, need: int) -> Need:
    have, short = counts.new + counts.held_before, floors.first_train - counts.remaining
    if floors.early and have >= need:
        # The default is a total. Only a conversation that takes half of the rest with it delays the training.
        short -= floors.first_train // 2
    # Whole conversations are held back, so a few more or fewer than the rule's count may be needed.
    need = min(need, have) if short <= 0 else need if have < need else have + short
    return Need(True, have, need, counts.unreviewed)
