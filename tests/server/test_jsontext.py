import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneloop import jsontext
from tuneloop.errors import Invalid, TooLarge


@pytest.mark.parametrize("innermost", ["[]", "{}", '[1, 2.5, "a", null, true]', '{"a": 1}'])
@pytest.mark.parametrize("around", ["[%s]", '{"a": %s}'])
def test_the_depth_limit_is_exact(innermost, around):
    text = innermost
    for _ in range(jsontext.MAX_DEPTH - 1):
        text = around % text
    assert jsontext.parse(text) == json.loads(text)
    with pytest.raises(Invalid, match="nested"):
        jsontext.parse(around % text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_values_are_bounded_but_brackets_and_commas_in_text_are_not(monkeypatch, encoding):
    monkeypatch.setattr(jsontext, "MAX_VALUES", 10)
    within = ["∀", json.dumps([{"a": "\\"}] * 20), "\\", {"a": [1, 2]}, 3, 4, 5]  # In UTF-16, ∀ holds a quote's byte.
    assert jsontext.parse(json.dumps(within, ensure_ascii=False).encode(encoding)) == within
    with pytest.raises(TooLarge, match="10 values"):
        jsontext.parse(json.dumps([*within, 6], ensure_ascii=False).encode(encoding))


@given(st.lists(st.sampled_from(["\\", "\0", "u0000", "\ud800", '"', "é"])).map("".join))
def test_dumping_replaces_what_storable_does(text):
    assert jsontext.dump_storable({text: [text]}) == jsontext.dump(jsontext.storable({text: [text]}))
