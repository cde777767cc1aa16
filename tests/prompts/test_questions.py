import random

import pytest

from tests.support.tickets import asked, ticket, words
from tuneloop.prompts import near_duplicates, questions
from tuneloop.prompts.conversation import Prompt

PLAIN = ("Route the ticket.", "{question}")


@pytest.mark.parametrize(
    "layout",
    [
        ("Today is {day}. {asking} of {name}.", "{question}"),
        ("", "{asking}: {question}"),
        ("", "{asking}.\nCustomer: {name}\nTicket #{number}, opened {day}\nMessage: {question}"),
        ("", "[{day}] {name}: {question}"),
        ("", "The customer {name} wrote on {day} to say {question}"),
        ("", '{{"id": {number}, "from": "{name}", "at": "{day}", "text": "{question}"}}'),
        ("Use this: {context}", "{question}"),
        ("{asking}.", "Context:\n{context}\n\nQuestion: {question}\nAnswer:"),
        ("{asking}.", "{context}\n\n{question}?"),
        ("", "Last order: {context:.90}\nMessage: {question}"),
        ("{asking}.", "{question}\n\n## Sources\n{context}"),
        ("{asking}.", "<documents>{context}</documents>\n<message>{question}</message>"),
        ("{asking}.", "参考资料：{context}\n问题：{question}"),
        ("{asking}. Today is {day}.\nTicket: {question}\nPlan: {name}", "Go on."),
        ("{asking}.\nTicket: {question}", "Route the ticket of {name} now."),
    ],
)
def test_the_question_is_found_whatever_is_around_it(layout):
    prompts = {(n, seed): asked(layout, ticket(n), seed) for n in range(50) for seed in range(3)}
    finder = questions.learn(list(prompts.values()))
    assert all(finder.find(prompt) == ticket(n).split() for (n, _), prompt in prompts.items())


def test_a_frequent_question_is_not_taken_for_the_instruction():
    layout = ("", "Customer: {name}\nMessage: {question}")
    frequent = [asked(layout, "Where is my order?", seed) for seed in range(40)]
    finder = questions.learn([*frequent, *(asked(layout, ticket(n), 0) for n in range(60))])
    assert {" ".join(finder.find(prompt)) for prompt in frequent} == {"where is my order"}


def test_question_marks_show_at_which_end_of_unlabelled_context_all_questions_are():
    prompts = [asked(("", "{question}\n\n{context}"), ticket(n % 30) + "?" * (n < 20), n) for n in range(60)]
    assert questions.grouped(prompts) == [[n, n + 30] for n in range(30)]


def test_retrieved_examples_are_no_part_of_the_question():
    def with_example(n):
        example = [{"role": "user", "content": ticket(n + 100)}, {"role": "assistant", "content": "billing"}]
        return Prompt([*example, {"role": "user", "content": ticket(n % 30)}])

    assert questions.learn([*map(with_example, range(60))]).find(with_example(31)) == ticket(1).split()


@pytest.mark.parametrize("text", ["What is the square root of {number}?", "Remind me to call on {day}", "Go on."])
def test_nothing_is_linked_where_the_values_are_the_question(text):
    assert questions.learn([asked(("Answer.", text), "", seed) for seed in range(100)]) is None


def are_linked(one, other):
    finder = questions.learn([asked(PLAIN, ticket(n), 0) for n in range(30)])
    first, second = (near_duplicates.sketch(finder.find(asked(PLAIN, text, 0))) for text in (one, other))
    found = set(near_duplicates.bands(first)) & set(near_duplicates.bands(second))
    return bool(found) and near_duplicates.similarity(first, second) >= near_duplicates.MIN_SIMILARITY


LONG = words(random.Random(0), 80).split()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("I can't log in", "i cant LOG IN!!"),
        ("card not working", "Hello, card not working. Thanks!"),
        ("Why has my transfer not arrived yet?", "Why has my transfer not arived yet?"),
        ("Where is my order A-1042?", "Where is my order #77310"),
        (" ".join(LONG), " ".join([*LONG[:20], "two", "words", *LONG[22:60], *LONG[62:]])),
        ("我的银行卡已经两个星期了还没有寄到家里", "你好，我的银行卡已经两个星期了还没寄到家里。"),
        (
            "カードがまだ届いていないのですがどうすればいいですか",
            "すみません、カードがまだ届いてないのですがどうすればいいですか？",
        ),
        ("บัตรของฉันยังไม่มาถึงที่บ้านเลย", "บัตรของฉันยังไม่มาถึงที่บ้านเลยครับ"),
    ],
)
def test_near_duplicates_are_linked(one, other):
    assert are_linked(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("card not working", "pin not working"),
        ("easy case 1", "easy case 2"),
        ("easy case 1", "hard case 1"),
        ("What do you get if you multiply 17 by 3?", "What do you get if you multiply 17 by 4?"),
        ("我的卡丢了", "我的卡到了"),
    ],
)
def test_questions_that_only_look_alike_are_not(one, other):
    assert not are_linked(one, other)
