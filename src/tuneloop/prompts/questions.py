"""Finds the question in a prompt: what is left without the job's common text and its incidental values.

These rules are pure. Unlike a template, what they learn of a job is only checksums, and covers all variants at once.
"""

import re
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from tuneloop.prompts import dates
from tuneloop.prompts.conversation import Prompt
from tuneloop.prompts.templates import MARK, UNSPACED

# The messages that hold a job's questions.
Source = Literal["last_user", "user", "all"]
End = Literal["last", "first"]

# A sentence is common text if so many different prompts have it. Part of one must be in a share of them too.
COMMON = 20
_FEWEST_COMMON = 5
_PHRASE_SHARE = 0.25
# Questions are told apart well enough if a share of the prompts have one that is not frequent.
_FREQUENT_SHARE, _INFREQUENT_PROMPTS = 0.1, 0.4
_ASKING_SHARE = 0.15  # If so many prompts have a question mark at one end, the others have their question there too.
_LEARNED_FROM = 400
_MAX_NAME_WORDS = 4
_MAX_CHARS_AT_EACH_END = 20_000

_LINE_END = re.compile(r"\n|\\n")
_PIECE_END = re.compile(
    r"""(</?[\w-]+(?: [^<>]{0,200})?>|["*]{0,2}(?::(?!\d)|：)|[.!?;](?=\s|$)|[。！？؟|]|",|\s[-–—]\s)"""
)
_HEADING = re.compile(r"\s*(?:#+ |={2,}|-{3,})")
_IDENTIFIER = re.compile(r"#\d+|(?<![\w-])(?=[A-Za-z_-]*\d)(?:[A-Z]+-\d+|\d{5,}|[A-Za-z\d_-]{8,})(?![\w-])", re.ASCII)
_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])+")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_COURTESY = re.compile(
    r"\b(?:(?:hi|hello|hey)(?: there| team| all)?|good (?:morning|afternoon|evening)|dear (?:team|support)|please"
    r"|(?:thanks|thank you)(?: in advance| a lot| very much)?|hallo|guten tag|danke|bitte|bonjour|merci|hola|gracias"
    r"|por favor|olá|ciao|grazie|здравствуйте|привет|спасибо)\b|你好|您好|请问|谢谢|こんにちは|すみません|안녕하세요",
    re.IGNORECASE,
)
_QUESTION_LABEL = re.compile(r"\b(?:question|query|frage|pregunta|pergunta|domanda|vraag|вопрос)$|问题$|質問$|질문$")
_MESSAGE_LABEL = re.compile(r"\b(?:message|ticket|request|input|says|wrote|asks|nachricht|mensaje)$|消息$|メッセージ$")
_CONTEXT_LABEL = re.compile(
    r"\b(?:[ck]ontext|contest[oi]|document|dokument|docs?\b|passage|source|excerpt|snippet|article|knowledge|retrieved"
    r"|result|reference|example|history|background|контекст)|上下文|资料|資料|参考|文档"
)


class _Piece(NamedTuple):
    """A sentence, a label or a value."""

    words: tuple[str, ...]  # As written, without dates, IDs, redaction marks and greetings.
    folded: tuple[str, ...]
    checksum: int
    is_label: bool  # It introduces what follows, as "Context:" or a tag does.
    asks: bool


_Line = tuple[_Piece, ...]


class _Passage(NamedTuple):
    """The words of a line that are not common text."""

    words: list[str]
    asks: bool


