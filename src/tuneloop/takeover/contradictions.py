"""Finds which old answers the paid model's new ones contradict. These rules are pure.

An answer is a set of claims: its form, its label or tool, and each of its fields. The version that learned the old
answers stands for them on new calls. A claim is contradicted where that version makes it, and the paid model now
answers otherwise far more often than the version's own errors explain.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tuneloop.base import strict_json
from tuneloop.evaluation.judges.text import normalised
from tuneloop.prompts import fields, labels
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.tasks import Task

MIN_CHANGED = 50  # New answers that show the change. A quarter are held back, which is enough for a verdict.
_CHANGED_PER_CLAIM, _MAX_NEEDED = 8, 300
_MAX_UNDECIDED_SHARE = 0.2

_EVIDENCE = math.log(100)
_MOVED_SHARES = (0.25, 0.5, 0.95)  # Of a claim's calls that may have another answer now: a split, up to a renaming.
# How often a version may be wrong about one label without any drift, where it is sure and where it is not.
_SURE_ERROR, _UNSURE_ERROR = 0.1, 0.6
_MIN_OF_EXPECTED = 0.6
_MAX_QUESTION_CHARS = 1000
_WORD = r"[\u0e00-\u0e7f\u2e80-\u9fff]|[^\W\d_]+"  # Scripts without spaces go by character.
_PROSE = "prose"


@dataclass(frozen=True)
class Comparison:
    """The old version's answer to a new call, against the paid model's."""

    sample_id: str
    is_sure: bool
    claims: frozenset[str]  # Of the version's answer.
    disputed: frozenset[str]  # Of `claims`.


def claims(task: Task, answer: Answer) -> set[str]:
    return set(_values(task, answer))


def disputed(task: Task, ours: Answer, theirs: Answer) -> set[str]:
    """The claims of a wrong answer that the right one lacks. Prose always differs, so it is blamed last."""
    right = _values(task, theirs)
    differing = {claim for claim, value in _values(task, ours).items() if right.get(claim) != value}
    return {claim for claim in differing if not (claim.startswith(_PROSE) and claim in right)} or differing


def evidence(comparisons: Iterable[Comparison], max_error: float) -> dict[str, float]:
    """For each claim, the log-likelihood ratio that its calls have another answer now."""
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(_MOVED_SHARES))
    for one in comparisons:
        usual = max(_SURE_ERROR, max_error) if one.is_sure else _UNSURE_ERROR
        for claim in one.claims:
            for place, moved in enumerate(_MOVED_SHARES):
                ratio = 1 + moved * (1 - usual) / usual if claim in one.disputed else 1 - moved
                totals[claim][place] += math.log(ratio)
    return {claim: max(ratios) for claim, ratios in totals.items()}


def suspects(by_claim: Mapping[str, float]) -> set[str]:
    return {claim for claim, ratio in by_claim.items() if ratio >= _EVIDENCE}


def contradicted(old: Sequence[frozenset[str]], proven: set[str], by_claim: Mapping[str, float]) -> list[bool]:
    """For each old answer. Once most of them have changed, one that no new call has borne out is not trusted."""
    found = [not proven.isdisjoint(own) for own in old]
    if 2 * sum(found) <= len(old):
        return found
    return [any(by_claim.get(claim, 0) >= 0 for claim in own) for own in old]


def is_new_topic(old: Sequence[str], agreeing: Sequence[str], differing: Sequence[str]) -> bool:
    """Whether the calls that dispute a claim ask something that its old samples never did, and so contradict none.

    Each argument holds questions: of old samples with the claim, and of new calls on which the version made it.
    """
    if len(old) < 2 or not differing:
        return False
    similarity = _similarities([*old, *agreeing, *differing])
    np.fill_diagonal(similarity, 0)
    olds, agrees, differs = slice(len(old)), slice(len(old), -len(differing)), slice(-len(differing), None)
    usual = np.median(similarity[olds, olds].max(axis=1))
    if np.quantile(similarity[differs, olds].max(axis=1), 0.75) < usual / 2:
        return True
    # Had a label been split, its old questions would lie among both parts, in proportion to the parts' sizes.
    among_differing = similarity[olds, differs].max(axis=1) >= similarity[olds, agrees].max(axis=1, initial=0)
    return bool(among_differing.mean() < _MIN_OF_EXPECTED * len(differing) / (len(agreeing) + len(differing)))


def count_changed(comparisons: Iterable[Comparison], proven: set[str]) -> int:
    """The new answers that show the change: the version was sure and wrong, or made a claim that is contradicted."""
    return sum(bool(one.disputed if one.is_sure else one.disputed & proven) for one in comparisons)


def needed(comparisons: Sequence[Comparison], proven: set[str], by_claim: Mapping[str, float]) -> int:
    """How many answers that show the change a training needs: more for a wide change, and for one still unfolding."""
    changed, decided = count_changed(comparisons, proven), suspects(by_claim)
    leaning = {claim for claim, ratio in by_claim.items() if ratio > 0}
    undecided = sum(
        one.is_sure and bool(one.disputed & leaning) and decided.isdisjoint(one.disputed) for one in comparisons
    )
    more = changed + undecided if undecided > _MAX_UNDECIDED_SHARE * changed else 0
    return min(max(MIN_CHANGED, _CHANGED_PER_CLAIM * len(proven), more), _MAX_NEEDED)


def _values(task: Task, answer: Answer) -> dict[str, str]:
    """Each claim, with what must be equal for another answer to share it."""
    if task.kind == "label" and not answer.tool_calls and fields.read_json(answer.text) is None:
        return {"form label": "", f"label {labels.key(answer.text)}": ""}
    if task.kind != "fields" or (read := fields.read(answer)) is None:
        return {_PROSE: repr(answer)}
    known = {field.path: field for field in task.fields if field.tool == read.tool}
    found, paths = {f"form {'tool' if read.tool else 'json'}": "", f"tool {read.tool}": ""}, []
    for path, value in sorted(read.values.items()):
        field, name = known.get(path), f"{read.tool} {path}"
        if value is None or (field and field.rule == "ignore"):
            continue
        paths.append(path)
        items = sorted(normalised(strict_json.dump(item)) for item in (value if isinstance(value, list) else [value]))
        if field and field.kind == "choice":
            found |= {f"choice {name} {one}": "" for one in ([items, *items] if isinstance(value, list) else items)}
        else:
            found[f"{_PROSE if field and field.kind == 'text' else 'span'} {name}"] = repr(items)
    # An answer that lacks a new field is contradicted, though all that it says still holds.
    return found | {f"shape {read.tool} {paths}": ""}


def _similarities(questions: Sequence[str]) -> NDArray[np.float64]:
    """Cosines of word vectors. A word that every question has counts for nothing, so constant text drops out."""
    # Loaded late: most installations never see a drift.
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize

    # The word in front keeps the vocabulary from being empty.
    texts = [f"a {question[-_MAX_QUESTION_CHARS:]}" for question in questions]
    has = CountVectorizer(token_pattern=_WORD, binary=True).fit_transform(texts)
    vectors = normalize(has.multiply(np.log(len(texts) / np.asarray(has.sum(axis=0)))))
    return np.asarray((vectors @ vectors.T).toarray())
