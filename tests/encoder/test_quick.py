import numpy as np

from tuneloop.engine.encoder.candidates import Folds


def test_a_halved_fold_learns_half_of_its_rows_and_every_name():
    for fold in range(5):
        (whole, scored), (half, same) = Folds(100, 104).split(fold), Folds(100, 104, halved=True).split(fold)
        assert np.array_equal(scored, same) and sorted([*whole, *scored]) == list(range(104))
        assert len(half) == 44 and {100, 101, 102, 103} < set(half) < set(whole)
