"""Finds dates, weekdays and times of day, which change in a prompt that nobody has edited."""

import re
from collections.abc import Iterator


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# English, German, French, Spanish, Portuguese, Italian and Dutch.
_CERTAIN = _words(
    """
    monday tuesday wednesday thursday friday saturday sunday
    january february july september october november december
    montag dienstag mittwoch donnerstag freitag samstag sonntag januar februar märz oktober dezember
    lundi mardi mercredi jeudi vendredi samedi dimanche
    janvier février juin juillet août septembre octobre novembre décembre
    lunes martes miércoles jueves viernes sábado domingo
    enero febrero marzo abril agosto septiembre octubre noviembre diciembre
    segunda-feira terça-feira quarta-feira quinta-feira sexta-feira
    janeiro fevereiro março junho julho setembro outubro novembro dezembro
    lunedì martedì mercoledì giovedì venerdì sabato domenica
    gennaio febbraio aprile giugno luglio settembre ottobre dicembre
    maandag dinsdag woensdag donderdag vrijdag zaterdag zondag januari februari maart
    """
)
# Also names or ordinary words, so they count only beside a number.
_BESIDE_A_NUMBER = _words(
    """
    march april may june august mai juni juli mars avril mayo junio julio maio maggio mei augustus
    mon tue tues wed thu thur thurs fri sat sun jan feb mar apr jun jul aug sep sept oct nov dec
    """
)
_TIME_ZONES = _words("utc gmt bst cet cest eet eest est edt cst cdt mst mdt pst pdt aest aedt")
_LINKS = _words("of the at de der den um le à")
WORDS = _CERTAIN | _BESIDE_A_NUMBER | _TIME_ZONES | _LINKS

_PIECE = re.compile(
    r"""(?P<certain> (?<![\d.:$€£]) (?:
            (?:19|20)\d\d [-/.] \d\d? [-/.] \d\d? | \d\d? [-/.] \d\d? [-/.] (?:19|20)\d\d | \d\d?/\d\d?/\d\d
          | (?:[01]?\d|2[0-4]) : [0-5]\d (?::[0-5]\d(?:\.\d+)?)? (?:Z | [-+]\d\d:?\d\d | [ \u202f]?[ap]m\b)?
          | \d\d? \ ?[ap]m\b | (?:\d{4}[年년]\ ?)? \d\d?[月월]\ ?\d\d?[日일号]
        ) (?!\d)
      | (?<=\d)T(?=\d\d:) | (?:星期|周|週)[一二三四五六日天] | [月火水木金土日]曜日? | [월화수목금토일]요일 )
      | (?P<number> (?<![$€£]) (?:(?:19|20)\d\d | [0-3]?\d (?:st|nd|rd|th|er)?) (?![\w%]|[.,]\d) )
      | [a-zà-ÿ]+ (?:-feira)? | \d+""",
    re.VERBOSE | re.IGNORECASE,
)
_SEPARATORS = {"", " ", ", ", "  ", "-", "/", " - "}


def find(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each. "Tuesday, 29 December 2026 at 9:30" is one."""
    start = end = reached = 0
    kinds: set[str] = set()
    for piece in _PIECE.finditer(text):
        word = piece[0].lower()
        kind = piece.lastgroup or ("certain" if word in _CERTAIN else "word" if word in _BESIDE_A_NUMBER else None)
        if not (kind or kinds):
            continue
        between = text[reached : piece.start()]
        # German puts a full stop after the day.
        joins = between in _SEPARATORS or (between == ". " and not piece.lastgroup and text[reached - 1].isdigit())
        if kinds and not (joins and (kind or word in _LINKS or word in _TIME_ZONES)):
            if _is_enough(kinds):
                yield start, end
            kinds = set()
        if kind:
            start = start if kinds else piece.start()
            kinds.add(kind)
        reached = piece.end()
        end = end if word in _LINKS else reached
    if _is_enough(kinds):
        yield start, end


def is_date(text: str) -> bool:
    return list(find(text)) == [(0, len(text))]


def other_words(text: str) -> list[str]:
    """The words and numbers of `text` that are part of no date or time of day."""
    edges = [0, *(edge for span in find(text) for edge in span), len(text)]
    rest = " ".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return re.findall(r"\w+", rest.lower())


def _is_enough(kinds: set[str]) -> bool:
    return "certain" in kinds or kinds == {"word", "number"}
