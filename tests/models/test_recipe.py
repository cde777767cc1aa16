import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneloop.models.interface import Recipe
from tuneloop.models.recipe import MAX_EPOCHS, MIN_EPOCHS, DatasetStats, RecipeOverrides, automatic_recipe
from tuneloop.prompts.conversation import Answer, tool_call
from tuneloop.prompts.tasks import Field, Task

TEXT = Task("text")


def recipe_for(rows, answers, seed, continues=False, **given):
    """Of prose where every answer differs, and otherwise of labels."""
    data = DatasetStats(TEXT if answers == rows else Task("label", answers), rows, answers, continues=continues)
    return automatic_recipe(data, RecipeOverrides(**given), seed)


@given(st.integers(0, 10**6), st.integers(0, 10**6))
def test_epochs_stay_within_their_limits(rows, answers):
    assert MIN_EPOCHS <= recipe_for(rows, answers, seed=0).epochs <= MAX_EPOCHS


def test_few_rows_and_rare_labels_get_more_epochs():
    def epochs(rows, answers):
        return recipe_for(rows, answers, seed=0).epochs

    assert epochs(16, 4) > epochs(1000, 77) > epochs(1000, 1000) > epochs(1000, 4) > epochs(50_000, 4)


@pytest.mark.parametrize(
    ("answer", "epochs"),
    [
        (Answer(tool_calls=[tool_call("weather", {"city": "Oslo"}, "call_0")]), 6),
        (Answer(' {"city": "Oslo"}\n'), 6),
        (Answer("[1, 2]"), 6),
        (Answer("12"), 3),
        (Answer("[Smiles] Of course."), 3),
        (Answer("[" * 100_000), 3),
    ],
    ids=["call", "object", "list", "number", "prose", "deep"],
)
def test_mostly_structured_answers_get_more_epochs_until_there_are_many(answer, epochs):
    some = [answer, answer, Answer("Which city?")]
    sizes = [DatasetStats(TEXT, rows, rows, some) for rows in (1000, 5000)]
    assert [automatic_recipe(data, RecipeOverrides(), seed=0).epochs for data in sizes] == [epochs, 3]


def test_the_task_says_what_is_a_label():
    def epochs(task, spellings=4):
        return automatic_recipe(DatasetStats(task, 1000, spellings), RecipeOverrides(), seed=0).epochs

    choice, span = Field(None, ("team",), "choice"), Field(None, ("city",), "span")
    assert epochs(Task("label", 4), spellings=90) == epochs(Task("fields", fields=(choice,))) == 2
    assert epochs(TEXT) == 3
    assert epochs(Task("fields", fields=(choice, span))) == 6


def test_only_a_short_first_training_on_exact_answers_gets_a_higher_rate():
    def rate(rows, answers, **given):
        return recipe_for(rows, answers, seed=0, **given).learning_rate

    assert 2e-3 == rate(16, 4) == rate(320, 77, epochs=1) > rate(300, 4) > rate(1000, 77) == 1e-3
    assert rate(16, 16) == rate(16, 4, continues=True) == 1e-3
    assert rate(16, 4, method="kto") == 2e-4


def test_what_is_set_is_kept():
    recipe = recipe_for(1000, 77, seed=5, epochs=1, learning_rate=1e-5, lora_rank=64, lora_alpha=2)
    assert recipe == Recipe(1, 1e-5, 64, 2, 5)
