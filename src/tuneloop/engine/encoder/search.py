"""Tries the candidates that fit in a training's time, cheapest first, and keeps the best."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from tuneloop.base.errors import Unavailable
from tuneloop.engine.encoder import candidates, language, room
from tuneloop.engine.encoder.body import Body
from tuneloop.engine.encoder.candidates import Candidate
from tuneloop.engine.encoder.folds import Folds
from tuneloop.engine.encoder.frozen import FrozenModel, OutOfTime
from tuneloop.engine.encoder.head import Head
from tuneloop.engine.encoder.linear import Linear
from tuneloop.engine.encoder.ngram_model import NgramModel
from tuneloop.engine.encoder.rows import Row
from tuneloop.engine.encoder.saving import Parts
from tuneloop.engine.encoder.tuned_trial import TunedTrial
from tuneloop.engine.hardware import Hardware
from tuneloop.models.encoder import bases
from tuneloop.models.encoder.runtime.forms import Forms
from tuneloop.models.interface import Base, EncoderRecipe, Step, TrainingJob, TrainingOutcome, Trial

_FROZEN_SHARE = 0.6  # Of the time budget, by when the frozen encoders must be done.
_CANNOT_COPY = "Only a tuned encoder can copy values."


class Search:
    def __init__(
        self,
        job: TrainingJob[EncoderRecipe],
        hardware: Hardware,
        forms: Forms,
        rows: Sequence[Row],
        folds: Folds,
        began: float,
    ) -> None:
        self._base, self._recipe, self._hardware = job.start.base, job.recipe, hardware
        self._forms, self._rows, self._folds, self._began = forms, rows, folds, began
        self._targets = np.stack([row.choices for row in rows])
        self._trials: list[Trial] = []
        self._lap = time.monotonic()
        self.checkpoint = job.checkpoints / "checkpoint.safetensors"

    def run(self, on_step: Callable[[Step], None], save_seconds: float) -> tuple[Parts, TrainingOutcome]:
        everything, copies = np.arange(len(self._rows)), bool(self._forms.tags)
        ngram_model, plain = self._try_ngrams()
        frozen, alone = self._try_frozen(may_go_without=plain is not None)
        tried = [one for one in (plain, alone) if one]
        if alone and plain:
            tried.append(self._with_ngrams(alone, plain))
        chosen, head, steps = candidates.best(tried) if tried else None, None, list[Step]()

        if frozen:
            # Made now, because tuning changes the body.
            head = frozen.fit(everything) if chosen and chosen.encoder_scores is not None else None
            tuning = TunedTrial(frozen, self._rows, self._folds, self._forms, self._recipe, self.checkpoint)
            trial = Trial("tuned", frozen.body.base.id)
            if why_not := tuning.plan(chosen, self._began + self._recipe.seconds, self._digest(frozen.body.base)):
                self._trials.append(replace(trial, skipped=why_not))
            elif shortage := room.shortage_to_tune(frozen.body):
                if not chosen:
                    raise shortage
                self._trials.append(replace(trial, skipped=shortage.message))
            else:
                tuned = self._note(tuning.attempt(trial, on_step, save_seconds))
                tuned = candidates.best([tuned, self._with_ngrams(tuned, plain)]) if plain else tuned
                if copies or not (chosen and candidates.is_clearly_worse(tuned, chosen)):
                    chosen, head = tuned, tuning.finish(on_step)
                else:
                    frozen.body = Body(frozen.body.base, self._hardware)
                steps = [replace(step, of=len(tuning.steps)) for step in tuning.steps]

        assert chosen
        encoder = ngrams = None
        if frozen and head and chosen.encoder_scores is not None:
            encoder = frozen.body, _weighted(head, torch.from_numpy(chosen.weights[0]))
        if ngram_model and chosen.ngram_scores is not None:
            fitted, weights = ngram_model.fit(everything), chosen.weights[-1]
            ngrams = ngram_model.vocabulary, Linear(fitted.weights * weights, fitted.bias * weights)
        winner = (chosen.trial.method, chosen.trial.model)
        trials = [replace(one, chosen=(one.method, one.model) == winner) for one in self._trials]
        was_tuned = chosen.trial.method.startswith("tuned")
        return Parts(encoder, ngrams), TrainingOutcome(steps if was_tuned else [], len(steps) * was_tuned, trials)

    def _try_ngrams(self) -> tuple[NgramModel | None, Candidate | None]:
        if self._base != bases.AUTOMATIC:
            return None, None
        trial = Trial("n-grams", None)
        if self._forms.tags:
            self._trials.append(replace(trial, skipped=_CANNOT_COPY))
            return None, None
        model = NgramModel(self._rows, self._targets, self._forms.head_sizes)
        scores = self._folds.scores(model.scores)
        return model, self._note(candidates.scored(trial, self._forms, self._targets, None, scores))

    def _try_frozen(self, *, may_go_without: bool) -> tuple[FrozenModel | None, Candidate | None]:
        """The encoder that suits the rows best. Where values are copied, it is no candidate until it is tuned."""
        tried: list[tuple[FrozenModel, Candidate]] = []
        deadline = self._began + _FROZEN_SHARE * self._recipe.seconds if may_go_without else math.inf
        for body in self._bodies(may_go_without=may_go_without):
            trial = Trial("frozen", body.base.id)
            try:
                model = FrozenModel(body, self._rows, self._targets, self._forms, deadline)
            except OutOfTime:
                self._trials.append(replace(trial, skipped=candidates.NO_TIME))
                continue
            if self._forms.tags:
                self._trials.append(replace(trial, skipped=_CANNOT_COPY))
                return model, None
            model.choose_strength(*self._folds.split(0))
            scores = self._folds.scores(model.scores)
            tried.append((model, self._note(candidates.scored(trial, self._forms, self._targets, scores, None))))
        winner = candidates.best([candidate for _, candidate in tried]) if tried else None
        return next((pair for pair in tried if pair[1] is winner), (None, None))

    def _bodies(self, *, may_go_without: bool) -> list[Body]:
        if self._base != bases.AUTOMATIC:
            return [room.load(self._base, self._hardware, copies=bool(self._forms.tags))]
        english, multilingual = self._recipe.english or bases.ENGLISH, self._recipe.multilingual or bases.MULTILINGUAL
        found = self._load(english, may_go_without)
        if found and language.is_english(found[0].cutter, self._rows[: self._folds.rows]):
            self._trials.append(Trial("frozen", multilingual.id, skipped="The prompts are in English."))
            return found
        return ([] if self._forms.tags else found) + self._load(multilingual, may_go_without)

    def _load(self, base: Base, may_go_without: bool) -> list[Body]:
        try:
            return [room.load(base, self._hardware, copies=bool(self._forms.tags))]
        except Unavailable as fault:
            if not may_go_without:
                raise
            self._trials.append(Trial("frozen", base.id, skipped=fault.message))
            return []

    def _with_ngrams(self, alone: Candidate, plain: Candidate) -> Candidate:
        trial = Trial(
            "tuned with n-grams" if alone.trial.method == "tuned" else "frozen with n-grams", alone.trial.model
        )
        return self._note(
            candidates.scored(trial, self._forms, self._targets, alone.encoder_scores, plain.ngram_scores)
        )

    def _note(self, candidate: Candidate) -> Candidate:
        before, self._lap = self._lap, time.monotonic()
        self._trials.append(replace(candidate.trial, seconds=round(self._lap - before, 1)))
        return candidate

    def _digest(self, base: Base) -> str:
        digest = hashlib.sha256(repr((base, self._recipe, self._forms)).encode())
        for row in self._rows:
            digest.update(repr((row.turns, row.choices.tolist(), row.marks)).encode())
        return digest.hexdigest()


def _weighted(head: Head, weights: torch.Tensor) -> Head:
    with torch.no_grad():
        head.cpu().choices.weight.mul_(weights[:, None])
        head.choices.bias.mul_(weights)
    return head
