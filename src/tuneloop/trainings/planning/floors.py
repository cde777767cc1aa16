"""How many samples a pipeline's next training waits for. These rules are pure."""

import math
from dataclasses import dataclass

from tuneloop.base.settings import Floors
from tuneloop.models.kinds import ModelKind

FEW_TO_TRAIN_ON = 200
GROWTH_PERCENT = 30
# Two close versions cannot be told apart on 100 questions, so the test grows faster until it has this many.
AMPLE_TEST = 500
TEST_GROWTH_PERCENT = 20


@dataclass(frozen=True)
class PipelineFloors:
    """The floors of one pipeline: those that are set, and for the rest what suits its model."""

    first_train: int
    new_samples: int | None  # None: a share of the samples that trainings have had.
    held_back: int
    early: bool = False  # Nobody set `first_train`, and it is low.
    test_grows: bool = False

    def least_held_back(self, new: int, held_before: int) -> int:
        """The size that the held-back set has at least, once it has had its share of `new` samples."""
        if not (self.test_grows and held_before):
            return self.held_back
        return max(self.held_back, min(held_before + new * TEST_GROWTH_PERCENT // 100, AMPLE_TEST))


def in_force(floors: Floors, kind: ModelKind) -> PipelineFloors:
    """Each floor that is set holds, whatever the others are."""
    unset = Floors.model_fields.keys() - floors.model_fields_set if kind.learns_from_few else set()
    return PipelineFloors(
        FEW_TO_TRAIN_ON if "first_train" in unset else floors.first_train,
        None if "new_samples" in unset else floors.new_samples,
        floors.held_back,
        early="first_train" in unset,
        test_grows="held_back" in unset,
    )


def growth(had: int, max_rows: int) -> int:
    """How many new samples make a training due. One with no room for all has had only `max_rows`."""
    return max(1, math.ceil(min(had, max_rows) * GROWTH_PERCENT / 100))
