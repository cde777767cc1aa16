"""A linear model of n-grams, which needs no pretrained encoder and suits any language."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from tuneloop.engine.encoder import linear
from tuneloop.engine.encoder.linear import LinearHead
from tuneloop.engine.encoder.rows import EncoderRow
from tuneloop.models.encoder.runtime import ngrams
from tuneloop.models.encoder.runtime.hashing import Array

_MAX_NGRAMS, _MAX_WEIGHTS = 200_000, 8_000_000
_SVM_C = 0.7
_SCALE = 4  # From a margin to about the scale of a logit.


class NgramModel:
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
        fitted = linear.fit(self._features[rows], self._targets[rows], self._sizes, classifier)
        return LinearHead(_SCALE * fitted.weights, _SCALE * fitted.bias)

    def scores(self, train_rows: Array, validation_rows: Array) -> Array:
        return self.fit(train_rows).scores(self._features[validation_rows])