@dataclass(frozen=True)
class QuestionFinder:
    """Where a job's questions are, and the checksums of its common sentences and three-word phrases."""

    source: Source
    sentences: frozenset[int]
    phrases: frozenset[int]
    end: End | None = None  # Of text that no label divides.

    def find(self, prompt: Prompt) -> list[str]:
        """The question's words in lower case. Where little but a number is left, those of the whole messages."""
        lines = _lines(prompt, self.source)
        if found := self._worded(lines):
            return found
        pieces = [piece for line in lines for piece in line]
        rare = [piece for piece in pieces if piece.checksum not in self.sentences]
        if not rare or not all(word.isalpha() for piece in rare for word in piece.words):
            rare = pieces
        return [word for piece in rare for word in piece.folded]

    def _worded(self, lines: Sequence[_Line]) -> list[str]:
        """A short question at either end of much other text, or else the longest section that could be the question."""
        sections = self._sections(lines)
        if self.end and sections:
            return (sections[-1][-1] if self.end == "last" else sections[0][0]).words
        for passage in _short_ends(sections).values():
            if passage.asks:
                return passage.words
        return max(([word for one in section for word in one.words] for section in sections), key=len, default=[])

    def _sections(self, lines: Sequence[_Line]) -> list[list[_Passage]]:
        """The text under each label, as far as the labels allow that it is the question."""
        found: list[tuple[str, list[_Passage]]] = [("", [])]
        for line in lines:
            for is_label, pieces in groupby(line, self._starts_section):
                if is_label:
                    found.append((_joined([*pieces][-1].folded), []))
                elif worded := [_Passage(rest, piece.asks) for piece in pieces if (rest := self._rest(piece))]:
                    found[-1][1].append(_Passage([word for one in worded for word in one.words], worded[-1].asks))
        found = [(label, section) for label, section in found if section]
        if asked := [section for label, section in found if _QUESTION_LABEL.search(label)]:
            return asked[-1:]
        own = [(label, section) for label, section in found if not _CONTEXT_LABEL.search(label)]
        if found and not own:
            return [found[-1][1][-1:]]  # No label marks where the context ends.
        return [section for label, section in own if _MESSAGE_LABEL.search(label)] or [section for _, section in own]

    def _starts_section(self, piece: _Piece) -> bool:
        if not piece.is_label:
            return False
        is_short = len(piece.words) <= _MAX_NAME_WORDS
        return piece.checksum in self.sentences or (is_short and bool(_QUESTION_LABEL.search(_joined(piece.folded))))

    def _rest(self, piece: _Piece) -> list[str]:
        """Its words that are not common text, unless they are only a name or a value."""
        if piece.checksum in self.sentences:
            return []
        starts = [at for at, phrase in enumerate(_phrases(piece)) if phrase in self.phrases] if self.phrases else []
        common = {at + offset for at in starts for offset in (-1, 0, 1)}
        kept: list[int] = []
        for at, word in enumerate(piece.words):
            if at and at - 1 in common and word.istitle():  # A name within a common sentence.
                common.add(at)
            if at not in common:
                kept.append(at)
        return [piece.folded[at] for at in kept] if _is_worded([piece.words[at] for at in kept]) else []


def learn(prompts: Sequence[Prompt]) -> QuestionFinder | None:
    """None where a few questions make up most of the job, so that it must be the rest of a prompt that matters."""
    turns = Counter(sum(message["role"] == "user" for message in prompt.messages) for prompt in prompts)
    # Chats differ in length. Turns that are as many in every prompt are examples.
    has_examples = any(count > 1 and seen >= 0.9 * len(prompts) for count, seen in turns.items())
    sources: list[Source] = ["last_user", "user", "all"] if has_examples else ["user", "all"]
    finders = []
    for source in sources:
        texts = [_lines(prompt, source) for prompt in prompts]
        finder = _with_common_text(source, texts)
        ends = Counter(end for lines in texts for end, one in _short_ends(finder._sections(lines)).items() if one.asks)
        often = (end for end, count in ends.most_common() if count >= _ASKING_SHARE * len(prompts))
        finders.append(finder := replace(finder, end=next(often, None)))
        if _are_varied([finder._worded(lines) for lines in texts]):
            return finder
    return next((finder for finder in finders if _are_varied([finder.find(prompt) for prompt in prompts])), None)


def grouped(prompts: Sequence[Prompt]) -> list[list[int]]:
    """The places of each question's askings, in order. `prompts` must be in a random order."""
    finder, found = learn(prompts[:_LEARNED_FROM]), defaultdict(list)
    for place, prompt in enumerate(prompts):
        found[(finder and "".join(finder.find(prompt))) or place].append(place)
    return list(found.values())


