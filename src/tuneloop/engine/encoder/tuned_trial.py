"""The tuned candidate: whether it is worth its time, how long it trains, and how it scores."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median

import numpy as np

from tuneloop.engine.encoder import candidates
from tuneloop.engine.encoder.candidates import Candidate, Folds
from tuneloop.engine.encoder.checkpoint import Checkpoint
from tuneloop.engine.encoder.frozen import FrozenModel
from tuneloop.engine.encoder.head import Head
from tuneloop.engine.encoder.tuning import BATCH_ROWS, MAX_ROW_TOKENS, Schedule, Tuner, count_tokens
from tuneloop.models.encoder.runtime import tagging
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.interface import EncoderRecipe, Step, Trial

_MIN_ROWS = 400
_NEARLY_PERFECT = 0.99
_LEARNING_RATE = 1.5e-4  # For a hidden size of 384. A wider encoder takes less.
_EPOCHS_TO_CHOOSE, _EPOCHS_TO_COPY = 4, 12
_MAX_EXAMPLES_SEEN = 40_000
_MIN_EPOCHS, _MIN_STEPS_TO_COPY = 2, 200
_STEPS_TIMED = 15
_COST_OF_A_STEP = 4  # In passes without gradients.
_SAVING_SHARE = 0.08  # Of the time budget, for scoring and saving.


def skip_reason(rival: Candidate, rows: int) -> str | None:
    """Why tuning would not be worth its time, beside the best cheaper candidate."""
    if rows < _MIN_ROWS:
        return f"Tuning gains too little from fewer than {_MIN_ROWS} rows."
    return "A cheaper candidate is nearly always right." if (rival.trial.score or 0) >= _NEARLY_PERFECT else None


class TunedTrial:
    """Fine-tunes without the first fold, is scored on it, and if chosen finishes on every row."""

    def __init__(
        self, frozen: FrozenModel, folds: Folds, recipe: EncoderRecipe, deadline: float, checkpoint: Checkpoint
    ) -> None:
        self._frozen, self._recipe, self._checkpoint = frozen, recipe, checkpoint
        self._rows, self._forms = frozen.rows, frozen.forms
        self._deadline = deadline - _SAVING_SHARE * recipe.seconds
        self._epoch_steps = math.ceil(len(self._rows) / BATCH_ROWS)
        train_rows, self._validation_rows = folds.split(0)
        self._tuner = Tuner(frozen, train_rows)
        resumed = self._tuner.resume(checkpoint)
        self._schedule, self.steps = resumed or self._new_schedule(), self._tuner.steps
        tokens = sum(min(count_tokens(chunks), MAX_ROW_TOKENS) for chunks in frozen.chunks) / self._epoch_steps
        steps_left = self._steps_in_time(_COST_OF_A_STEP * tokens * frozen.seconds_per_token)
        self.fits_in_time = bool(resumed) or steps_left >= _MIN_EPOCHS * self._epoch_steps

    def attempt(self, trial: Trial, on_step: Callable[[Step], None], save_seconds: float) -> Candidate:
        """Tunes without the rows of the first fold, and is scored on those."""
        self._take_trial_steps(on_step, save_seconds)
        choices, tags = zip(*self._tuner.scores(self._validation_rows.tolist()), strict=True)
        targets = np.stack([self._rows[row].choices for row in self._validation_rows])
        candidate = candidates.scored(trial, self._forms, targets, np.stack(choices), None)
        if self._forms.tags:
            copied = [self._copies_right(row, own) for row, own in zip(self._validation_rows, tags, strict=True)]
            score = float((candidate.right & copied).mean())
            candidate = replace(candidate, trial=replace(candidate.trial, score=score, loss=None))
        return candidate

    def finish(self, on_step: Callable[[Step], None]) -> Head:
        """The remaining steps, on every row."""
        step = self._tuner.stepper(self._schedule, is_trial=False)
        while len(self.steps) < self._schedule.steps:
            on_step(step(self._schedule))
        return self._tuner.head

    def _new_schedule(self) -> Schedule:
        recipe, copies = self._recipe, bool(self._forms.tags)
        epochs = min(
            _EPOCHS_TO_COPY if copies else _EPOCHS_TO_CHOOSE, max(_MIN_EPOCHS, _MAX_EXAMPLES_SEEN / len(self._rows))
        )
        usual = max(math.ceil(epochs * self._epoch_steps), _MIN_STEPS_TO_COPY * copies)
        rate = recipe.learning_rate or _LEARNING_RATE * min(1, (384 / self._frozen.body.hidden_size) ** 2)
        return Schedule.of(max(2, recipe.epochs * self._epoch_steps) if recipe.epochs else usual, rate, recipe.seed)

    def _take_trial_steps(self, on_step: Callable[[Step], None], save_seconds: float) -> None:
        """Only these are saved: weights that have seen the first fold could not be scored on it again."""
        step, saved_at, durations = self._tuner.stepper(self._schedule, is_trial=True), time.monotonic(), []
        while len(self.steps) < self._schedule.trial_steps:
            began = time.monotonic()
            taken = step(self._schedule)
            durations.append((now := time.monotonic()) - began)
            if not self._recipe.epochs:
                recent = durations[-_STEPS_TIMED:]
                steps_left = self._steps_in_time(median(recent)) if len(recent) == _STEPS_TIMED else math.inf
                losses = [past.train_loss for past in self.steps]
                self._schedule = self._schedule.shortened(losses, self._epoch_steps, steps_left)
            if now - saved_at >= save_seconds:
                self._tuner.save(self._checkpoint, self._schedule)
                saved_at = time.monotonic()
            on_step(taken)

    def _steps_in_time(self, step_seconds: float) -> float:
        return (self._deadline - time.monotonic()) / step_seconds

    def _copies_right(self, index: int, scores: Array) -> bool:
        row = self._rows[index]
        slots = [slot for slot in self._forms.forms[row.choices[0]].slots if slot.kind in ("span", "spans")]
        spans, _ = tagging.locate(scores, self._frozen.chunks[index], slots) if slots else ([], 0.0)
        found = {(slot.tag, row.turns[turn].text[start:end]) for slot, turn, start, end in spans}
        return row.is_whole and found == {(mark.tag, row.text_of(mark)) for mark in row.marks if mark.tag > 0}
