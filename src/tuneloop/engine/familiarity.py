"""Fits a version's measure of familiarity, and sets its limit on rows that were left out of the fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tuneloop.models.encoder.runtime.familiarity import Familiarity, Spread, ngrams_of
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.encoder.runtime.reading import Turn

MAX_PROBES = 1000  # The first rows, on which the limit is set.

_UNFAMILIAR_SHARE = 0.01  # Of real questions.
_MARGIN_FOR_FEW = 0.5  # In standard deviations, where even the lowest score would be missed too often.
_MIN_ROWS = 20
_MIN_USES = 2  # An n-gram of a single row could give that row's words away.
_MAX_KNOWN, _MAX_COUNTED = 250_000, 4_000_000
_NEAR_COPY = 0.8  # The cosine of two rows' sets of n-grams.
_PROBES_AT_ONCE = 100
_FOLDS = 10
_SHRINKAGE = 1.0
_VECTOR_WEIGHT = 3  # Against the n-grams, which tell less where questions are full of names.


@dataclass(frozen=True)
class RowVectors:
    """An encoder's vectors for the first of its training rows."""

    final: Array
    # A tuned encoder draws the rows that it learns together, so its limit is set from before it had learned them all.
    in_trial: Array | None = None
    unlearned: int = 0  # How many of the first rows it had not learned then.


def fit(
    rows: Sequence[Sequence[Turn]], vectors: RowVectors | None = None, earlier: Familiarity | None = None
) -> Familiarity | None:
    """`rows` are in a random order. `earlier` is that of a version that is continued. None if rows are too few."""
    hashes, matrix = _ngram_matrix(rows)
    if matrix.shape[0] < _MIN_ROWS:
        return earlier
    # A row that is repeated counts once.
    distinct = sorted(
        {own.tobytes(): row for row, own in enumerate(np.split(matrix.indices, matrix.indptr[1:-1]))}.values()
    )
    counted = matrix[distinct]
    uses = counted.sum(0)
    if earlier:
        uses[np.isin(hashes, earlier.known)] += len(rows) + _MIN_USES
    kept = np.argsort(-uses, kind="stable")[: min(_MAX_KNOWN, int((uses >= _MIN_USES).sum()))]
    known = np.sort(hashes[kept])
    if earlier:
        known = np.union1d(known, np.setdiff1d(earlier.known, known)[: _MAX_KNOWN - len(known)])
    is_kept = np.isin(np.arange(len(hashes)), kept)
    probes = matrix[:MAX_PROBES]
    shares = _known_shares(probes, counted, uses * is_kept)
    if vectors is None or len(vectors.final) < _MIN_ROWS:
        return Familiarity(known, min(_limit(shares), earlier.limit if earlier else 1))
    closeness = _left_out_closeness(vectors, matrix)
    shares, closeness = shares[: len(closeness)], closeness[: len(shares)]
    weight = _VECTOR_WEIGHT * float(max(shares.std(), 0.01) / max(closeness.std(), 0.01 * abs(closeness.mean()), 1e-6))
    return Familiarity(known, _limit(shares + weight * closeness), _spread(vectors.final), weight)


def _limit(scores: Array) -> float:
    """A new score is below the k-th lowest of n with a chance of k in n + 1."""
    margin = _MARGIN_FOR_FEW * scores.std() if (len(scores) + 1) * _UNFAMILIAR_SHARE < 1 else 0
    return float(np.quantile(scores, _UNFAMILIAR_SHARE, method="weibull") - margin) - 1e-6


def _ngram_matrix(rows: Sequence[Sequence[Turn]]) -> tuple[Array, sparse.csr_array]:
    """Every n-gram's hash, and which of them each of the first rows has."""
    found, starts = [], [0]
    for turns in rows:
        found.append(ngrams_of(turns))
        starts.append(starts[-1] + len(found[-1]))
        if starts[-1] > _MAX_COUNTED:
            break
    hashes, index = np.unique(np.concatenate(found), return_inverse=True)
    return hashes, sparse.csr_array((np.ones(len(index), np.float32), index, starts), (len(found), len(hashes)))


def _near_copies(probes: sparse.csr_array, rows: sparse.csr_array) -> sparse.csr_array:
    """For each probe, the rows that are much the same, itself included."""
    found, by_ngram, sizes = [], rows.T.tocsr(), rows.sum(1)
    for start in range(0, probes.shape[0], _PROBES_AT_ONCE):
        some = probes[start : start + _PROBES_AT_ONCE]
        is_near = (some @ by_ngram).toarray() >= _NEAR_COPY * np.sqrt(np.outer(some.sum(1), sizes))
        found.append(sparse.csr_array(is_near, dtype=np.float32))
    return sparse.vstack(found, format="csr")


def _known_shares(probes: sparse.csr_array, rows: sparse.csr_array, uses: Array) -> Array:
    """The share of each probe's n-grams that would be known without it and its near-copies."""
    own = (_near_copies(probes, rows) @ rows).multiply(probes).tocsr()
    own.data = (uses[own.indices] - own.data >= _MIN_USES).astype(np.float32)
    shares: Array = own.sum(1).astype(np.float64) / probes.sum(1)
    return shares


def _left_out_closeness(vectors: RowVectors, matrix: sparse.csr_array) -> Array:
    """That of the first rows, each to a Gaussian that was fitted without it and its near-copies."""
    every = (vectors.final if vectors.in_trial is None else vectors.in_trial)[: matrix.shape[0]]
    count = min(vectors.unlearned or MAX_PROBES, len(every))
    near, found = _near_copies(matrix[:count], matrix[: len(every)]), []
    for fold in np.array_split(np.arange(count), min(_FOLDS, count)):
        others = every[near[fold].sum(0) == 0]
        found.append(_spread(others if len(others) > 1 else np.delete(every, fold, 0)).closeness(every[fold]))
    return np.concatenate(found)


def _spread(vectors: Array) -> Spread:
    variances, directions = np.linalg.eigh(np.cov(vectors.T))
    whitening = directions / np.sqrt(variances + _SHRINKAGE * max(variances.mean(), 1e-6))
    return Spread(vectors.mean(0), whitening.astype(np.float32))
