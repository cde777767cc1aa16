"""Replaces marks with surrogates (made-up values), so that a model learns to copy a value and not to print a mark."""

import string
from collections.abc import Callable, Sequence
from random import Random

from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.prompts.templates import MARK
from tuneloop.redaction import id_numbers
from tuneloop.redaction.marks import NUMBER, is_short, kind_of, value_of, words_of_name
from tuneloop.redaction.visitor import Digits, TextVisitor
from tuneloop.redaction.vocabulary import ALSO_WORDS, COMMON_WORDS, GIVEN_NAMES

_SYLLABLES = [first + vowel for first in "bdfghjklmnprstvz" for vowel in "aeiou"]
_KEY_PREFIXES = ["", "", "sk-", "key_", "tok_", "api-"]
# Ranges that their countries keep for fiction. A # is any digit, and an N is 2 to 9.
_PHONES = [
    "+1 N## 555 01##",
    "+1-N##-555-01##",
    "+1N##55501##",
    "(N##) 555-01##",
    "N##-555-01##",
    "N##.555.01##",
    "+44 7700 900###",
    "07700 900###",
    "+44 20 7946 0###",
    "020 7946 0###",
    "+33 6 39 98 ## ##",
    "01 99 00 ## ##",
    "+49 30 23125###",
    "+61 2 5550 ####",
]
_ACCOUNTS = {"DE": "#" * 18, "GB": "AAAA" + "#" * 14, "NL": "AAAA" + "#" * 10, "ES": "#" * 20, "FR": "#" * 23}
_DOCUMENTATION_NETWORKS = ["192.0.2", "198.51.100", "203.0.113"]
_GIVEN_NAMES = sorted(name for name in GIVEN_NAMES - ALSO_WORDS if name.isascii())
_ADDRESSES = [
    "{number} {street} Street",
    "{number} {street} Road, {town}",
    "{number} {street} Avenue, {town} {code}",
    "{number} {street} Lane, Apt 4, {town} {code}",
    "{street}straße {number}, {code} {town}",
    "{number} rue {street}, {code} {town}",
    "Calle {street} {number}, {town}",
]
# The calendar module's would follow the machine's locale.
_MONTH_NAMES = "January February March April May June July August September October November December"
_MONTHS = _MONTH_NAMES.split()
_CHOICES = {"#": string.digits, "N": "23456789", "A": string.ascii_uppercase}


def fill_prompt(prompt: Prompt, marks: list[str], salt: str) -> Prompt:
    """Replaces each mark with a surrogate. With one `salt`, the same original always gets the same surrogate."""
    return _FillingVisitor(marks, salt, ()).prompt(prompt) if "[redacted:" in repr(prompt) else prompt


def fill_answer(answer: Answer, marks: list[str], salt: str, prompt_marks: Sequence[str] = ()) -> Answer:
    """With `prompt_marks`, a mark that a reviewer typed stands for the prompt's last value of its kind."""
    return _FillingVisitor(marks, salt, prompt_marks).answer(answer)


def originals(
    marks: list[str], salt: str, prompt_marks: Sequence[str], entry_for: Callable[[str, str], str]
) -> list[str]:
    """Maps the marks of an answer to a filled prompt back: a redacted surrogate gets its original's entry."""
    parts = [part for item in prompt_marks for part in words_of_name(item) or [value_of(item)]]
    original_of = {entry_for(kind_of(item), _surrogate(item, salt)): item for item in parts}
    original_of |= {entry_for(kind_of(item), _as_number(item, salt)) + NUMBER: item + NUMBER for item in parts}

    def original(item: str) -> str:
        if words := words_of_name(item):
            return "name:" + ".".join(original_of.get(word, word).partition(":")[2] for word in words).strip(".")
        return original_of.get(item, item)

    return list(map(original, marks))


class _FillingVisitor(TextVisitor):
    def __init__(self, marks: list[str], salt: str, prompt_marks: Sequence[str]) -> None:
        self._entries = iter(marks)
        self._salt = salt
        self._last_of_kind = {kind_of(item): value_of(item) for item in prompt_marks}

    def rewrite(self, text: str, label: str) -> str:
        if whole := MARK.fullmatch(text):
            return self._next_surrogate(whole[1])
        return MARK.sub(lambda mark: self._next_surrogate(mark[1]), text)

    def may_change(self, json_text: str) -> bool:
        return "[redacted:" in json_text

    def _next_surrogate(self, kind: str) -> str:
        entry = next(self._entries, kind)
        if not entry.startswith(f"{kind}:"):
            entry = self._last_of_kind.get(kind, kind)
        if entry.endswith(NUMBER):
            return Digits(_as_number(value_of(entry), self._salt))
        return _surrogate(entry, self._salt)


