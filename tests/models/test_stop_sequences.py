from hypothesis import given
from hypothesis import strategies as st

from tuneloop.models.partial_answer import StopSequenceFilter


@given(st.lists(st.text("ab\n", max_size=4)), st.lists(st.text("ab\n", min_size=1, max_size=4), max_size=3))
def test_exactly_the_text_before_the_first_ending_gets_through(pieces, endings):
    text, gate = "".join(pieces), StopSequenceFilter(endings)
    passed = "".join(map(gate.feed, pieces))
    end = next((end for end in range(len(text) + 1) if text[:end].endswith(tuple(endings))), None)
    if end is None:
        held = gate.flush()
        assert (passed + held, gate.ended_by) == (text, None)
        assert not held or any(ending.startswith(held) for ending in endings)
    else:
        assert gate.ended_by == max(filter(text[:end].endswith, endings), key=len)
        assert passed + gate.flush() + gate.ended_by == text[:end]
