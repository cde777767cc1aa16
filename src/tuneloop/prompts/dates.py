"""The words of a date, which change from day to day in a system prompt that nobody has edited."""

import re
from itertools import groupby

# Weekdays, months, and what follows a day or an hour: English, German, French, Spanish, Portuguese, Italian and Dutch.
_DATE_WORDS = frozenset(
    """
    monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur thurs fri sat sun
    january february march april may june july august september october november december
    jan feb mar apr jun jul aug sep sept oct nov dec st nd rd th am pm
    montag dienstag mittwoch donnerstag freitag samstag sonntag januar februar märz mai juni juli oktober dezember
    lundi mardi mercredi jeudi vendredi samedi dimanche
    janvier février mars avril juin juillet août septembre octobre novembre décembre
    lunes martes miércoles jueves viernes sábado domingo
    enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre
    segunda-feira terça-feira quarta-feira quinta-feira sexta-feira
    janeiro fevereiro março maio junho julho setembro outubro novembro dezembro
    lunedì martedì mercoledì giovedì venerdì sabato domenica
    gennaio febbraio aprile maggio giugno luglio settembre ottobre dicembre
    maandag dinsdag woensdag donderdag vrijdag zaterdag zondag januari februari maart mei augustus
    """.split()  # noqa: SIM905
)
_EAST_ASIAN_WEEKDAY = re.compile("(?:星期|周|週)[一二三四五六日天]|[月火水木金土日]曜日?|[월화수목금토일]요일")
_WORD = re.compile(r"(\d+|[^\W\d]+(?:-feira)?)")
# As far as "Thursday" is from the number in "Thursday, December 31" or "Thursday the 31st".
_REACH = 2
_IN_FIGURES = re.compile(r"(?<!\d)(?:\d{1,4}[-/.年]\d\d?[-/.月]\d{1,4}|T?\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)")
_LINKS = ("of", "the", "de", "der", "den")


def masked(text: str) -> str:
    """`text` with 0 for each word of a date. Only one near a number or "today" counts, since "may" is also a verb."""
    pieces = _WORD.split(_EAST_ASIAN_WEEKDAY.sub("0", text))
    words = [word.lower() for word in pieces[1::2]]
    for place, word in enumerate(words):
        if word in _DATE_WORDS:
            near = words[max(0, place - _REACH) : place + _REACH + 1]
            if "today" in near or any(map(str.isdecimal, near)):
                pieces[2 * place + 1] = "0"
    return "".join(pieces)


def other_words(text: str) -> list[str]:
    """The words and numbers of `text` that are part of no date or time of day."""
    words = _WORD.findall(_IN_FIGURES.sub(" ", _EAST_ASIAN_WEEKDAY.sub(" ", text)).lower())
    runs = (list(run) for _, run in groupby(words, lambda one: one in _DATE_WORDS or one in _LINKS or one.isdecimal()))
    return [word for run in runs if _DATE_WORDS.isdisjoint(run) for word in run]
