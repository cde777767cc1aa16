import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneloop.prompts import spans


@pytest.mark.parametrize(
    ("value", "text", "found"),
    [
        ("new york", "  To New\n  York, or NEW YORK?", ["New\n  York", "NEW YORK"]),
        ("art", "Start the party", []),
        ("C++", "I write C++.", ["C++"]),
        ("STRASSE", "Große Straße 5", ["Straße"]),
        ("s", "ß", []),
        ("café", "İyi bir cafe\u0301 var", ["cafe\u0301"]),
        ("cafe", "un café, un cafe\u0301", []),
        ("北京", "我想去北京玩", ["北京"]),
        ("iPhone", "新しいiPhoneを買う", ["iPhone"]),
        ("서울", "내일 서울에서 만나요", ["서울"]),
        ("เชียงใหม่", "ไปเชียงใหม่พรุ่งนี้", ["เชียงใหม่"]),
        ("ताब", "किताब", []),
        ("ली", "दिल्ली", []),
        ("दिल्ली", "मैं दिल्ली में हूँ", ["दिल्ली"]),
        ("5", "5.5 or 1,5 or 55 or 5.", ["5"]),
        (5, "5kg, 5.0, 55, 5.5, A5, 1.5.2, -5, 3-5, ５個", ["5", "5.0", "5", "５"]),
        (-5, "from 3-5 to -5", ["-5"]),
        (1200.5, "$1,200.50 or 1.200,50 € or 1200,5", ["1,200.50", "1.200,50", "1200,5"]),
        (2, "rooms 1,2,3", ["2"]),
        (1, "9" * 5000, []),
        (True, "true 1", []),
        (None, "None null", []),
        (" ", "a b", []),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_what_is_found(value, text, found):
    assert [text[start:end] for start, end in spans.find(value, text)] == found


@given(st.text(), st.text("abßİé\u0301서1. \n", min_size=1).filter(str.strip), st.text())
def test_words_are_found_at_their_own_offsets(before, words, after):
    words = f"q{words}q"
    text = f"{before.replace('q', '').replace('Q', '')} {words} {after}"
    start, end = spans.find(words, text)[0]
    assert text[start:end] == words
