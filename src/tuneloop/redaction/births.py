"""Dates of birth, and the layouts in which their surrogates are written."""

import re
from collections.abc import Iterator

from tuneloop.redaction.rules import Match, Rule, Span, text_after, text_before

# How each month's name begins, in the languages that are covered.
_MONTHS = [
    "jan|ene|gen|янв",
    "feb|fév|fev|фев",
    "mar|mär|maa|мар",
    "apr|avr|abr|апр",
    "may|mai|mag|mei|maj|мая",
    "jun|juin|giu|июн",
    "jul|juil|lug|июл",
    "aug|aoû|ago|авг",
    "sep|set|сен",
    "oct|okt|ott|out|окт",
    "nov|ноя",
    "dec|dez|déc|dic|дек",
]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[^\W\d]{{0,7}}\.?"
_MONTH_NUMBER = re.compile("(?i)" + "|".join(f"({names})" for names in _MONTHS))
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.|º)?"
DATE = re.compile(
    r"(?i)(?:\d{4}([./-])\d\d?\1\d\d?|\d\d?([./ -])\d\d?\2(?:\d{4}|\d\d)|(?:19|20)\d{6}"
    r"|\d{4} ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日일号]?"
    rf"|{_DAY}[ -]?(?:of |de )?{_MONTH}(?:,?[ -]?(?:de )?\d{{4}}|-\d\d)?|{_MONTH} (?:the )?{_DAY}(?:,? \d{{4}})?)(?!\d)"
)
_YEAR = re.compile(r"\d{4}")
_PARTS = re.compile(rf"(?i)(\d{{4}}|\d\d?)(?:st|nd|rd|th|er|º)?|({_MONTH})")
_MIN_YEAR = 1900

NAMES = (
    r"date[ _]?of[ _]?birth|birth[ _-]?date|\bd\.?o\.?b\b\.?|geburtsdatum|date de naissance|fecha[ _]de[ _]nacimiento"
    r"|data di nascita|data de nascimento|geboortedatum|data urodzenia|födelsedatum|дата рождения|出生日期"
    r"|出生年月日|生年月日"
    r"|생년월일"
)
# Anyone can have these, so they count only for someone in the conversation.
_BORN = (
    r"\bborn|birthday|\bgeb\.|geboren|geburtstag|\bnée? le|\bnac(?:í|id[oa]) el|cumpleaños|\bnat[oa] il"
    r"|\bnasci(?:d[oa])? em|родил(?:ся|ась)|день рождения|出生于|生日|誕生日|생일"
)
_LINK = (
    r"(?:'s|[\s:：=\"'*,.?)-]|\([a-z/.-]+\)"
    r"|\b(?:is|was|should be|on|the|to|as|it's|it’s|it|ist|am|op|est|le|es|el|è|il|é)\b|[是为は은])*"
)
_IS_NAMED = re.compile(rf"(?i){NAMES}|\w+\W?[:=]")
_ABOUT_A_PARTICIPANT = re.compile(
    r"(?i)(?:^|\b(?:i|you|patient|customer|client|applicant|(?:my|our) \w+(?: \w+)?)(?: was| were|'m| am) "
    r"|\b(?:my|your) (?:\S+ )?"
    r"|\b(?:i|my|patient|customer)\b[^.!?\n]*(?:,|\band(?: was)?) |\b(?:ich|mein|je|mi|sono|eu|ik|я"
    r"|мой)\b[^.!?\n]*|[我私僕제내저].{0,6})\Z"
)
_FIRST_PERSON = ("nací", "nasci ")
_FIRST_DIGIT = rf"(?:\d|(?:{'|'.join(_MONTHS)})[a-z]*\.? (?:the )?\d)"
_CUE = re.compile(rf"(?i)(?:{NAMES}|{_BORN}){_LINK}")


def _birth_date(data: bytes, match: Match) -> Iterator[Span]:
    text = text_after(data, match.start(), 160)
    if not ((cue := _CUE.match(text)) and (date := DATE.match(text, cue.end()))):
        return
    value = date[0].removesuffix(".")
    if (year := _YEAR.search(value)) and int(year[0]) < _MIN_YEAR:
        return
    # An encyclopedia spells the month out, and a record does not.
    is_record = date[1] or date[2] or _IS_NAMED.match(cue[0]) or cue[0].lower().startswith(_FIRST_PERSON)
    if is_record or _ABOUT_A_PARTICIPANT.search(text_before(data, match.start())):
        start = match.start() + len(cue[0].encode())
        yield start, start + len(value.encode())


def _date_first(data: bytes, match: Match) -> Iterator[Span]:
    if (date := DATE.fullmatch(match[1].decode())) and _ABOUT_A_PARTICIPANT.search(text_before(data, match.start(1))):
        yield match.start(1), match.start(1) + len(date[0].encode())


def read(date: str) -> tuple[str, str]:
    """A key that is the same however a date is written, and a template for writing another date this way.

    Nothing says whether 3/5 is in March, so the template speaks of the lower and the higher of day and month.
    """
    if date.isdigit():
        return read(f"{date[:4]}-{date[4:6]}-{date[6:]}")[0], "{year}{low:02}{high:02}"
    parts = list(_PARTS.finditer(date))
    numbers = [int(part[1]) if part[1] else _month_number(part[2]) for part in parts]
    year_at = next((place for place, number in enumerate(numbers) if number > 31), 2)
    small = [number for place, number in enumerate(numbers) if place != year_at]
    layout, done = "", 0
    for place, (part, number) in enumerate(zip(parts, numbers, strict=True)):
        rank = "low" if number == min(small, default=0) else "high"
        if place == year_at:
            field = "year" if number > 99 else "short_year"
        else:
            field = f"{rank}_month" if part[2] else rank if " " in date or not date.isascii() else f"{rank}:02"
        layout, done = f"{layout}{date[done : part.start()]}{{{field}}}", part.end()
    return repr([sorted(small), [year % 100 for year in numbers[year_at : year_at + 1]]]), layout + date[done:]


def _month_number(name: str) -> int:
    month = _MONTH_NUMBER.match(name)
    return (month and month.lastindex) or 0


RULES = [
    Rule("birth_date", rf"(?i)(?:{NAMES}|{_BORN}){_LINK}{_FIRST_DIGIT}", _birth_date),
    Rule(
        "birth_date",
        r"(\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일]|\d\d?\. ?(?:\d\d?\.|\pL+ )\d{4}) ?(?:出生|生まれ|생|geboren)",
        _date_first,
        trigger=r"[日일\d] ?(?:出生|生まれ|생|geboren)",
    ),
]
