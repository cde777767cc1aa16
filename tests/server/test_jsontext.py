import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid, TooLarge


@pytest.mark.parametrize("innermost", ["[]", "{}", '[1, 2.5, "a", null, true]', '{"a": 1}'])
@pytest.mark.parametrize("around", ["[%s]", '{"a": %s}'])
def test_the_depth_limit_is_exact(innermost, around):
    text = innermost
    for _ in range(strict_json.MAX_DEPTH - 1):
        text = around % text
    assert strict_json.parse(text) == json.loads(text)
    with pytest.raises(Invalid, match="nested"):
        strict_json.parse(around % text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_values_are_bounded_but_brackets_and_commas_in_text_are_not(monkeypatch, encoding):
    monkeypatch.setattr(strict_json, "MAX_VALUES", 10)
    within = ["∀", json.dumps([{"a": "\\"}] * 20), "\\", {"a": [1, 2]}, 3, 4, 5]  # In UTF-16, ∀ holds a quote's byte.
    assert strict_json.parse(json.dumps(within, ensure_ascii=False).encode(encoding)) == within
    with pytest.raises(TooLarge, match="10 values"):
        strict_json.parse(json.dumps([*within, 6], ensure_ascii=False).encode(encoding))


@given(st.lists(st.sampled_from(["\\", "\0", "u0000", "\ud800", '"', "é"])).map("".join))
def test_dumping_replaces_what_storable_does(text):
    assert strict_json.dump_storable({text: [text]}) == strict_json.dump(strict_json.storable({text: [text]}))
