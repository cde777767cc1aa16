"""Every character of a turn reaches a piece, and no piece is longer than an encoder takes."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer

from tests.support.lessons import user
from tests.support.tiny_encoder import word_pieces
from tuneloop.models import files
from tuneloop.models.encoder import bases
from tuneloop.models.encoder.runtime import ngrams, reading
from tuneloop.models.encoder.runtime.chunks import Chunker
from tuneloop.prompts.spans import find

LONGEST_PIECE = 128
AWKWARD = {
    "empty": "",
    "blank": " \n\t ",
    "chinese": "我想去北京玩然后回上海" * 60,
    "thai": "ไปเชียงใหม่พรุ่งนี้" * 40,
    "emoji": "👩‍👩‍👧 ok 🇫🇷👍🏽" * 80,
    "marks": "cafe\u0301 मैं दिल्ली में हूँ z" + "\u0301" * 300 + " end",
    "one word": "abcde" * 1000,
    "digits": "1234567890" * 100,
    "marks only": "?!.," * 200,
    "lines": "a\n" * 300,
    "sentences": "My card was lost. Please help! " * 50,
    "special": "my [SEP] card [CLS] </s> <pad> [PAD]",
    "surrogates": "my \ud83d card \udc00 was lost",
    "ligatures": "ﷺ ﬁ ½ ㍿ İ" * 40,
}
_PARTS = st.sampled_from(["card ", "lost. ", "\n", " ", "x", "7", "é", "e\u0301", "北", "😀", "[SEP]", "\ud800", ","])
texts = st.lists(st.tuples(_PARTS | st.text(max_size=4), st.sampled_from([1, 1, 3, 140])), max_size=8).map(
    lambda parts: "".join(part * times for part, times in parts)
)


def tokenizer_of(base):
    return Tokenizer.from_file(str(files.text_folder(base) / "tokenizer.json"))


@pytest.fixture(
    scope="module",
    params=[None, *(pytest.param(base, marks=pytest.mark.real_model) for base in (bases.ENGLISH, bases.MULTILINGUAL))],
    ids=["tiny", "english", "multilingual"],
)
def tokenizer(request):
    return tokenizer_of(request.param) if request.param else word_pieces()


@pytest.fixture(scope="module")
def chunker(tokenizer):
    return Chunker(tokenizer, copies=True)


def check_pieces(chunker, tokenizer, text):
    (turn,) = reading.turns(user(text))
    chunks = chunker.cut([turn])
    assert chunks and all(len(chunk.ids) == len(chunk.shapes) <= LONGEST_PIECE for chunk in chunks)
    inner = [token for chunk in chunks for token in chunk.ids[1:-1]]
    assert inner == tokenizer.encode(turn.text, add_special_tokens=False).ids
    spans = [span for chunk in chunks for span in chunk.word_spans]
    assert spans == sorted(spans) and len(spans) == sum(len(chunk.word_tokens) for chunk in chunks)
    covered = {at for start, end in spans for at in range(start, end)}
    # A tokenizer drops blanks and what cannot be seen, and an uncased one drops accents.
    missed = {one for at, one in enumerate(turn.text) if at not in covered} - {"\ufffd"}
    assert not {one for one in missed if unicodedata.category(one)[0] not in "ZCM"}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_text_is_read_whole(chunker, tokenizer, name):
    check_pieces(chunker, tokenizer, AWKWARD[name])


@settings(max_examples=40)
@given(texts)
def test_any_text_is_read_whole(chunker, tokenizer, text):
    check_pieces(chunker, tokenizer, text)


def test_the_end_of_a_very_long_word_is_read(chunker):
    one, other = (chunker.cut(reading.turns(user("abcde" * 1000 + end)))[-1].ids.tolist() for end in ("card", "loan"))
    assert one != other


def test_the_name_of_a_special_token_is_text(chunker):
    (chunk,) = chunker.cut(reading.turns(user(AWKWARD["special"])))
    assert not {chunk.ids[0], chunk.ids[-1]} & set(chunk.ids[1:-1])


@pytest.mark.slow
@pytest.mark.real_model
def test_the_multilingual_encoder_can_copy_a_value_without_what_touches_it():
    chunker = Chunker(tokenizer_of(bases.MULTILINGUAL), copies=True)
    text = "我想在北京订一张去美国的票 한국에서 미국의 날씨 in 2018. Pay 5% (1) or $20 at l'hôtel d'Angers"
    starts, ends = zip(*chunker.cut(reading.turns(user(text)))[0].word_spans, strict=True)
    for value in ("北京", "美国", "한국", "미국", "2018", "5", "1", "20", "Angers"):
        ((start, end),) = find(value, text)
        assert start in starts and end in ends


def test_every_turn_has_pieces_that_say_where_they_stand(chunker):
    call = {"id": "a", "type": "function", "function": {"name": "find", "arguments": '{"city": "Rome"}'}}
    messages = [
        {"role": "system", "content": "Help."},
        *user("first"),
        {"role": "assistant", "content": "", "tool_calls": [call]},
        *user("second"),
        {"role": "tool", "content": "sunny"},
    ]
    turns = reading.turns(messages)
    assert turns[2].text.strip() == 'find {"city": "Rome"}'
    places = [(chunk.turn, *chunk.place[:3]) for chunk in chunker.cut(turns)]
    assert places == [(0, 0, 1, 0), (1, 0, 0, 0), (2, 0, 0, 1), (3, 1, 0, 0), (4, 1, 0, 0)]


@given(texts, st.sampled_from("qz北"))
def test_the_last_character_changes_the_ngrams(text, last):
    one, other = (ngrams.count(reading.turns(user(text + end))) for end in (last, "k"))
    assert one[0].tolist() != other[0].tolist()
