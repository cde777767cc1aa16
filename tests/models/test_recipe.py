from hypothesis import given
from hypothesis import strategies as st

from tuneloop.models.interface import Recipe
from tuneloop.models.recipe import MAX_EPOCHS, MIN_EPOCHS, automatic_recipe


@given(st.integers(0, 10**6), st.integers(0, 10**6))
def test_epochs_stay_within_their_limits(rows, answers):
    assert MIN_EPOCHS <= automatic_recipe(rows, answers, seed=0).epochs <= MAX_EPOCHS


def test_few_rows_and_rare_labels_get_more_epochs():
    def epochs(rows, answers):
        return automatic_recipe(rows, answers, seed=0).epochs

    assert epochs(16, 4) > epochs(1000, 77) > epochs(1000, 1000) > epochs(1000, 4) > epochs(50_000, 4)


def test_what_is_set_is_kept():
    recipe = automatic_recipe(1000, 77, seed=5, epochs=1, learning_rate=1e-5, lora_rank=64, lora_alpha=2)
    assert recipe == Recipe(1, 1e-5, 64, 2, 5)
