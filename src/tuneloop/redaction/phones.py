"""Phone numbers. A country code or a distinctive layout is enough; any other number needs the words around it."""

import re
from collections.abc import Iterator

from tuneloop.redaction.rules import (
    Match,
    Rule,
    Span,
    digits_of,
    names_another_number,
    stands_alone,
    words_after,
    words_before,
)

_NORTH_AMERICAN = (
    r"(?:\+?1[ .-]?|001[ .-])?(?:\(\d{3}\)[ .-]?\d{3}[ .-]?|\d{3}-\d{3}-|\d{3}\.\d{3}\.|\d{3} \d{3}-)\d{4}"
)
# A time of day is matched by itself, so that its minutes do not begin the number that follows it.
_RUN = r"\d\d(?::\d\d)+|(?:\+ ?)?(?:\(\+?\d{1,5}\)[ .-]?)?\d(?:(?:[ ./-]| [/-] |[ .-]?\(\d{1,5}\)[ .-]?)?\d){4,}"
_WORD = re.compile(rb"[^ ]+")
_EXTENSION = re.compile(rb"(?i),? ?(?:x|ext\.?|extension|poste|durchwahl) ?\d{1,6}\b")
_MIN_DIGITS = 6
_MAX_WORDS = 8
_MAX_LISTED = 3

_INTERNATIONAL = re.compile(rb"\(?\+ ?[1-9]|00[1-9]\d{0,2}[ .-]")
_NATIONAL = re.compile(
    rb"(?!\d{4} \d{4} \d{4})0[1-9]\d{0,3}(?:[ -]|/| [/-] )\d{2,8}(?:[ -]\d{2,4}){0,3}|0[1-9](?:\.\d\d){4}"
    rb"|(?:8 ?)?\(\d{2,5}\) ?\d{3,5}(?:[ -]\d{2,5}){1,2}|\(0\d{1,4}\) ?\d{5,8}|1[3-9]\d-\d{4}-\d{4}"
    rb"|[2-9]\d\d [2-9]\d\d \d{4}(?<!00)|1[3-9]\d \d{4} \d{4}|0\d{1,4}\(\d{1,4}\)\d{4}"
)
_WITH_TRUNK_ZERO = re.compile(rb"0[1-9]\d{8,10}")
_CHINESE_MOBILE = re.compile(rb"(?:86)?1[3-9]\d{9}")
_CHINESE = re.compile("[\u4e00-\u9fff]")
# Japanese keyboards give a long-vowel sign for a hyphen, and full-width brackets.
_WIDE = r"[ーｰ―—‐（）()・ -]"
_JAPANESE = rf"((?:\+81{_WIDE}?0?|[（(]?0)[1-9]\d{{0,3}}{_WIDE}\d{{1,4}}{_WIDE}\d{{3,4}})"
_DATE = re.compile(rb"(?:19|20)\d\d([./-])[01]?\d\1[0-3]?\d|[0-3]?\d([./-])[0-3]?\d\2(?:19|20)?\d\d")
_SOMETHING_ELSE = re.compile(
    _DATE.pattern + rb"|(?:19|20)\d\d(?: (?:19|20)\d\d)+"
    rb"|(?:19|20)\d\d ?[/-] ?(?:19|20)\d\d|\d\d?\.?[03]0 ?- ?\d\d?\.?[03]0"  # years, hours
    rb"|\+?\d+\.\d+|(?:[12]?\d?\d\.){3}[12]?\d?\d|\+?\d{1,3}(?:[ .]\d{3})*[ .]000|\d{1,3}0{5,}"  # amounts, addresses
    rb"|1[5-9]\d{8}(?:\d{3})?"  # a timestamp
)
_UNIT = re.compile(
    r" ?(?:[%€$£]|,\d\d\b(?![ -]?\d)"
    r"|(?:usd|eur|gbp|euros?|dollars|pounds|times|ms|seconds|bytes|[kmg]b|km|tokens|rows|users|units|people)\b)"
)

