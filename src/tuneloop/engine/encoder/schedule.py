"""How many steps a fine-tuning takes, and at what learning rate. These rules are pure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

_TRIAL_SHARE = 0.6
_CONVERGED_LOSS, _MIN_WINDOW = 0.02, 20


@dataclass(frozen=True)
class Schedule:
    trial_steps: int  # These leave out the rows that the trial is scored on.
    steps: int
    learning_rate: float
    seed: int

    @classmethod
    def of(cls, steps: int, learning_rate: float, seed: int) -> Self:
        return cls(math.floor(_TRIAL_SHARE * steps), steps, learning_rate, seed)

    def shortened(self, losses: Sequence[float], epoch_steps: int, steps_left: float) -> Self:
        """After trial steps with these `losses`, and with `steps_left` more steps left in the budget."""
        done, window = len(losses), max(epoch_steps, _MIN_WINDOW)
        if done >= window and fmean(losses[-window:]) < _CONVERGED_LOSS:
            # Only the rows that were left out can still teach anything.
            return replace(self, trial_steps=done, steps=min(self.steps, done + window))
        if done + steps_left < self.steps:
            steps = done + max(1, int(steps_left))
            return replace(self, trial_steps=max(done, min(self.trial_steps, int(_TRIAL_SHARE * steps))), steps=steps)
        return self
