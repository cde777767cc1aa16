"""Runs graders on stored samples and their alternatives. One that a pipeline names never grades another's samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tuneloop.evaluation import grading
from tuneloop.evaluation import grading as graders
from tuneloop.evaluation.grading import Grader, ScopedGrader
from tuneloop.evaluation.judges.interface import NO_TASK, Case, Criteria, Score
from tuneloop.installation import Installation
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines import selection
from tuneloop.prompts.conversation import Answer
from tuneloop.providers.formats.reasoning import without_reasoning
from tuneloop.samples import actions, alternatives, answer_validation, filters, hashes, records
from tuneloop.samples.alternatives import Alternative, Rating
from tuneloop.samples.pairs import Scorer
from tuneloop.samples.records import Sample
from tuneloop.store.database import Connection


@dataclass(frozen=True)
class OwnedGrader(ScopedGrader):
    """A grader with the pipelines that use it, to whose samples it is limited."""

    pipelines: list[str] = field(default_factory=list)  # The IDs of those that name it for their test.


@dataclass(frozen=True)
class Grades:
    """The grades of a sample's own answer and its alternatives. Empty where no grader applies."""

    own: Rating | None
    of_alternatives: list[tuple[Alternative, Rating]]


def score(chosen: Sequence[Grader], sample: Sample, answer: Answer, criteria: Criteria = NO_TASK) -> Score | None:
    return grading.grade(chosen, Case.of(sample.reviewed()), answer, criteria)


def rating(installation: Installation, found: Score, by: Scorer) -> Rating:
    return Rating(found.value, by, installation.redactor.json(found.reason).value or None, found.dimensions)


def grade_answers(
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
        chosen = graders_for(conn, choose_graders(conn, workspace_id, named), sample)
    grades = grade_answers(installation, chosen, sample)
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
    """Adds an alternative. Without the caller's score it gets that of the sample's graders, if any applies."""
    answer = without_reasoning(answer)
    alternatives.check(answer, given.reason if given else None)
    with installation.db.reading() as conn:
        sample = records.get(conn, workspace_id, sample_id)
        chosen = graders_for(conn, choose_graders(conn, workspace_id, None), sample)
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
    """Stores a person's score."""
    with installation.db.reading() as conn:
        sample = records.get(conn, workspace_id, sample_id)
        answer = alternatives.get(conn, sample_id, alternative_id).answer
    _check_unless_worst(sample, answer, given)
    theirs = rating(installation, given, "person")
    with installation.db.writing() as conn:
        alternatives.rate(conn, alternatives.get(conn, sample_id, alternative_id), theirs)
        return alternatives.get(conn, sample_id, alternative_id)


def _check_unless_worst(sample: Sample, answer: Answer, given: Score | None) -> None:
    """Validates an alternative, unless a person scores it 0: a broken answer is a good example of what not to say."""
    if given is None or given.value > 0:
        answer_validation.check(sample.prompt, sample.answer, answer, "alternative")


def choose_graders(conn: Connection, workspace_id: str, ids_or_names: Sequence[str] | None) -> list[OwnedGrader]:
    """The graders named, which then apply to any sample; or else all, for `graders_for` to pick from."""
    if ids_or_names is not None:
        return [OwnedGrader(**vars(grader)) for grader in graders.named(conn, workspace_id, ids_or_names)]
    in_workspace = pipelines.of_workspace(conn, workspace_id)
    return [
        OwnedGrader(
            **vars(saved.content), pipelines=[one.id for one in in_workspace if saved.id in one.settings.test.graders]
        )
        for saved in graders.table.all(conn, workspace_id)
    ]


def graders_for(conn: Connection, chosen: Sequence[OwnedGrader], sample: Sample) -> list[Grader]:
    """Those of the sample's pipelines, and of no pipeline if they match one of its tags or it has no others."""
    owners = _owners(conn, sample, {pipeline_id for grader in chosen for pipeline_id in grader.pipelines})
    free = [grader for grader in chosen if not grader.pipelines and grader.covers(sample)]
    own = [grader for grader in chosen if owners.intersection(grader.pipelines)]
    return [*own, *(grader for grader in free if grader.tags or not own)]


def _owners(conn: Connection, sample: Sample, pipeline_ids: set[str]) -> set[str]:
    """The pipelines whose graders apply. A sample has one grade, so those that it was sent to come first."""
    known = [pipeline for pipeline in pipelines.of_workspace(conn, sample.workspace_id) if pipeline.id in pipeline_ids]
    sent_to = {one.id for one in known if records.matches(conn, sample.id, filters.with_any_tag([one.slug]))}
    return sent_to or {one.id for one in known if records.matches(conn, sample.id, selection.where(conn, one))}