_NOUNS = (
    r"phones?|telephone|tel|ph\b|mobile|mob|cell|cellphone|landline|fax|hotline|helpline|whatsapp|sms|msisdn|voicemail"
    r"|t[eé]l[eéè]?(?:f|ph)on\w*|tél|tlf|tfno|handy\w*|mobil\w*|\w*rufnummer|portable|m[oó]vil|cel|celular|cellulare"
    r"|telemóvel|puhelin\w*|тел|телефон\w*|τηλ\w*|هاتف|טלפון|फ़?ोन"
)
_CALLING = (
    r"call|called|calling|ring|dial\w*|text|contact|(?:reach|message) (?:me|us)|appel\w*|ll[aá]m\w*|chiam\w*|\w*звон\w*"
    r"|(?:my|his|her|our|your|their|new|home|work|office|direct|contact) (?:number|line|no)|my registered"
    r"|(?:mon|mi|meu|mio|meine|mijn|мой) (?:num[eé]ro|número|nummer|номер)"
)
# These count only with a preposition: "messages to 5550132" is a phone number, and "messages: 5550132" is a count.
_REACHING = (
    r"calls|rang|text\w+|reach\w*|contact\w+|answer(?:ing|s)|messages?|\w*ruf\w*|erreich\w*|joindre|joignable"
    r"|lig(?:ue|ar|a)|bel|bellen|zadzwoń"
)
_UNSPACED = (
    r"电话|電話|手机|手機|携帯|联系|联络|聯繫|聯絡|連絡|致电|致電|拨打|撥打"
    r"|打给|打給|回电|回電|座机|微信|ケータイ|でんわ|折り返し|핸드폰|전화|휴대폰|연락처?"
)
_PLACES = r"office|desk|home|work|direct|[tmpf]"
_NAMED_BEFORE = re.compile(rf"(?:\b(?:{_NOUNS})\b|{_UNSPACED})\.?(?:[^\d.!?;]|\b(?:no|nr)\.){{0,32}}\Z")
_NAMED_JUST_BEFORE = re.compile(
    rf"(?:\b(?:{_NOUNS})|{_UNSPACED})(?:\W{{1,3}}(?:numbers?|num|no|nr|nummer|is|was|ist|est|es|me|us|at|on|to)\b){{0,3}}"
    r"[\W号码是は번호]{0,5}\Z"
)
_ASKED_BEFORE = re.compile(
    rf"\b(?:{_CALLING})(?:[ -](?:me|us|him|her|them|back|moi|nous|мне))*[\s:\"]*\Z|\b(?:{_PLACES}) ?:\s*\Z"
    rf"|\b(?:{_CALLING}|{_REACHING})\b[^\d.!?;\n]{{0,28}}"
    r"\b(?:at|on|to|from|via|is|unter|an|ist|au|est|al|es|para|é|è|op|по|на):? \Z"
)
_NAMED_AFTER = re.compile(
    rf"[ (-]{{1,3}}(?:{_NOUNS}|office|home|work)\b(?! ?[a-z:])"
    rf"| is (?:my|his|her|our|their) (?:\w+ )?(?:number|{_NOUNS})\b"
)
_LISTED = re.compile(rb"(?:[,;]| /| (?:or|and|oder|und|ou|et|o|y))+ (\d[\d .-]{5,14}\d)")
# Dates, prices and order numbers are everywhere, so the trigger needs a distinctive layout or a word near a number.
_NEXT_DIGIT = r"(?:[ ./()-]{0,3}\d)"
_TRIGGER = (
    rf"(?i)\+{_NEXT_DIGIT}{{8}}|(?:^|\D[:/.-]|[^\d:/.-])0{_NEXT_DIGIT}{{9}}|\d\){_NEXT_DIGIT}{{5}}|\d-\d{{4}}-\d{{4}}"
    r"|\d{3} \d{3,4} \d{4}|(?:^|\D)(?:86)?1[3-9]\d{9}(?:\D|$)"
    rf"|(?:{_NOUNS}|{_UNSPACED}|{_CALLING}|{_REACHING}|\b(?:{_PLACES}) ?:)\.?(?:[^\d.!?;]|n[or]\.)*\d{_NEXT_DIGIT}{{5}}"
    rf"|\d{_NEXT_DIGIT}{{6}}(?:[ (-]{{1,3}}(?:{_NOUNS}|office|home|work)| is (?:my|his|her|our|their) )"
)


def _with_extension(data: bytes, end: int) -> int:
    extension = _EXTENSION.match(data, end)
    return extension.end() if extension else end


