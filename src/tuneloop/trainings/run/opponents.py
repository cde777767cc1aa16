"""What a training is tested against: the live version, or else an untrained model, or else the commonest answer."""

from collections.abc import Callable
from dataclasses import dataclass

from tuneloop.evaluation import majority_baseline, report_search, reports, verdict
from tuneloop.evaluation.judges.interface import Judge, winner_of
from tuneloop.evaluation.reports import Report, ScoringSetup
from tuneloop.evaluation.verdict import Verdict
from tuneloop.installation import Installation
from tuneloop.models import kinds
from tuneloop.models.interface import Base, Weights
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.records import Pipeline
from tuneloop.prompts.conversation import Answer
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches
from tuneloop.trainings import records, rows, weights
from tuneloop.trainings.records import Training

_AT_A_TIME = 64


@dataclass(frozen=True)
class Opponent:
    """As a report names it."""

    id: str | None  # A version's training.
    name: str
    base: Base | None  # None for the commonest answer.


def choose(conn: Connection, pipeline: Pipeline, training: Training) -> Opponent:
    """The opponent of a test that begins now."""
    if pipeline.live_id:
        live = records.by_id(conn, pipeline.live_id)
        return Opponent(live.id, f"v{live.version}", live.plan.base)
    if kinds.of(training.plan.base).answers_untrained:
        base = _untrained(pipeline, training)
        return Opponent(None, base.id, base)
    return Opponent(None, reports.COMMONEST_ANSWER, None)


def weights_in(installation: Installation, report: Report, training: Training) -> Weights | None:
    """Those of the report's opponent. None for the commonest answer."""
    with installation.db.reading() as conn:
        if report.opponent_id:
            return weights.of(installation, records.by_id(conn, report.opponent_id))
        pipeline = pipelines.by_id(conn, training.pipeline_id)
    return None if report.faces_commonest else Weights(_untrained(pipeline, training))


def _untrained(pipeline: Pipeline, training: Training) -> Base:
    """A second model faces what the main one did, if that can answer."""
    main = pipeline.settings.model
    return main if main and kinds.of(main).answers_untrained else training.plan.base


def baseline_applies(installation: Installation, training: Training, test: Report) -> bool:
    """Whether the training has to beat the commonest answer."""
    task = training.plan.task
    if test.faces_commonest:
        return True
    if test.opponent_id or task is None or task.kind == "text":
        return False
    # A job with one answer has nothing to tell apart, so to have learned that answer is all that a test can show.
    with installation.db.reading() as conn:
        answers = {row.right_key for row in rows.of_training(conn, training.id, "train", "practice", "test")}
    return len(answers - {None}) > 1 and (task.kind == "fields" or task.labels > 1)


def baseline_answer(installation: Installation, training: Training, terms: ScoringSetup) -> Answer:
    """From the rows that it learned, never from those held back. It is empty if none has a right answer."""
    with installation.db.reading() as conn:
        learned = [row for row in rows.of_training(conn, training.id, "train", "practice") if row.right_key]
    right_answers = (
        sample.example(row.feedback_id).answer for row, sample in rows.with_samples(installation.db, learned)
    )
    task = training.plan.task
    return majority_baseline.answer(task.with_rules(terms.fields), right_answers) if task else Answer()


def against_baseline(
    installation: Installation, test: Report, judge: Judge, constant: Answer, before_batch: Callable[[], None]
) -> Verdict:
    """The training, by the scores that its test gave it, against `constant` on the same questions."""
    with installation.db.reading() as conn:
        items = [item for item in report_search.items(conn, test) if item.row.fault != "deleted"]
    cases = {item.row.id: case for item in items if item.row.status == "done" and (case := item.case)}
    scores: dict[int, float] = {}
    for batch in batches(cases, _AT_A_TIME):
        before_batch()
        scored = judge.score([cases[row_id] for row_id in batch], [constant] * len(batch))
        scores |= {row_id: score.value for row_id, score in zip(batch, scored, strict=True) if score}
    judged = []
    for row in (item.row for item in items if item.question):
        ours, theirs = row.candidate_score, scores.get(row.id)
        winner = None if ours is None or theirs is None else winner_of(ours, theirs)
        judged.append(verdict.PairedScores(row.conversation, ours, theirs, winner))
    return verdict.decide(judged)
