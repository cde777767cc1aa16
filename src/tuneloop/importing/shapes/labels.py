"""What a label says about an answer."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from tuneloop.base.errors import Invalid

_TRUE = {"true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "sant", "prawda", "истина"}
_FALSE = {"false", "falsch", "faux", "falso", "onwaar", "falskt", "fałsz", "ложь"}
_GOOD = _TRUE | {"1", "t", "y", "yes", "ja", "oui", "sí", "good", "correct", "accepted", "up", "thumbs up", "👍"}
_BAD = _FALSE | {"0", "-1", "f", "n", "no", "nein", "non", "bad", "incorrect", "wrong", "rejected", "down"}
_BAD |= {"thumbs down", "👎"}
_UNREVIEWED = {"", "unreviewed", "null", "none", "nan", "n/a", "na", "-"}


def normalised(label: Any) -> str:
    return str(label).strip().casefold().replace("_", " ").removeprefix("+").removesuffix(".00").removesuffix(".0")


def is_true_or_false(label: Any) -> bool:
    return normalised(label) in _TRUE or normalised(label) in _FALSE


def is_verdict(label: Any) -> bool:
    return normalised(label) in _GOOD or normalised(label) in _BAD


def is_bad(label: Any) -> bool:
    """Whether a value in an unread column says "bad". There, 0.00 is more likely a price."""
    return not isinstance(label, list | dict) and normalised(label) in _BAD and ".00" not in str(label)


def read_verdict(label: Any) -> Literal["good", "bad"] | None:
    if normalised(label) in _UNREVIEWED:
        return None
    if not is_verdict(label):
        raise Invalid(
            "The label beside an answer must be true or false (or 1 or 0, yes or no, good or bad). If that column "
            "means something else, rename it; if it is the answer, name it with --answer.",
            "UNREADABLE_LABEL",
        )
    return "good" if normalised(label) in _GOOD else "bad"


def as_number(label: Any) -> str | None:
    return normalised(label) if normalised(label).removeprefix("-").replace(".", "", 1).isdigit() else None


def count_numbers(labels: Iterable[Any]) -> Counter[str]:
    return Counter(number if is_verdict(number) else "other" for number in map(as_number, labels) if number)


def are_a_scale(labels: Iterable[Any]) -> bool:
    return make_a_scale(count_numbers(labels))


def make_a_scale(counts: Counter[str]) -> bool:
    """Whether numeric labels are ratings or class numbers, among which 1 does not mean good. A stray typo is not."""
    verdicts = counts["1"] + max(counts["0"], counts["-1"])
    return verdicts < 0.9 * counts.total()


def on_a_scale() -> Invalid:
    return Invalid(
        "The labels hold other numbers than 0 and 1, so they are ratings or classes and not verdicts. Rename that "
        "column, or name it with --answer if it is the answer.",
        "AMBIGUOUS_LABEL",
    )