def _north_american(data: bytes, match: Match) -> Iterator[Span]:
    start, end = match.start(), _with_extension(data, match.end())
    if stands_alone(data, start, end) and (data[start] in b"+(" or not names_another_number(words_before(data, start))):
        yield start, end


def _phones(data: bytes, run: Match) -> Iterator[Span]:
    """A run of numbers can hold more than one phone number, a date before it or a count after it."""
    if len(digits_of(run[0])) < _MIN_DIGITS:
        return
    words = [word.span() for word in _WORD.finditer(data, *run.span())]
    first = 0
    while first < len(words):
        start, first_end = words[first]
        if first + 1 < len(words) and _DATE.fullmatch(data, start, first_end):
            first += 1
            continue
        last = first + _last_word(data, words[first : first + _MAX_WORDS])
        end = words[last][1]
        if not _is_phone(data, start, end):
            return
        yield start, _with_extension(data, end)
        yield from _listed_after(data, start, end)
        first = last + 1


def _listed_after(data: bytes, start: int, end: int) -> Iterator[Span]:
    """Numbers of about the same length that follow a phone number, as in "call A, B or C"."""
    length = len(digits_of(data[start:end]))
    for _ in range(_MAX_LISTED):
        listed = _LISTED.match(data, end, end + 32)
        if not listed or abs(len(digits_of(listed[1])) - length) > 1 or _SOMETHING_ELSE.fullmatch(listed[1]):
            return
        start, end = listed.span(1)
        if stands_alone(data, start, end):
            yield start, _with_extension(data, end)


def _last_word(data: bytes, words: list[Span]) -> int:
    """Which of the words ends a number that begins with the first."""
    start = words[0][0]
    limit = 11 if data.startswith(b"+1", start) else 15 if _INTERNATIONAL.match(data, start) else 13
    digits = 0
    for index, (first, end) in enumerate(words):
        more = len(digits_of(data[first:end]))
        complete = digits >= 10 or (digits >= 7 and b"-" in data[words[index - 1][0] : first])
        is_other = more == 1 or more >= 7 or data[first] in b"/(" or data[end : end + 1] == b":"
        if index and (digits + more > limit or (complete and is_other)):
            return index - 1
        digits += more
    return len(words) - 1


def _is_phone(data: bytes, start: int, end: int) -> bool:
    number = data[start:end]
    digits = len(digits_of(number))
    if b":" in number or not _MIN_DIGITS <= digits <= 15 or not stands_alone(data, start, _with_extension(data, end)):
        return False
    before, after = words_before(data, start), words_after(data, end)
    named = digits >= 10 and number.isdigit() and _NAMED_JUST_BEFORE.search(before)
    if (_SOMETHING_ELSE.fullmatch(number) and not named) or _UNIT.match(after):
        return False
    if _INTERNATIONAL.match(number) and digits >= (8 if b" " in number else 10):
        return number[0] in b"+(" or not names_another_number(before)
    if names_another_number(before.removesuffix("#").removesuffix("# ")):
        return False
    if 10 <= digits <= 12 and _NATIONAL.fullmatch(number):
        return True
    in_a_url = data[max(0, start - 1) : start] in (b"/", b"=")
    is_chinese = _CHINESE_MOBILE.fullmatch(number) and _CHINESE.search(before[-4:] + after[:4])
    if (not in_a_url and (_WITH_TRUNK_ZERO.fullmatch(number) or is_chinese)) or _NAMED_JUST_BEFORE.search(before):
        return True
    if _NAMED_BEFORE.search(before) and digits >= (9 if number.isdigit() else 7):
        return True
    return digits >= 7 and bool(_ASKED_BEFORE.search(before) or _NAMED_AFTER.match(after))


def _japanese(data: bytes, match: Match) -> Iterator[Span]:
    start, end = match.span(1)
    before, digits = words_before(data, start), len(re.findall(rb"\d", match[1]))
    alone = stands_alone(data, start, end) or before.endswith(("tel", "fax"))
    if 10 <= digits <= 13 and alone and not names_another_number(before):
        yield start, end


RULES = [
    Rule("phone", _JAPANESE, _japanese, trigger=r"(?i)\d[ーｰ―—（）・]\d|(?:tel|fax)0\d"),
    Rule("phone", _NORTH_AMERICAN, _north_american),
    Rule("phone", _RUN, _phones, trigger=_TRIGGER),
]