def _as_number(entry: str, salt: str) -> str:
    """The digits of the surrogate that the same value has in a text."""
    digits = "".join(filter(str.isdigit, _surrogate(entry, salt))).lstrip("0")
    return digits if len(digits) > 3 else _shaped(Random(f"{salt} {entry}"), "N#######")


def _surrogate(entry: str, salt: str) -> str:
    kind = kind_of(entry)
    if kind == "name":
        # Word by word, so that whoever was greeted by a first name has the same one in full.
        return " ".join(_name(Random(f"{salt} {word}")) for word in words_of_name(entry) or [entry])
    if kind == "birth_date":
        digest, _, layout = entry.removeprefix("birth_date:").partition(":")
        return _birth_date(Random(f"{salt} {digest}"), layout or "{year}-{low:02}-{high:02}")
    random = Random(f"{salt} {entry}")
    if kind == "key" and is_short(entry):
        return _shaped(random, "N" + "#" * random.randint(3, 5))  # Most are PINs, and an answer may need a number.
    return _MAKERS[kind](random) if kind in _MAKERS else _code(random, kind)


def _shaped(random: Random, shape: str) -> str:
    return "".join(random.choice(_CHOICES.get(place, place)) for place in shape)


def _in_fours(random: Random, value: str) -> str:
    return random.choice(["", " "]).join(value[start : start + 4] for start in range(0, len(value), 4))


def _word(random: Random) -> str:
    return "".join(random.choices(_SYLLABLES, k=random.randint(2, 3))) + random.choice(["", "", "n", "r", "s", "l"])


def _key(random: Random) -> str:
    body = random.choices(string.ascii_letters + string.digits, k=random.randint(12, 28))
    return random.choice(_KEY_PREFIXES) + "".join(body)


def _email(random: Random) -> str:
    first, last = _word(random), _word(random)
    name = random.choice([f"{first}.{last}", f"{first}_{last}", first[0] + last, f"{first}{random.randrange(100)}"])
    host = random.choice(["example.com", "example.org", "example.net", f"{_word(random)}.example"])
    return f"{name}@{host}"


def _card(random: Random) -> str:
    body = random.choice(["40", "41", "45", "49", "51", "53", "55", "65"]) + _shaped(random, "#" * 13)
    return _in_fours(random, next(body + last for last in string.digits if id_numbers.passes_luhn(body + last)))


def _iban(random: Random) -> str:
    country = random.choice(list(_ACCOUNTS))
    account = _shaped(random, _ACCOUNTS[country])
    return _in_fours(random, f"{country}{98 - id_numbers.iban_remainder(f'{country}00{account}'):02}{account}")


def _ip(random: Random) -> str:
    if random.random() < 0.2:
        return f"2001:db8:{random.getrandbits(16):x}::{random.getrandbits(16):x}"
    private = f"10.{random.randrange(256)}.{random.randrange(256)}"
    return f"{random.choice([*_DOCUMENTATION_NETWORKS, private, private])}.{random.randint(1, 254)}"


def _name(random: Random) -> str:
    return random.choice(_GIVEN_NAMES).title() if random.random() < 0.5 else _proper_noun(random)


def _proper_noun(random: Random) -> str:
    word = _word(random)
    return _proper_noun(random) if word in COMMON_WORDS else word.title()


def _address(random: Random) -> str:
    street, town, number = _proper_noun(random), _proper_noun(random), random.randint(1, 299)
    return random.choice(_ADDRESSES).format(street=street, town=town, number=number, code=_shaped(random, "N####"))


def _birth_date(random: Random, layout: str) -> str:
    """Its day could be a month too, so it is a real date in either order."""
    year, (low, high) = random.randint(1940, 1999), sorted(random.sample(range(1, 13), 2))
    months = {"low_month": _MONTHS[low - 1], "high_month": _MONTHS[high - 1]}
    return layout.format(year=year, short_year=year % 100, low=low, high=high, **months)


def _code(random: Random, kind: str) -> str:
    """For an operator's kind, of whose form nothing is known."""
    return kind[:3].upper() + _shaped(random, random.choice(["-######", "#####", "-AA####", "-####-###"]))


_MAKERS: dict[str, Callable[[Random], str]] = {
    "key": _key,
    "email": _email,
    "phone": lambda random: _shaped(random, random.choice(_PHONES)),
    "card": _card,
    "iban": _iban,
    # No social security number begins with 9, and no taxpayer number has a middle below 50.
    "ssn": lambda random: f"{_shaped(random, '9##')}-{random.randint(1, 49):02}-{random.randint(1, 9999):04}",
    "ip": _ip,
    "address": _address,
    "passport": lambda random: _shaped(random, random.choice(["AN#######", "AAN######", "N########"])),
    "account": lambda random: _shaped(random, "N" + "#" * random.randint(6, 10) + "N"),
    "national_id": lambda random: _shaped(random, random.choice(["N#########N", "AN######A", "N##-###-###"])),
}
