"""The tuned candidate: whether it is worth its time, how long it trains, and how it scores."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from tuneloop.engine.encoder import candidates
from tuneloop.engine.encoder.candidates import Candidate
from tuneloop.engine.encoder.folds import Folds
from tuneloop.engine.encoder.frozen import FrozenModel
from tuneloop.engine.encoder.head import Head
from tuneloop.engine.encoder.rows import EncoderRow
from tuneloop.engine.encoder.schedule import Schedule
from tuneloop.engine.encoder.tuning import BATCH_ROWS, MAX_ROW_TOKENS, Tuner, count_tokens
from tuneloop.models.encoder.runtime import tagging
from tuneloop.models.encoder.runtime.forms import Forms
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


class TunedTrial:
    def __init__(
        self,
        frozen: FrozenModel,
        rows: Sequence[EncoderRow],
        folds: Folds,
        forms: Forms,
        recipe: EncoderRecipe,
        path: Path,
    ) -> None:
        self._frozen, self._rows, self._forms, self._recipe, self._path = frozen, rows, forms, recipe, path
        self._train_rows, self._validation_rows = folds.split(0)
        self._real_rows, self._epoch_steps = folds.rows, math.ceil(len(rows) / BATCH_ROWS)

    @property
    def steps(self) -> list[Step]:
        return self._tuner.steps

    def plan(self, rival: Candidate | None, deadline: float, job: str) -> str | None:
        """Returns why it is not to be tried. Without a rival, or with its settings given, it always is."""
        recipe, copies = self._recipe, bool(self._forms.tags)
        optional = rival is not None and not (recipe.epochs or recipe.learning_rate)
        if optional and self._real_rows < _MIN_ROWS:
            return f"Tuning gains too little from fewer than {_MIN_ROWS} rows."
        if optional and rival and (rival.trial.score or 0) >= _NEARLY_PERFECT:
            return "A cheaper candidate is nearly always right."

        count, epoch_steps = len(self._rows), self._epoch_steps
        usual = min(_EPOCHS_TO_COPY if copies else _EPOCHS_TO_CHOOSE, max(_MIN_EPOCHS, _MAX_EXAMPLES_SEEN / count))
        wanted = max(math.ceil(usual * epoch_steps), _MIN_STEPS_TO_COPY * copies)
        steps = max(2, recipe.epochs * epoch_steps) if recipe.epochs else wanted
        tokens = sum(min(count_tokens(chunks), MAX_ROW_TOKENS) for chunks in self._frozen.chunks) / epoch_steps
        self._deadline = deadline - _SAVING_SHARE * recipe.seconds
        steps_left = self._steps_in_time(_COST_OF_A_STEP * tokens * self._frozen.seconds_per_token)
        rate = recipe.learning_rate or _LEARNING_RATE * min(1, (384 / self._frozen.body.hidden_size) ** 2)

        self._job, self._tuner = job, Tuner(self._frozen, self._rows, self._train_rows, self._forms)
        resumed = self._tuner.resume(self._path, job)
        self._schedule = resumed or Schedule.of(steps, rate, recipe.seed)
        if optional and not resumed and steps_left < _MIN_EPOCHS * epoch_steps:
            return candidates.NO_TIME
        return None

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
                losses = [one.train_loss for one in self.steps]
                self._schedule = self._schedule.shortened(losses, self._epoch_steps, steps_left)
            if now - saved_at >= save_seconds:
                self._tuner.save(self._path, self._job, self._schedule)
                saved_at = time.monotonic()
            on_step(taken)

    def _steps_in_time(self, step_seconds: float) -> float:
        return (self._deadline - time.monotonic()) / step_seconds

    def _copies_right(self, index: int, scores: Array) -> bool:
        row = self._rows[index]
        slots = [slot for slot in self._forms.forms[row.choices[0]].slots if slot.kind in ("span", "spans")]
        words = [tagging.Word(chunk.turn, *span) for chunk in self._frozen.chunks[index] for span in chunk.word_spans]
        found = {
            (slots[one.slot].tag, row.turns[words[one.first].turn].text[words[one.first].start : words[one.last].end])
            for one in (tagging.best_spans(scores, words, slots)[0] if slots else [])
        }
        return row.is_whole and found == {(mark.tag, row.text_of(mark)) for mark in row.marks if mark.tag > 0}
