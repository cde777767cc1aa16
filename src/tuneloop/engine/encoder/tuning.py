"""Fine-tunes an encoder together with its head."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tuneloop.engine.encoder import checkpoint, linear
from tuneloop.engine.encoder.frozen import FrozenModel
from tuneloop.engine.encoder.head import Encoded, choice_loss
from tuneloop.engine.encoder.rows import Row, Swapper
from tuneloop.engine.encoder.schedule import Schedule
from tuneloop.engine.encoder.targets import UNKNOWN
from tuneloop.engine.faults import diverged
from tuneloop.engine.learning_rate import rate_share
from tuneloop.models.encoder.runtime.forms import Forms
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.encoder.runtime.pieces import Piece
from tuneloop.models.interface import Step

BATCH_ROWS = 32
MOST_ROW_TOKENS = 256  # Of a longer row, each step sees the pieces that matter most and some others.

_HEAD_RATE, _TAG_RATE = 1e-3, 3e-3
_CLASS_MEAN_SCALE = 12
_DROPOUT = 0.1
_SWAPPED_SHARE = 0.6
_BATCHES_SORTED_TOGETHER = 8


class Tuner:
    """It changes the body of `frozen`, whose own head is then of no more use."""

    def __init__(self, frozen: FrozenModel, rows: Sequence[Row], learned: Array, forms: Forms) -> None:
        self.body, self.head = frozen.body, frozen.without_choices(learned)
        self._rows, self._pieces, self._learned, self._forms = rows, frozen.pieces, learned, forms
        encoded = frozen.encoded
        with torch.no_grad():
            importance = self.head.importance(encoded.vectors, encoded.lengths, encoded.places)
            self._importance = [one.numpy() for one in importance.split([len(row) for row in frozen.pieces])]
            self._start_at_class_means(self.head.pool(encoded)[learned])
        self.head.to(self.body.hardware.device)
        self._network = nn.ModuleDict({"body": self.body, "head": self.head})
        for name, module in self.body.named_modules():
            if isinstance(module, nn.Dropout):
                # Dropping attention weights is slow.
                module.p = 0.0 if name.endswith(("self.dropout", "attn.dropout")) else _DROPOUT
        groups = (
            [one for one in self.body.model.parameters() if one.requires_grad],
            [*self.head.attention.parameters(), *self.head.choices.parameters()],
            [*self.head.tags.parameters(), self.body.shapes.weight],  # These start from nothing.
        )
        self._optimizer = torch.optim.AdamW([{"params": group} for group in groups], betas=(0.9, 0.98), fused=True)
        self.steps: list[Step] = []

    def resume(self, path: Path, job: str) -> Schedule | None:
        if (found := checkpoint.load(path, job, self._network, self._optimizer)) is None:
            return None
        self.steps = [Step(*step) for step in found["steps"]]
        return Schedule(*found["schedule"])

    def stepper(self, schedule: Schedule, *, is_trial: bool) -> Callable[[Schedule], Step]:
        """Each call of the result takes the next step: of the trial, or else of those after it, on every row."""
        among = self._learned.tolist() if is_trial else list(range(len(self._rows)))
        swapper = Swapper([self._rows[row] for row in among])
        taken = len(self.steps) if is_trial else len(self.steps) - schedule.trial_steps
        batches = islice(self._batches(among, random.Random(schedule.seed + is_trial)), taken, None)

        def step(schedule: Schedule) -> Step:
            self._network.train()
            number = len(self.steps) + 1
            self.steps.append(Step(number, schedule.steps, self._step(schedule, number, next(batches), swapper)))
            self._network.eval()
            return self.steps[-1]

        return step

    def save(self, path: Path, job: str, schedule: Schedule) -> None:
        facts = {"steps": [list(vars(step).values()) for step in self.steps], "schedule": list(vars(schedule).values())}
        checkpoint.save(path, job, self._network, self._optimizer, facts)

    def scores(self, rows: Sequence[int]) -> Iterator[tuple[Array, Array]]:
        """For each row, its scores for every choice, and those of its words for every tag."""
        for start in range(0, len(rows), BATCH_ROWS):
            pieces = [self._pieces[row] for row in rows[start : start + BATCH_ROWS]]
            with torch.no_grad():
                choices, tags = (scores.cpu().numpy() for scores in self._forward(pieces))
            words = np.cumsum([sum(len(piece.word_tokens) for piece in row) for row in pieces])
            yield from zip(choices, np.split(tags, words[:-1]), strict=True)

    def _start_at_class_means(self, pooled: Tensor) -> None:
        features, targets = self.head.features(pooled), np.stack([self._rows[row].choices for row in self._learned])
        for head, own in zip(targets.T, linear.columns(self._forms.head_sizes), strict=True):
            for choice in np.unique(head[head != UNKNOWN]):
                mean = functional.normalize(features[head == choice].mean(0), dim=0)
                self.head.choices.weight[own.start + choice] = _CLASS_MEAN_SCALE * mean

    def _batches(self, among: list[int], chance: random.Random) -> Iterator[list[int]]:
        """Without end. The rows of a batch are of like length."""
        count = math.ceil(len(among) / BATCH_ROWS)
        while True:
            order, size, epoch = chance.sample(among, len(among)), math.ceil(len(among) / count), []
            for start in range(0, len(order), size * _BATCHES_SORTED_TOGETHER):
                group = order[start : start + size * _BATCHES_SORTED_TOGETHER]
                group.sort(key=lambda row: tokens_of(self._pieces[row]))
                epoch += [group[first : first + size] for first in range(0, len(group), size)]
            yield from chance.sample(epoch, len(epoch))

    def _step(self, schedule: Schedule, number: int, batch: list[int], swapper: Swapper) -> float:
        # Seeded by the step, so that a training that resumes does what it would have done.
        chance = random.Random(f"{schedule.seed} {number}")
        torch.manual_seed(chance.getrandbits(32))
        rows, pieces = zip(*(self._shown(row, swapper, chance) for row in batch), strict=True)
        choices, tags = self._forward(pieces)
        targets = torch.from_numpy(np.stack([row.choices for row in rows])).to(choices.device)
        loss = choice_loss(choices, targets, self._forms.head_sizes)
        if self._forms.tags:
            targets = torch.from_numpy(np.concatenate([row.tags(own) for row, own in zip(rows, pieces, strict=True)]))
            loss += functional.cross_entropy(tags, targets.to(tags.device), ignore_index=UNKNOWN, reduction="sum")
        self._optimizer.zero_grad()
        (loss / len(batch)).backward()
        norm = nn.utils.clip_grad_norm_([one for group in self._optimizer.param_groups for one in group["params"]], 1.0)
        if not norm.isfinite():
            raise diverged(f"The loss became NaN or infinite at step {number}")
        for group, rate in zip(
            self._optimizer.param_groups, (schedule.learning_rate, _HEAD_RATE, _TAG_RATE), strict=True
        ):
            group["lr"] = rate * rate_share(number, schedule.steps)
        self._optimizer.step()
        return loss.item() / len(batch)

    def _shown(self, index: int, swapper: Swapper, chance: random.Random) -> tuple[Row, list[Piece]]:
        row, pieces, importance = self._rows[index], self._pieces[index], self._importance[index]
        if row.marks and chance.random() < _SWAPPED_SHARE:
            row = swapper.swapped(row, chance)
            pieces = self.body.cutter.cut(row.turns)
            importance = np.zeros(len(pieces))
        if tokens_of(pieces) <= MOST_ROW_TOKENS:
            return row, pieces
        # Adding Gumbel noise and sorting draws without replacement. Pieces with a value come first.
        draws = importance + np.random.default_rng(chance.getrandbits(32)).gumbel(size=len(pieces))
        has_value = [bool((row.tags([piece]) > 0).any()) if row.marks else False for piece in pieces]
        order = np.lexsort((-draws, np.logical_not(has_value)))
        fit = int(np.searchsorted(np.cumsum([len(pieces[one].ids) for one in order]), MOST_ROW_TOKENS, "right"))
        return row, [pieces[one] for one in sorted(order[: max(fit, min(sum(has_value), 8) + 2)])]

    def _forward(self, rows: Sequence[Sequence[Piece]]) -> tuple[Tensor, Tensor]:
        vectors, words = self.body.encode([piece for row in rows for piece in row], with_words=bool(self._forms.tags))
        return self.head(self.head.pool(Encoded.of(vectors, rows))), self.head.tags(words)


def tokens_of(pieces: Sequence[Piece]) -> int:
    return sum(len(piece.ids) for piece in pieces)
