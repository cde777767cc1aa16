"""Graders at work on stored samples: their own answers, and their alternatives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuneloop.evaluation.graders import grading
from tuneloop.evaluation.graders.grading import Grader
from tuneloop.evaluation.judges.criteria import NO_TASK, Criteria
from tuneloop.evaluation.judges.scores import Case, Score
from tuneloop.installation import Installation
from tuneloop.prompts.conversation import Answer
from tuneloop.providers.formats.reasoning import without_reasoning
from tuneloop.samples import actions, alternatives, answer_validation, hashes, records
from tuneloop.samples.alternatives import Alternative, Rating
from tuneloop.samples.pairs import Scorer
from tuneloop.samples.records import Sample
from tuneloop.scoring import ownership
from tuneloop.store.database import Connection


@dataclass(frozen=True)
class Grades:
    """Empty where no grader applies."""

    own: Rating | None
    of_alternatives: list[tuple[Alternative, Rating]]


def score(chosen: Sequence[Grader], sample: Sample, answer: Answer, criteria: Criteria = NO_TASK) -> Score | None:
    return grading.grade(chosen, Case.of(sample.reviewed()), answer, criteria)


def rating(installation: Installation, found: Score, by: Scorer) -> Rating:
    return Rating(found.value, by, installation.redactor.json(found.reason).value or None, found.dimensions)


def work_out(
    installation: Installation, chosen: Sequence[Grader], sample: Sample, criteria: Criteria = NO_TASK
) -> Grades:
    own = score(chosen, sample, sample.given, criteria)
    others = (
        (one, score(chosen, sample, sample.filled(one.answer, one.marks), criteria)) for one in sample.alternatives
    )
    rated = [(one, rating(installation, found, "grader")) for one, found in others if found]
    return Grades(rating(installation, own, "grader") if own else None, rated)


def save(conn: Connection, sample_id: str, grades: Grades) -> None:
    if grades.own:
        alternatives.grade_own_answer(conn, sample_id, grades.own)
    for alternative, found in grades.of_alternatives:
        alternatives.rate(conn, alternative, found)


def grade_sample(installation: Installation, workspace_id: str, sample_id: str, named: Sequence[str] | None) -> Grades:
    with installation.db.reading() as conn:
        sample = records.get(conn, workspace_id, sample_id)
        chosen = ownership.of_sample(conn, ownership.choose(conn, workspace_id, named), sample)
    grades = work_out(installation, chosen, sample)
    if grades.own:
        with installation.db.writing() as conn:
            save(conn, sample_id, grades)
    return grades


def post_alternative(
    installation: Installation,
    workspace_id: str,
    sample_id: str,
    answer: Answer,
    model: str | None,
    given: Score | None,
) -> Alternative:
    """Without a score of the caller's own, it gets that of the sample's graders, if any applies."""
    answer = without_reasoning(answer)
    alternatives.check(answer, given.reason if given else None)
    with installation.db.reading() as conn:
        sample = records.get(conn, workspace_id, sample_id)
        chosen = ownership.of_sample(conn, ownership.choose(conn, workspace_id, None), sample)
    _check_unless_worst(sample, answer, given)
    reason = given and given.reason
    redacted, reason = actions.redact_for(
        installation, sample, lambda parts: (parts.answer(answer), parts.json(reason).value)
    )
    given = given and replace(given, reason=reason)
    found = given or score(chosen, sample, sample.filled(redacted.value, redacted.marks))
    with installation.db.writing() as conn:
        key = hashes.further_answer(
            installation.secret, answer, redacted, records.get(conn, workspace_id, sample_id).answers
        )
        added = alternatives.add(conn, sample_id, key, redacted, model and installation.redactor.name(model).value)
        if found:
            alternatives.rate(conn, added, rating(installation, found, "person" if given else "grader"))
        return alternatives.get(conn, sample_id, added.id)


def score_alternative(
    installation: Installation, workspace_id: str, sample_id: str, alternative_id: str, given: Score
) -> Alternative:
    """With a person's score."""
    with installation.db.reading() as conn:
        sample = records.get(conn, workspace_id, sample_id)
        answer = alternatives.get(conn, sample_id, alternative_id).answer
    _check_unless_worst(sample, answer, given)
    theirs = rating(installation, given, "person")
    with installation.db.writing() as conn:
        alternatives.rate(conn, alternatives.get(conn, sample_id, alternative_id), theirs)
        return alternatives.get(conn, sample_id, alternative_id)


def _check_unless_worst(sample: Sample, answer: Answer, given: Score | None) -> None:
    """One that a person scores 0 can only show what not to say, and a broken answer does that well."""
    if given is None or given.value > 0:
        answer_validation.check(sample.prompt, sample.answer, answer, "alternative")
