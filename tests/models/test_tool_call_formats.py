import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneloop.models.tool_call_formats import COMPACT, TAGGED

forms = st.sampled_from([COMPACT, TAGGED])
scraps = st.sampled_from(["<call>", "<tool_call>", "</tool_call>", '{"name": "f", "arguments": ', *'{}[]"\\:, \nf1é'])
noise = st.lists(scraps, max_size=20).map("".join)
values = st.recursive(
    st.integers() | noise, lambda inner: st.lists(inner) | st.dictionaries(noise, inner), max_leaves=4
)
calls = st.tuples(st.from_regex(r"[\w.-]{1,9}", fullmatch=True), st.dictionaries(noise, values, max_size=3))


@given(forms, st.sampled_from(["", "Let me see.", "1 < 2\n"]), st.lists(calls, max_size=3))
def test_written_calls_are_read_back(form, text, calls):
    answer = form.split("\n".join(filter(None, [text, *(form.write(*call) for call in calls)])))
    functions = [call["function"] for call in answer.tool_calls]
    assert (answer.text, [(each["name"], json.loads(each["arguments"])) for each in functions]) == (text, calls)


@given(forms, noise)
def test_any_output_gives_only_valid_calls_and_no_marker(form, output):
    answer = form.split(output)
    assert form.marker not in answer.text
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in answer.tool_calls)


@pytest.mark.parametrize("piece", ['<call>f {"a":', '<call>f {"', "<call>", "<call>f {]}", '<call>f {"a":NaN}'])
def test_a_model_that_repeats_a_broken_call_gives_none(piece):
    assert COMPACT.read(piece * 20_000) == []
