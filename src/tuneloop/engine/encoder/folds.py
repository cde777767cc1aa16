"""How a training's rows are split, so that each candidate is scored on rows that it did not learn."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tuneloop.models.encoder.runtime.hashing import Array

_FOLDS = 5
_MAX_VALIDATION_ROWS = 1000


@dataclass(frozen=True)
class Folds:
    rows: int  # They are in a random order.
    total: int  # With those that are always learned, which come last.

    @property
    def size(self) -> int:
        return min(self.rows // _FOLDS, _MAX_VALIDATION_ROWS)

    @property
    def count(self) -> int:
        """How many folds it takes to score enough rows."""
        return min(_FOLDS, math.ceil(_MAX_VALIDATION_ROWS / self.size)) if self.size else 0

    def split(self, fold: int) -> tuple[Array, Array]:
        """The rows to learn, and the rows to ask."""
        validation_rows = np.arange(fold * self.size, (fold + 1) * self.size)
        return np.setdiff1d(np.arange(self.total), validation_rows), validation_rows

    def scores(self, score: Callable[[Array, Array], Array]) -> Array:
        """For the rows of every fold, each from a model that learned the others."""
        return np.concatenate([score(*self.split(fold)) for fold in range(self.count)])
