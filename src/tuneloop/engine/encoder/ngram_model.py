"""A linear model of n-grams, which needs no pretrained encoder and suits any language."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from tuneloop.engine.encoder import linear
from tuneloop.engine.encoder.linear import Linear
from tuneloop.engine.encoder.rows import Row
from tuneloop.models.encoder.runtime import ngrams
from tuneloop.models.encoder.runtime.hashing import Array

_MOST_NGRAMS, _MOST_WEIGHTS = 200_000, 8_000_000
_STRENGTH = 0.7
_SCALE = 4  # From a margin to about the scale of a logit.


class NgramModel:
    def __init__(self, rows: Sequence[Row], targets: Array, sizes: Sequence[int]) -> None:
        self._targets, self._sizes = targets, sizes
        counted = [ngrams.count(row.turns) for row in rows]
        hashes, uses = np.unique(np.concatenate([hashes for hashes, _ in counted]), return_counts=True)
        # An n-gram of a single row teaches little, and could give that row's words away.
        most = min(_MOST_NGRAMS, _MOST_WEIGHTS // sum(sizes), int((uses > 1).sum()) or 1)
        kept = np.sort(np.argsort(-uses, kind="stable")[:most])
        self.vocabulary = ngrams.Vocabulary(hashes[kept], (1 + np.log(len(rows) / uses[kept])).astype(np.float32))
        places, weights = zip(*(self.vocabulary.weigh(*row) for row in counted), strict=True)
        starts = np.cumsum([0, *map(len, places)], dtype=np.int32)
        content = np.concatenate(weights), np.concatenate(places).astype(np.int32), starts
        self._features = sparse.csr_array(content, (len(rows), len(kept)))

    def fit(self, rows: Array) -> Linear:
        classifier = partial(LinearSVC, C=_STRENGTH, tol=1e-2, dual=True, random_state=0)
        fitted = linear.fit(self._features[rows], self._targets[rows], self._sizes, classifier)
        return Linear(_SCALE * fitted.weights, _SCALE * fitted.bias)

    def scores(self, learned: Array, asked: Array) -> Array:
        return self.fit(learned).scores(self._features[asked])