def _with_common_text(source: Source, texts: Sequence[Sequence[_Line]]) -> QuestionFinder:
    # Askings that differ only in names and values count once, or else a frequent question would be common text.
    alike: dict[tuple[int, ...], set[_Piece]] = {}
    for lines in texts:
        pieces = [piece for line in lines for piece in line]
        worded = tuple(piece.checksum for piece in pieces if _is_worded(piece.words))
        alike.setdefault(worded, set()).update(pieces)
    sentences = Counter(checksum for pieces in alike.values() for checksum in {piece.checksum for piece in pieces})
    enough = max(_FEWEST_COMMON, min(COMMON, len(alike) // 3))
    common = frozenset(checksum for checksum, count in sentences.items() if count >= enough)
    phrases: Counter[int] = Counter()
    for distinct in alike.values():
        phrases.update({phrase for piece in distinct if piece.checksum not in common for phrase in _phrases(piece)})
    enough = max(enough, round(_PHRASE_SHARE * len(alike)))
    return QuestionFinder(source, common, frozenset(phrase for phrase, count in phrases.items() if count >= enough))


def _short_ends(sections: Sequence[Sequence[_Passage]]) -> dict[End, _Passage]:
    every = [passage for section in sections for passage in section]
    ends: dict[End, _Passage] = {"last": every[-1], "first": every[0]} if every else {}
    total = sum(len(passage.words) for passage in every)
    return {end: passage for end, passage in ends.items() if 2 * len(passage.words) < total}


def _are_varied(questions: Sequence[list[str]]) -> bool:
    counts = Counter(tuple(words) for words in questions if words).values()
    infrequent = sum(count for count in counts if count <= _FREQUENT_SHARE * len(questions))
    return infrequent > _INFREQUENT_PROMPTS * len(questions)


def _is_worded(words: Sequence[str]) -> bool:
    """Whether it is more than a name, a number or a word."""
    letters = [word for word in words if not word[0].isdigit() and not word[-1].isdigit()]
    if len(letters) > _MAX_NAME_WORDS:
        return True
    if len(letters) < 2 or _UNSPACED.match(letters[0]):
        return False
    return not (letters[0].istitle() and letters[-1].istitle())


def _lines(prompt: Prompt, source: Source) -> list[_Line]:
    texts = [message["content"] for message in prompt.messages if source == "all" or message["role"] == "user"]
    text = "\n".join(texts[-1:] if source == "last_user" else texts)
    if len(text) > 2 * _MAX_CHARS_AT_EACH_END:
        text = f"{text[:_MAX_CHARS_AT_EACH_END]}\n{text[-_MAX_CHARS_AT_EACH_END:]}"
    return [_pieces(line) for line in _LINE_END.split(text) if line]


@lru_cache(maxsize=128)  # An app sends the same instruction with every call.
def _pieces(line: str) -> _Line:
    line = MARK.sub(" ", unicodedata.normalize("NFKC", line))
    line = _IDENTIFIER.sub(" ", _without_dates(line))
    parts, found = [*_PIECE_END.split(_COURTESY.sub(" ", line)), ""], []
    for text, end in zip(parts[::2], parts[1::2], strict=True):
        found.append(_piece(text, is_label=end.endswith(":") or bool(_HEADING.match(text)), asks=end in ("?", "؟")))
        if end.startswith("<"):
            found.append(_piece("end" if end.startswith("</") else end.split()[0], is_label=True, asks=False))
    return tuple(piece for piece in found if piece.words)


def _without_dates(text: str) -> str:
    edges = [0, *(edge for span in dates.find(text) for edge in span), len(text)]
    return " ".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _piece(text: str, *, is_label: bool, asks: bool) -> _Piece:
    words = tuple(_WORD.findall(text.replace("'", "").replace("’", "")))
    folded = tuple(map(str.casefold, words))
    return _Piece(words, folded, _checksum(folded), is_label, asks)


def _phrases(piece: _Piece) -> Iterator[int]:
    """For each word, the checksum of it with its two neighbours."""
    return map(_checksum, zip(("", *piece.folded), piece.folded, (*piece.folded[1:], ""), strict=False))


def _joined(words: Sequence[str]) -> str:
    return ("" if _UNSPACED.match(words[-1]) else " ").join(words)


def _checksum(words: Sequence[str]) -> int:
    return zlib.crc32(" ".join(words).encode())
