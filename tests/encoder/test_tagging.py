"""The tagger, held against a search of every tagging."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from tuneloop.models.encoder.runtime.forms import Slot
from tuneloop.models.encoder.runtime.tagging import Span, Word, best_spans

TAGS = 7  # Tags 3 and 4 are another tool's.


@st.composite
def cases(draw, kinds, required):
    turns = sorted(draw(st.lists(st.integers(0, 1), min_size=1, max_size=4)))
    scores = np.random.default_rng(draw(st.integers(0, 10**6))).normal(0, 3, (len(turns), TAGS))
    slots = [Slot([str(tag)], draw(kinds), None, tag=tag, required=draw(required)) for tag in (1, 5)]
    return scores, [Word(turn, index, index + 1) for index, turn in enumerate(turns)], slots


def every_tagging(scores, words):
    """The log-probability of each valid tagging, by its spans."""
    found = {}
    for tags in product([0, 1, 2, 5, 6], repeat=len(words)):
        spans = []
        for index, tag in enumerate(tags):
            if tag in (1, 5):
                spans.append(Span(tag // 5, index, index))
            elif tag and index and tags[index - 1] in (tag - 1, tag) and words[index - 1].turn == words[index].turn:
                spans[-1] = Span(tag // 5, spans[-1].first, index)
            elif tag:
                break
        else:
            found[tuple(spans)] = scores[np.arange(len(tags)), tags].sum()
    total = logsumexp(list(found.values()))
    return {spans: score - total for spans, score in found.items()}


@given(cases(st.just("spans"), st.just(False)))
def test_the_likeliest_tagging_is_found(case):
    every = every_tagging(*case[:2])
    assert tuple(best_spans(*case)[0]) == max(every, key=every.get)


@given(cases(st.sampled_from(["span", "spans"]), st.booleans()))
def test_a_tagging_keeps_to_its_slots_and_has_its_true_probability(case):
    _, words, slots = case
    spans, logprob = best_spans(*case)
    assert logprob == pytest.approx(every_tagging(*case[:2])[tuple(spans)], abs=1e-9)
    has_room = sum(span.last + 1 - span.first for span in spans) < len(words)
    for index, slot in enumerate(slots):
        count = sum(span.slot == index for span in spans)
        assert count <= 1 or slot.kind == "spans"
        assert count or not (slot.required and has_room)


def test_no_words_have_no_spans():
    assert best_spans(np.zeros((0, TAGS)), [], [Slot(["a"], "span", None, tag=1, required=True)]) == ([], 0)
