"""Tells an app's instruction from text that people's own messages happen to share."""

import re
from enum import IntEnum

from tuneloop.prompts import templates
from tuneloop.prompts.templates import Pattern

_SLOT = "\0"
# People's questions share openings of fewer words than this: "What is the best way to get".
_LONG_WORDS = 8
_SENTENCE_WORDS, _SET_OFF_WORDS, _LONE_SENTENCE_WORDS = 3, 4, 5

_VERBS = """analy[sz]e answer assess assign categori[sz]e check choose classify compare compose condense convert
correct create decide describe detect determine draft evaluate expand explain extract fix generate give grade
identify judge label list name output paraphrase pick proofread provide rank rate read redact rephrase reply respond
return review rewrite route say score shorten simplify suggest summari[sz]e tag translate use write"""
_ORDER = re.compile(
    rf"(?:^|[\n>]|[.!?:] )[ #*-]*(?:please |now )?(?:{'|'.join(_VERBS.split())})\b(?!:)|^(?:summari[sz]e|translate)"
    r"|^you are |^[^\0\n]+[?？](?:\n|\Z)",
    re.IGNORECASE,
)
_BREAK = re.compile(r"[\n:：<>`]")
_SENTENCE_BREAK = re.compile(r"[\n:：<>`。！？]|[.!?](?:\s|\Z|(?=\0))")
_RECORD = re.compile(r'[\[\]{}=|]|"\Z')
_LABEL = re.compile(r'\w["*]* ?[:：](?!/)|<\w+>|\w[=\[]|\[\w+\]')
_HEADING = re.compile(r"\n\n[#* ]*\w+[:：]\s*\Z")
_FIELD_OPENING = re.compile(r'(?:[:：=\[]|<\w+>)\s*["\']?[\w-]*\Z')
_IN_PROSE = re.compile(r"""(?:\A|\n|[.!?。！？] ?|[^\W\d][ -]?["'“(*$]*)\Z""")
_STOCK_WORDS = frozenset(
    """a accurate accurately ai am an and answer answers any are as assistant be best by can chat chatbot chatgpt claude
    clear clearly concise concisely current cutoff date friendly general gpt harmless hello help helpful helpfully hi
    honest how i is it knowledge knowledgeable language large model now openai anthropic polite possible purpose
    question questions re respectful s smart that the time to today trained created useful user very who you your
    du bist ein hilfreicher assistent eres un asistente útil tu es vous êtes utile você é um assistente sei""".split()  # noqa: SIM905
)
_STOCK_PHRASE = re.compile(
    r"你是一[个位名](?:有用|有帮助|乐于助人)的(?:AI|人工智能)?助手|あなたは(?:親切な|役に立つ)(?:AI)?アシスタントです"
)


class Strength(IntEnum):
    """How surely some constant text is an instruction."""

    NONE = 0
    WEAK = 1  # A label such as "Text:", a sentence beside the question, or many words.
    STRONG = 2


def strength(pattern: Pattern) -> Strength:
    text = _SLOT.join(pattern.constants)
    count = word_count(pattern)
    stands_apart = has_sentence(pattern) or (_BREAK.search(text) and (count >= _SET_OFF_WORDS or _LABEL.search(text)))
    # Documents share sentences too, but seldom their first or last words.
    at_ends = end_words(pattern)
    if (stands_apart and gives_order(pattern)) or (is_set_off(pattern) and (at_ends > 1 or _LABEL.search(text))):
        return Strength.STRONG
    is_long = count >= _LONG_WORDS and (at_ends >= _SET_OFF_WORDS or (at_ends > 1 and gives_order(pattern)))
    ends = Pattern((pattern.constants[0], pattern.constants[-1]))
    return Strength.WEAK if is_long or has_sentence(ends, _LONE_SENTENCE_WORDS) or has_label(pattern) else Strength.NONE


def end_words(pattern: Pattern) -> int:
    """How many words stand before its first slot and after its last."""
    return len(templates.words(" ".join({pattern.constants[0], pattern.constants[-1]})))


def has_label(pattern: Pattern) -> bool:
    """Whether it has one such as "Text:" at either end, or at the head of a paragraph."""
    at_end = _LABEL.search(pattern.constants[0]) or _LABEL.search(pattern.constants[-1])
    return bool(at_end) or any(map(_HEADING.search, pattern.constants))


def word_count(pattern: Pattern) -> int:
    return len(set(templates.words(" ".join(pattern.constants))))


def gives_order(pattern: Pattern) -> bool:
    """Whether it asks a question, or has a sentence that opens with an English verb of the kind that prompts use."""
    return bool(_ORDER.search(_SLOT.join(pattern.constants).strip(" ")))


def is_set_off(pattern: Pattern) -> bool:
    """Whether some words stand apart from every slot, behind a line break, a colon or a tag."""
    pieces = _BREAK.split(_SLOT.join(pattern.constants))
    return len(pieces) > 1 and any(_is_prose(piece, _SET_OFF_WORDS) for piece in pieces)


def has_sentence(pattern: Pattern, min_words: int = _SENTENCE_WORDS) -> bool:
    """Whether it has a whole sentence with no slot in it."""
    return any(_is_prose(piece, min_words) for piece in _SENTENCE_BREAK.split(_SLOT.join(pattern.constants)))


def has_break(pattern: Pattern) -> bool:
    return any(map(_BREAK.search, pattern.constants))


def opens_field(constant: str) -> bool:
    """Whether what follows it is a named value, as after "Plan: "."""
    return bool(_FIELD_OPENING.search(constant[-80:]))


def is_in_prose(before: str, value: str) -> bool:
    """Whether a value is part of a sentence or begins one, as an entry of a record does not."""
    return bool(_IN_PROSE.search(before[-80:])) and not _RECORD.search(value)


def is_stock(pattern: Pattern) -> bool:
    """Whether it says no more than "You are a helpful assistant.", and so nothing of a job."""
    return _STOCK_WORDS.issuperset(templates.words(_STOCK_PHRASE.sub("", " ".join(pattern.constants)).lower()))


def _is_prose(piece: str, min_words: int) -> bool:
    return _SLOT not in piece and not _RECORD.search(piece) and len(templates.words(piece)) >= min_words
