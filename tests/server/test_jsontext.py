import json

import pytest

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


def test_containers_are_bounded_but_brackets_in_text_are_not(monkeypatch):
    monkeypatch.setattr(jsontext, "MAX_CONTAINERS", 10)
    within = [json.dumps([{"a": "\\"}] * 20), "\\", *[[]] * 9]
    assert jsontext.parse(json.dumps(within)) == within
    with pytest.raises(TooLarge, match="lists and objects"):
        jsontext.parse(json.dumps([*within, {}]).encode())
