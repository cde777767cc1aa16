"""A head over the vectors of an encoder that is left as it is."""

import copy
import time
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from tuneloop.engine.encoder import linear
from tuneloop.engine.encoder.body import Body
from tuneloop.engine.encoder.head import EncodedChunks, Head, choice_loss
from tuneloop.engine.encoder.rows import EncoderRow
from tuneloop.engine.encoder.targets import UNKNOWN
from tuneloop.models.encoder.runtime.forms import Forms
from tuneloop.models.encoder.runtime.hashing import Array

_C_VALUES = (30.0, 10.0, 3.0, 1.0)  # The inverse of the penalty on weights. Noisy answers want less.
_SHRINKAGE = 2.0
_POOLING_STEPS, _POOLING_RATE, _POOLING_DECAY = 120, 0.1, 2.0
_CHUNKS_AT_ONCE = 2000


class OutOfTime(Exception):
    pass


class FrozenModel:
    def __init__(self, body: Body, rows: Sequence[EncoderRow], targets: Array, forms: Forms, deadline: float) -> None:
        """Raises `OutOfTime` as soon as it is clear that the rows cannot be encoded by `deadline`."""
        self.body, self._targets, self._forms = body, targets, forms
        self.chunks = [body.chunker.cut(row.turns) for row in rows]
        self.c = _C_VALUES[0]
        keys = [chunk.ids.tobytes() for row in self.chunks for chunk in row]
        distinct = dict(zip(keys, (chunk for row in self.chunks for chunk in row), strict=True))
        chunks, began, vectors = list(distinct.values()), time.monotonic(), []
        for start in range(0, len(chunks), _CHUNKS_AT_ONCE):
            if start and began + (time.monotonic() - began) * len(chunks) / start > deadline:
                raise OutOfTime
            with torch.no_grad():
                vectors.append(body.encode(chunks[start : start + _CHUNKS_AT_ONCE])[0].cpu())
        self.seconds_per_token = (time.monotonic() - began) / sum(len(chunk.ids) for chunk in chunks)
        index = {key: number for number, key in enumerate(distinct)}
        self.encoded = EncodedChunks.of(torch.cat(vectors)[[index[key] for key in keys]], self.chunks)
        self._heads: dict[bytes, Head] = {}

    def choose_c(self, train_rows: Array, validation_rows: Array) -> None:
        sizes, targets, lowest, best = self._forms.head_sizes, self._targets[validation_rows], np.inf, self.c
        for self.c in _C_VALUES:
            scores = self.scores(train_rows, validation_rows)
            scores *= linear.calibrate([scores], targets, sizes)[0]
            if (loss := linear.evaluate(scores, targets, sizes, range(len(sizes)))[1].sum()) >= lowest:
                break
            lowest, best = loss, self.c
        self.c = best

    def scores(self, train_rows: Array, validation_rows: Array) -> Array:
        head = self.fit(train_rows)
        with torch.no_grad():
            scores: Array = head(head.pool(self.encoded)[validation_rows]).numpy()
        return scores

    def fit(self, rows: Array) -> Head:
        head, classifier = self.pooling_head(rows), partial(LogisticRegression, C=self.c, max_iter=200)
        with torch.no_grad():
            features = head.features(head.pool(self.encoded)[rows]).numpy()
            fitted = linear.fit(features, self._targets[rows], self._forms.head_sizes, classifier)
            head.choices.weight.copy_(torch.from_numpy(fitted.weights.T))
            head.choices.bias.copy_(torch.from_numpy(fitted.bias))
        return head

    def pooling_head(self, rows: Array) -> Head:
        """A head that has learned only which pieces of a conversation matter, and which directions of their vectors."""
        if rows.tobytes() not in self._heads:
            head, sizes = Head(self.body.hidden_size, self._forms), self._forms.head_sizes
            if any(len(self.chunks[row]) > 1 for row in rows) and max(sizes) > 1:
                head.attention.load_state_dict(self._learn_attention(rows).attention.state_dict())
            with torch.no_grad():
                pooled, classes = head.pool(self.encoded)[rows], self._targets[rows, int(np.argmax(sizes))]
                head.center.copy_(pooled.mean(0))
                head.whitening.copy_(torch.from_numpy(_whitening(pooled.numpy(), classes)))
            self._heads[rows.tobytes()] = head
        return copy.deepcopy(self._heads[rows.tobytes()])

    def _learn_attention(self, rows: Array) -> Head:
        head, targets = Head(self.body.hidden_size, self._forms), torch.from_numpy(self._targets[rows])
        weights = [head.attention.weight, head.choices.weight]
        optimizer = torch.optim.Adam([*weights, head.choices.bias], _POOLING_RATE)
        with torch.no_grad():
            head.center.copy_(head.pool(self.encoded)[rows].mean(0))
        for _ in range(_POOLING_STEPS):
            optimizer.zero_grad()
            loss = choice_loss(head(head.pool(self.encoded)[rows]), targets, self._forms.head_sizes)
            penalty = (
                _POOLING_DECAY * weights[0][:, : self.body.hidden_size].square().sum() + weights[1].square().sum() / 20
            )
            (loss + penalty).backward()
            optimizer.step()
        return head


def _whitening(vectors: Array, classes: Array) -> Array:
    """Shrinks the directions in which rows of one class differ, which are those of wording."""
    groups = [vectors[classes == label] for label in np.unique(classes[classes != UNKNOWN])]
    spread = np.concatenate([vectors[:0], *(group - group.mean(0) for group in groups)]).astype(np.float64)
    variances, directions = np.linalg.eigh(spread.T @ spread)
    whitening: Array = directions / np.sqrt(variances / max(variances.mean(), 1e-9) + _SHRINKAGE)
    return whitening
