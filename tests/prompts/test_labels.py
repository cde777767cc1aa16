import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.prompts.jobs import answered, asked, called, word
from tuneloop.prompts import labels
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.inference import infer
from tuneloop.prompts.tasks import Task

INTENTS = [f"{word(-n)}_{n}" for n in range(1000, 1077)]
REFUSALS = [f"I am sorry, but I cannot tell what is meant by {word(n)} here." for n in range(100)]
TEXT = Task("text")


@pytest.mark.parametrize(
    "spellings",
    [
        [
            "card_arrival",
            "Card  Arrival.",
            ' "card arrival". ',
            "**card_arrival**",
            "`CARD_ARRIVAL`",
            "“card arrival.”",
        ],
        ["N/A", "n/a.", "*N/A*"],
        ["退款", "「退款」", "退款。"],
        ["café", "CAFE\u0301"],
        ["İyi", "iyi"],
    ],
)
def test_spellings_of_one_label(spellings):
    assert len(set(map(labels.key, spellings))) == 1


def test_labels_that_look_alike_stay_apart():
    apart = [
        "C",
        "C++",
        "C#",
        "1.0",
        "10",
        "1",
        "-1",
        ".1",
        "N/A",
        "NA",
        "A",
        "A*",
        "A+",
        "*",
        "**",
        "***",
        "5'",
        '5"',
        "_",
    ]
    assert len(set(map(labels.key, apart))) == len(apart)


@given(st.text("aß1 _.*\"'“”é\n"))
def test_a_key_is_its_own_key(text):
    assert labels.key(labels.key(text)) == labels.key(text)


def test_the_commonest_spelling_of_each_label_but_no_refusal():
    texts = ["Yes.", "yes", "yes ", "No", "No", "not sure", REFUSALS[0]]
    assert labels.without_strays(texts) == {"yes": "yes", "no": "No", "not sure": "not sure"}


@pytest.mark.parametrize("rows", [200, 300, 1000])
def test_many_labels_are_known_from_few_rows_in_spite_of_spellings_and_strays(rows):
    for seed in range(10):
        draw = random.Random(seed)
        drawn = draw.choices(INTENTS, range(20, 97), k=rows)
        spelt = [draw.choice([one, one.upper(), one.replace("_", " ") + "."]) for one in drawn]
        assert infer(answered(spelt + REFUSALS[: rows // 100])) == Task("label", len(set(drawn)))


@pytest.mark.parametrize(
    "members",
    [
        ["yes", "no"],
        [1, 2, 3, 4, 5],
        ["正面", "负面", "中性"],
        [f"Thank you for writing. Our {word(n)} team will answer within {n} days." for n in range(15)],
        ["OK"],
        ['["a"]', '["a", "b"]'],
    ],
    ids=["two", "scale", "chinese", "canned", "constant", "lists"],
)
def test_small_sets(members):
    assert infer(answered(members * 30)) == Task("label", len(members))
    assert infer(answered(members * 200 + REFUSALS[:2])).kind == "label"


def test_a_few_tool_calls_and_empty_answers_do_not_open_the_set():
    calls = [called(word(n), "escalate", {}) for n in range(30)]
    labelled = answered(["yes", "no", ""] * 50)
    assert infer(labelled + calls[:2]) == Task("label", 2)
    assert infer(labelled + calls) == TEXT


def test_options_that_the_instruction_lists_need_not_recur():
    answers = INTENTS[:2] * 35 + INTENTS[2:32]
    assert infer(answered(answers)) == TEXT
    assert infer(answered(answers, "One of: " + ", ".join(INTENTS))) == Task("label", 32)


def test_passages_of_a_shared_document_are_no_labels():
    passages = [word(-n) for n in range(1000, 1100)]
    assert infer(answered(passages + passages[:10], " ".join(passages))) == TEXT


@pytest.mark.parametrize("rows", [100, 300, 3000])
def test_a_set_that_keeps_growing_is_open(rows):
    ranks = range(1, 20_000)
    assert infer(answered(map(word, random.Random(0).choices(ranks, [rank**-1.3 for rank in ranks], k=rows)))) == TEXT


def test_one_usual_answer_does_not_close_the_rest():
    assert infer(answered(["None"] * 480 + [word(-n) for n in range(1000, 1020)])) == TEXT


def test_answers_that_recur_with_their_questions_are_open():
    assert infer(answered(INTENTS) * 5) == TEXT


@pytest.mark.parametrize("answer", ["{}", "${}.00", "The answer is {}."])
@pytest.mark.parametrize("work", [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: 20 + a - b])
def test_results_of_arithmetic_are_open(answer, work):
    sums = [(asked(f"Work out {a} and {b}"), Answer(answer.format(work(a, b)))) for a in range(20) for b in range(20)]
    assert infer(sums) == TEXT


def test_codes_are_labels_though_the_questions_have_figures():
    draw = random.Random(0)
    rows = [(asked(f"{word(n % 40)} ${draw.randrange(900)}"), Answer(str(5400 + n % 40))) for n in range(400)]
    assert infer(rows) == Task("label", 40)


def test_dates_are_open():
    assert infer(answered([f"2031-03-{day:02}" for day in range(1, 8)] * 40)) == TEXT


def test_extracted_values_are_open_unless_they_are_a_handful():
    def among(cities):
        return [(asked(f"Trip {n} to {word(n % cities)}"), Answer(word(n % cities))) for n in range(300)]

    assert infer(among(50)) == TEXT
    assert infer(among(4)) == Task("label", 4)


@pytest.mark.parametrize("texts", [[], [""] * 9, ["yes"], ["yes", "no", "maybe"]])
def test_too_little_is_text(texts):
    assert infer(answered(texts)) == TEXT


@given(st.lists(st.integers(0, 30), max_size=60), st.randoms(use_true_random=False))
def test_neither_order_nor_spelling_changes_the_task(numbers, draw):
    rows = answered(INTENTS[number] for number in numbers)
    respelt = [(prompt, Answer(draw.choice(['"{}"', "{}.", " {}"]).format(one.text.title()))) for prompt, one in rows]
    draw.shuffle(respelt)
    assert infer(respelt) == infer(rows)
