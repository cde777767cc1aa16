"""What their answers say of whether some calls are one job."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain

from tuneloop.jobs.clustering.rows import Row, answer_forms
from tuneloop.prompts import inference, labels, templates
from tuneloop.prompts.conversation import Message, Prompt
from tuneloop.prompts.values import spaced_sample

_READ_ROWS, _READ_CHARS = 1000, 600
_LABEL_WORDS, _FEW_LABELS = 4, 12
_NEARLY_ALL = 0.9
_MIN_RECURRING = 8
_MAX_SHARED, _LEAST_EXPECTED = 0.45, 0.25
_COMPARED_GROUPS, _COMPARED_ROWS = 8, 200
_AS_SIMILAR = 0.8
_MIN_Z = 3


def are_labels_or_fields(rows: Sequence[Row]) -> bool:
    read = spaced_sample(list({row.texts["user"]: row for row in rows}.values()), _READ_ROWS)
    task = inference.infer([(Prompt([Message(role="user", content=row.texts["user"])]), row.answer) for row in read])
    return task.kind == "fields" or task.labels > 1


def are_few_labels(rows: Sequence[Row]) -> bool:
    counts = _counts(rows)
    usual = [count for _, count in counts.most_common(_FEW_LABELS) if count > 2]
    return len(usual) > 1 and sum(usual) >= _NEARLY_ALL * counts.total()


def are_constant(rows: Sequence[Row]) -> bool:
    """Calls that all get one answer are a class of some job's questions, and no job."""
    counts = _counts(rows)
    return max(counts.values(), default=0) >= _NEARLY_ALL * counts.total()


class AnswerComparer:
    """Compares groups of calls by their answers' terms: the label, the keys, or the words that are not the prompt's."""

    def __init__(self) -> None:
        self._terms = cache(_terms)

    def differ(self, group: Sequence[Row], others: Sequence[Row]) -> bool:
        """Whether each side keeps to terms that the other seldom uses."""
        own, theirs = ([self._terms(row) for row in spaced_sample(rows, _READ_ROWS)] for rows in (group, others))
        is_plain = not answer_forms(group[0].answer)
        if are_constant(group) or (is_plain and max(Counter(own).values()) >= _NEARLY_ALL * len(own)):
            return False
        first, second = Counter(chain.from_iterable(own)), Counter(chain.from_iterable(theirs))
        # Short answers that never recur, such as spans, are unlike all others by nature.
        has_evidence = _recurring(first) >= max(_MIN_RECURRING, _LEAST_EXPECTED * first.total())
        return has_evidence and bool(second) and _keeps_apart(first, second) and _keeps_apart(second, first)

    def share_labels(self, group: Sequence[Row], others: Sequence[Row]) -> bool:
        """Whether most of the group's answers are labels that the others get too."""
        own, theirs = ([self._terms(row) for row in spaced_sample(rows, _READ_ROWS)] for rows in (group, others))
        known = {terms for terms in theirs if len(terms) == 1}
        return 2 * sum(terms in known for terms in own) > len(own)


def depend_on_group(groups: Sequence[Sequence[Row]]) -> bool:
    """Whether like questions get the same label within a group, and another in the next. It is a sign test."""
    if len(groups) < 2 or not are_few_labels(list(chain.from_iterable(groups))):
        return False
    compared = [_questions(group) for group in sorted(groups, key=len)[-_COMPARED_GROUPS:]]
    if 2 * sum(len(set(group.values())) > 1 for group in compared) < len(compared):
        return False
    wins = losses = 0
    for place, own in enumerate(compared):
        other = compared[place - 1]
        for words, label in own.items() if len(own) > 1 else ():
            near, near_label = max((_similarity(words, one), its) for one, its in own.items() if one is not words)
            far, far_label = max((_similarity(words, one), its) for one, its in other.items())
            # Otherwise groups that only get different questions would seem to get different answers.
            if far >= _AS_SIMILAR * near:
                wins += near_label == label != far_label
                losses += far_label == label != near_label
    return wins > 1.5 * losses and wins - losses >= _MIN_Z * math.sqrt(wins + losses)


def _counts(rows: Sequence[Row]) -> Counter[str]:
    return Counter(_label(row) for row in spaced_sample(rows, _READ_ROWS) if row.answer)


def _label(row: Row) -> str:
    return labels.key(row.answer.text[:_READ_CHARS]) or str([call["function"] for call in row.answer.tool_calls])


def _terms(row: Row) -> frozenset[str]:
    # Which tool is called, if any, depends on the question and on the step.
    if row.tool_names or row.answer.tool_calls or not row.answer:
        return frozenset()
    if forms := answer_forms(row.answer):
        return forms
    words = templates.words(label := _label(row))
    if len(words) <= _LABEL_WORDS and not row.answer.text.startswith("["):  # A list is no label, however short.
        return frozenset([f"={label}"])
    prompt = f"{row.texts['system']} {row.texts['user']}".casefold()
    return frozenset(word for word in words if word.isalpha() and (len(word) < 4 or word not in prompt))


def _recurring(terms: Counter[str]) -> int:
    return sum(count for count in terms.values() if count > 1)


def _keeps_apart(own: Counter[str], other: Counter[str]) -> bool:
    shared = sum(count for term, count in own.items() if term in other)
    return shared <= _MAX_SHARED * max(_recurring(own), _LEAST_EXPECTED * own.total())


def _questions(rows: Sequence[Row]) -> dict[frozenset[str], str]:
    """The label of each question, which is without the words that all of them have."""
    read = spaced_sample(rows, _COMPARED_ROWS)
    texts = (row.texts["user"] for row in read)
    words = [frozenset(templates.words(f"{text[:_READ_CHARS]} {text[-_READ_CHARS:]}".lower())) for text in texts]
    common = frozenset.intersection(*words)
    return {own - common: _label(row) for own, row in zip(words, read, strict=True)}


def _similarity(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / (len(first) + len(second) or 1)
