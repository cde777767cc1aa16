"""Linear heads over fixed features, their calibration, and the n-gram model that is made of one."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from tuneloop.engine.encoder.rows import EncoderRow
from tuneloop.engine.encoder.targets import UNKNOWN
from tuneloop.models.encoder.runtime import ngrams
from tuneloop.models.encoder.runtime.hashing import Array

_NEVER_SEEN = -10.0  # The score of a choice that no training row made.
_PRIOR_STRENGTH = 0.5  # How strongly few rows leave a weight near 1.
_MAX_NGRAMS, _MAX_WEIGHTS = 200_000, 8_000_000
_SVM_C = 0.7
_SCALE = 4  # From a margin to about the scale of a logit.


@dataclass(frozen=True)
class LinearHead:
    """A linear classifier over fixed features."""

    weights: Array  # A row for each feature, and a column for each choice of every head.
    bias: Array

    def scores(self, features: Any) -> Array:
        scores: Array = features @ self.weights + self.bias
        return scores


def columns(sizes: Sequence[int]) -> list[slice]:
    """Where each head's choices are among all of them."""
    ends = np.cumsum(sizes).tolist()
    return [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]


def fit(features: Any, targets: Array, sizes: Sequence[int], classifier: Callable[[], Any]) -> LinearHead:
    """`classifier` makes one of scikit-learn's linear classifiers."""
    weights, bias = np.zeros((features.shape[1], sum(sizes)), np.float32), np.full(sum(sizes), _NEVER_SEEN, np.float32)
    for head, own in zip(targets.T, columns(sizes), strict=True):
        known = np.flatnonzero(head != UNKNOWN)
        seen = own.start + np.unique(head[known])
        bias[seen] = 0
        if len(seen) > 1 and features.shape[1]:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                warnings.filterwarnings("ignore", "The number of unique classes")
                fitted = classifier().fit(features[known], head[known])
            scored = seen[-len(fitted.coef_) :]  # Of two choices, only the second has a score.
            weights[:, scored], bias[scored] = fitted.coef_.T, fitted.intercept_
    return LinearHead(weights, bias)


def calibrate(models: Sequence[Array], targets: Array, sizes: Sequence[int]) -> Array:
    """Temperature scaling on out-of-fold scores: a weight for each model and choice."""
    found = np.ones((len(models), sum(sizes)), np.float32)
    for head, own in zip(targets.T, columns(sizes), strict=True):
        known = head != UNKNOWN
        if known.any() and own.stop - own.start > 1:
            found[:, own] = _weights(np.stack([scores[known, own] for scores in models]), head[known])[:, None]
    return found


def evaluate(scores: Array, targets: Array, sizes: Sequence[int], counted: Sequence[int]) -> tuple[Array, Array]:
    """For each row: whether it is right in every counted head, and the negative log-probability of being so."""
    right, loss, places = np.ones(len(scores), bool), np.zeros(len(scores)), columns(sizes)
    for index in counted:
        known = np.flatnonzero(targets[:, index] != UNKNOWN)
        logprobs, head = log_softmax(scores[known, places[index]], axis=1), targets[known, index]
        right[known] &= logprobs.argmax(1) == head
        loss[known] -= logprobs[np.arange(len(known)), head]
    return right, loss


def _weights(scores: Array, targets: Array) -> Array:
    scores = scores.astype(np.float64)
    of_right = scores[:, np.arange(len(targets)), targets].sum(1)

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        logprobs = log_softmax(np.tensordot(weights, scores, 1), axis=1)
        loss = -logprobs[np.arange(len(targets)), targets].sum() + _PRIOR_STRENGTH * ((weights - 1) ** 2).sum() / 2
        return loss, (np.exp(logprobs) * scores).sum((1, 2)) - of_right + _PRIOR_STRENGTH * (weights - 1)

    weights: Array = minimize(loss_and_gradient, np.ones(len(scores)), jac=True, bounds=[(0.01, None)] * len(scores)).x
    return weights


class NgramModel:
    """A linear SVM on TF-IDF n-grams, which needs no pretrained encoder and suits any language."""

    def __init__(self, rows: Sequence[EncoderRow], targets: Array, sizes: Sequence[int]) -> None:
        self._targets, self._sizes = targets, sizes
        counted = [ngrams.count(row.turns) for row in rows]
        hashes, uses = np.unique(np.concatenate([hashes for hashes, _ in counted]), return_counts=True)
        # An n-gram of a single row teaches little, and could give that row's words away.
        size = min(_MAX_NGRAMS, _MAX_WEIGHTS // sum(sizes), int((uses > 1).sum()) or 1)
        kept = np.sort(np.argsort(-uses, kind="stable")[:size])
        self.vocabulary = ngrams.Vocabulary(hashes[kept], (1 + np.log(len(rows) / uses[kept])).astype(np.float32))
        indexes, weights = zip(*(self.vocabulary.weigh(*row) for row in counted), strict=True)
        starts = np.cumsum([0, *map(len, indexes)], dtype=np.int32)
        content = np.concatenate(weights), np.concatenate(indexes).astype(np.int32), starts
        self._features = sparse.csr_array(content, (len(rows), len(kept)))

    def fit(self, rows: Array) -> LinearHead:
        classifier = partial(LinearSVC, C=_SVM_C, tol=1e-2, dual=True, random_state=0)
        fitted = fit(self._features[rows], self._targets[rows], self._sizes, classifier)
        return LinearHead(_SCALE * fitted.weights, _SCALE * fitted.bias)

    def scores(self, train_rows: Array, validation_rows: Array) -> Array:
        return self.fit(train_rows).scores(self._features[validation_rows])
