import json
import string

from hypothesis import given, settings
from hypothesis import strategies as st

from tuneloop.base import strict_json
from tuneloop.base.settings import RedactionSettings
from tuneloop.prompts.conversation import Answer, Prompt, tool_call
from tuneloop.prompts.templates import MARK
from tuneloop.redaction.redactor import Redactor
from tuneloop.redaction.surrogates import fill_answer, fill_prompt

REDACTOR = Redactor(RedactionSettings())


def with_check_digit(body):
    total = sum(sum(divmod(int(digit) * (2 - place % 2), 10)) for place, digit in enumerate(reversed(body)))
    return f"{body}{-total % 10}"


values = st.one_of(
    st.builds("{}@example.org".format, st.text("abcxyzéж019", min_size=1, max_size=12)),
    st.builds("+44 20 {} {}".format, st.integers(1000, 9999), st.integers(1000, 9999)),
    st.builds("({}) 555-{}".format, st.integers(200, 999), st.integers(1000, 9999)),
    st.integers(4 * 10**14, 5 * 10**14 - 1).map(str).map(with_check_digit),
    st.integers(0, 10**18 - 1).map(lambda account: f"DE{98 - (account * 10**6 + 131400) % 97:02}{account:018}"),
    st.builds("{}-{}-{}".format, st.integers(100, 665), st.integers(10, 99), st.integers(1000, 9999)),
    st.builds("{}.{}.7.{}".format, st.integers(1, 126), st.integers(0, 255), st.integers(0, 255)),
    st.builds("ghp_{}".format, st.text(string.ascii_letters + string.digits, min_size=36, max_size=36)),
)
any_text = st.text(st.characters(exclude_categories=()), max_size=12)
FRAGMENTS = [
    *'"\\{}[]:,=@.-+ \n\0é０',
    "\ud800",
    "call ",
    "order ",
    "password",
    " is ",
    "555 0132",
    "[redacted:ip]",
    "1",
]
tangles = st.lists(st.sampled_from(FRAGMENTS) | values, max_size=12).map("".join)
documents = st.recursive(
    tangles | st.none() | st.integers() | st.just(4111111111111111),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(tangles | st.sampled_from(["phone", "password", "name", "value"]), inner, max_size=3)
        | inner.map(json.dumps)
    ),
    max_leaves=5,
)


def prompt_of(text, document):
    call = tool_call("f", json.dumps(document), "c1")
    return Prompt([{"role": "assistant", "content": text, "tool_calls": [call]}], [{"default": document}])


@given(any_text, values, any_text)
def test_a_planted_value_never_survives(before, value, after):
    text = f"{before}; {value}\n{after}"
    escaped = '"{}"'.format("".join(f"\\u{ord(character):04x}" for character in value))
    assert value not in repr(REDACTOR.prompt(prompt_of(text, {text: [text]}), "s").value)
    assert MARK.fullmatch(json.loads(REDACTOR.answer(Answer(escaped), "s").value.text))


@settings(max_examples=150)
@given(tangles, documents)
def test_a_result_is_storable_stable_and_has_an_entry_for_each_mark(text, document):
    first = REDACTOR.prompt(prompt_of(text, document), "s")
    assert strict_json.storable(first.value.to_json()) == first.value.to_json()
    assert len(first.marks) == len(MARK.findall(repr(first.value)))

    again = REDACTOR.prompt(first.value, "other")
    assert (again.value, again.counts, len(again.marks)) == (first.value, {}, len(first.marks))

    filled = fill_prompt(first.value, first.marks[:2], "s")
    assert not MARK.search(repr(filled))
    for prompt in (first.value, filled):
        json.loads(prompt.messages[0]["tool_calls"][0]["function"]["arguments"])


@given(st.lists(values, min_size=1, max_size=4), st.randoms(use_true_random=True))
def test_equal_values_get_equal_stand_ins(planted, random):
    chosen = random.choices(range(len(planted)), k=3)
    prompt = REDACTOR.prompt(Prompt([{"role": "user", "content": value} for value in planted]), "s")
    answer = REDACTOR.answer(Answer(json.dumps([planted[index] for index in chosen])), "s")
    stand_ins = [message["content"] for message in fill_prompt(prompt.value, prompt.marks, "s").messages]
    assert json.loads(fill_answer(answer.value, answer.marks, "s").text) == [stand_ins[index] for index in chosen]
