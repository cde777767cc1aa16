"""Tells whether a pipeline's variants are several jobs, or wordings of one. These rules are pure.

No one sign is enough. An edit can change every word, or the form of the answers, and an A/B test runs two wordings
at once. So it takes two of three: other answers, other words, and calls at the same time.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from tuneloop.prompts import fields, labels, templates
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.templates import Template

MIN_CALLS = 10
_SAME_ANSWERS, _OTHER_ANSWERS = 0.7, 0.2
_MIN_RECURRING_SHARE = 0.4
_MIN_EXPECTED_MATCHES = 8  # With fewer, two samples of one job could have no label in common by chance.
_OTHER_WORDS, _SAME_WORDS = 0.3, 0.6
_MIN_WORDS, _STEM = 3, 5
_MIN_SWITCHES = 4  # An edit that was rolled back, and made again, has three.
_ANY_JOBS_ANSWERS = {"yes", "no", "true", "false", "answer", "label", "result", "output", "response"}
_COMMON_WORDS = frozenset(
    """about and answer any are assistant below content description does each following for from function given has
    have helpful its message name not object one only parameters please properties reply required respond return schema
    should string text that the their them this type user what when which will with you your""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class CalledVariant:
    """A variant, with the answers to some of its calls by each call's place in time."""

    key: str
    template: Template
    answers: Mapping[int, Answer]

    @cached_property
    def stems(self) -> set[str]:
        text = " ".join(constant for pattern in self.template.parts.values() for constant in pattern.constants)
        words = templates.words(text.lower())
        return {word[:_STEM] for word in words if word not in _COMMON_WORDS and (len(word) > 2 or not word.isascii())}

    @cached_property
    def terms(self) -> Counter[str]:
        return Counter(term for answer in self.answers.values() for term in set(_terms(answer)))


def group(variants: Sequence[CalledVariant]) -> list[list[CalledVariant]]:
    """Each job's variants, with the most called first. A variant with few calls makes no job of its own."""
    jobs: list[list[CalledVariant]] = []
    for variant in sorted(variants, key=lambda one: -len(one.answers)):
        closeness = [max(_shared_words(variant, other) or 0 for other in job) for job in jobs]
        nearest = [(near, jobs[place]) for place, near in sorted(enumerate(closeness), key=lambda one: -one[1])]
        if len(variant.answers) < MIN_CALLS:
            if nearest and nearest[0][0] >= _SAME_WORDS:
                nearest[0][1].append(variant)
        elif own := next((job for _, job in nearest if not any(_differ(variant, other) for other in job)), None):
            own.append(variant)
        else:
            jobs.append([variant])
    return jobs


def _differ(one: CalledVariant, other: CalledVariant) -> bool:
    answers, words = _shared_answers(one, other), _shared_words(one, other)
    telling = (term for term in one.terms.keys() & other.terms.keys() if term not in _ANY_JOBS_ANSWERS)
    if answers is not None and answers >= _SAME_ANSWERS and any(any(map(str.isalpha, term)) for term in telling):
        return False
    other_answers = answers is not None and answers <= _OTHER_ANSWERS
    other_words = words is not None and words <= _OTHER_WORDS
    return other_answers + other_words + _are_concurrent(one, other) >= 2


def _shared_words(one: CalledVariant, other: CalledVariant) -> float | None:
    """Of the shorter instruction. None if it has too few to tell."""
    fewer = min(len(one.stems), len(other.stems))
    return len(one.stems & other.stems) / fewer if fewer >= _MIN_WORDS else None


def _shared_answers(one: CalledVariant, other: CalledVariant) -> float | None:
    """How much of one's answers is among the other's: about 1 for one job. None where neither's answers recur."""
    ratios = []
    for known, tried in ((one.terms, other.terms), (other.terms, one.terms)):
        # Good and Turing's estimate of the chance that the job's next term has been seen.
        recurring = sum(count for count in known.values() if count > 1) / max(1, known.total())
        if recurring >= _MIN_RECURRING_SHARE and (expected := recurring * tried.total()) >= _MIN_EXPECTED_MATCHES:
            ratios.append(sum(count for term, count in tried.items() if term in known) / expected)
    return max(ratios, default=None)


def _are_concurrent(one: CalledVariant, other: CalledVariant) -> bool:
    """Whether they take turns for much of their time. During a deploy they do so only briefly."""
    turns = [place in one.answers for place in sorted([*one.answers, *other.answers])]
    start, end = max(min(one.answers), min(other.answers)), min(max(one.answers), max(other.answers))
    during = [sum(start <= place <= end for place in own.answers) / len(own.answers) for own in (one, other)]
    return sum(before != after for before, after in pairwise(turns)) >= _MIN_SWITCHES and max(during) >= 0.5


def _terms(answer: Answer) -> Iterator[str]:
    """What could recur in a job's answers: a label, or tools, the names of fields and their values."""
    yield from (call["function"]["name"] for call in answer.tool_calls)
    if found := fields.read(answer):
        yield from (".".join(path) for path in found.values)
        yield from (labels.key(value) for value in found.values.values() if isinstance(value, str))
    elif answer.text:
        yield labels.key(answer.text)
