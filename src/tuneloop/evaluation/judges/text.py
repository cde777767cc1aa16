"""The forms in which texts are compared."""

import re
import unicodedata

NEGATIONS = frozenset({"no", "not", "never", "neither", "nor", "none", "non", "without", "wrong", "incorrect", "false"})
_FUNCTION_WORDS = """a an the and or but so if as than that which who whom whose what when where why how of in on at to
for from by with into about is are was were be been being am has have had do does did will would can could may might
should shall it its this these those there here they them their he him his she her we our you your i me my s ll re ve
also very"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())

_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_ORDINAL_WORDS = "zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_DIGITS = {word: str(n) for series in (_NUMBER_WORDS, _ORDINAL_WORDS) for n, word in enumerate(series.split())}
_WORD = re.compile(r"(?:(?<!\S)-)?\d+(?:[.,]\d+)*(?:(?:st|nd|rd|th)\b)?|[^\W\d_]+|[$£¥₠-₿<>+#]")
_NOT = re.compile(r"n['’]t\b|(?<=\bcan)not\b", re.IGNORECASE)
_ACCENTS = re.compile("[\u0300-\u036f]")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")


def normalised(text: str) -> str:
    """`text` without its differences of case and spacing."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def words(text: str) -> list[str]:
    """The words, numbers and telling symbols of `text`, in their own case but without accents."""
    return _WORD.findall(_NOT.sub(" not", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))))


def wording(text: str) -> list[str]:
    """What is left of `text` without case, accents, punctuation and an opening "the"."""
    found = words(text.casefold())
    return found[1:] if found[:1] == ["the"] else found


def stem(word: str) -> str:
    """The form in which "Rated" and "rating", or "three" and "3rd", are equal."""
    word = word.casefold()
    if not word.isalpha():
        return word.replace(",", "").rstrip("stndrh")
    return word if word in NEGATIONS else _DIGITS.get(word) or _ENDING.sub("", word)


def stems(text: str) -> list[str]:
    return [stem(word) for word in words(text)]


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning, or of all words if none does."""
    found = words(text)
    return [stem(word) for word in [word for word in found if word.casefold() not in FUNCTION_WORDS] or found]
