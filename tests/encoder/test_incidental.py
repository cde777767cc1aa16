"""An encoder reads the slots that bear on the answer, and no others."""

import random

import pytest

from tests.encoder.test_shared_text import OTHER_RULES, RULES, learned, question, read, system
from tests.support.errands import TOPICS
from tests.support.lessons import user

TRAINED_ON = "Tuesday, December 29"
OTHER_DAYS = ["Wednesday, December 30", "the 1st of January, 2027", "2027-01-02T09:30:00Z", "Dec. 31", "30. Dezember"]


def asked(number):
    """A question that tells its answer."""
    return f"{question(number)} {TOPICS[number % 3]} {question(number + 10_000)}"


def name(number):
    return "".join(random.Random(f"name {number}").choices("bcdfghklmnprst", k=7)).title()


def planned(number, day=TRAINED_ON, rules=RULES):
    return [*system(f"Today is {day}. {rules}\nPlan: {name(number)}"), *user(asked(number))]


def test_a_system_prompt_with_a_date_and_a_name_is_not_read_even_once_it_is_edited():
    shared = learned(lambda _, number: planned(number))
    for day in OTHER_DAYS:
        assert read(shared, planned(500, day)) == read(shared, planned(500, day, OTHER_RULES)) == [asked(500)]


def test_calls_that_are_repeated_do_not_make_a_name_tell_the_answer():
    assert not learned(lambda _, number: planned(number % 60), rows=240).reads_system


@pytest.mark.parametrize(
    "layout",
    ["Today is {day}. " + RULES + "\n{text}", "Today is {day}, {text}", "[{day}] {text}", "{text}\n{day}"],
)
def test_a_date_in_a_user_messages_constant_text_is_not_read(layout):
    shared = learned(lambda _, number: user(layout.format(day=TRAINED_ON, text=asked(number))))
    text = f"{asked(500)} on May 5 or so"
    found = {tuple(read(shared, user(layout.format(day=day, text=text)))) for day in [TRAINED_ON, *OTHER_DAYS]}
    assert len(found) == 1 and text in found.pop()[0]


def test_a_date_in_unknown_words_is_not_read_either():
    shared = learned(lambda _, number: user(f"Today is {TRAINED_ON}. {RULES}\n{asked(number)}"))
    assert read(shared, user(f"Today is środa, 30 grudnia. {RULES}\nmy card")) == ["my card"]


@pytest.mark.parametrize("copied", [True, False])
def test_a_date_is_read_if_it_is_copied_or_tells_the_answer(copied):
    def day(number):
        return f"{2020 + (0 if copied else number % 3)}-05-{10 + number % 19}"

    shared = learned(lambda text, n: user(f"{RULES}\nBought on {day(n)}.\n{text}"), lambda n: [day(n)] * copied)
    assert "2021-05-11" in read(shared, user(f"{RULES}\nBought on 2021-05-11.\nabc"))[0]


def test_only_the_telling_slot_of_a_system_prompt_is_read():
    def job(number, day=TRAINED_ON):
        merchant = f"{name(number + 10_000)} {('Pizza', 'Motors', 'Books')[number % 3]}"
        return [*system(f"Today is {day}. {RULES}\nCustomer: {name(number)}\nMerchant: {merchant}"), *user("Sort it")]

    shared = learned(lambda _, number: job(number))
    for day in OTHER_DAYS:
        assert read(shared, job(501, day)) == [f"{name(10_501)} Pizza"]


def test_retrieved_context_and_values_to_copy_are_read_in_a_system_prompt():
    def passage(number):
        return " ".join(question(1000 * part + number) for part in range(1, 6))

    shared = learned(lambda _, number: [*system(f"{RULES}\nContext: {passage(number)}"), *user(asked(number))])
    assert read(shared, [*system(f"{RULES}\nContext: {passage(500)}"), *user("abc")]) == [passage(500), "abc"]
    assert name(500) in read(learned(lambda _, number: planned(number), lambda n: [name(n)]), planned(500))[0]
