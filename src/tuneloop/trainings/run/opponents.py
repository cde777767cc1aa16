"""What a training is tested against: the live version, or else an untrained model, or else the commonest answer."""

from collections.abc import Callable
from dataclasses import dataclass

from tuneloop.evaluation import majority_baseline, report_search, reports, verdict
from tuneloop.evaluation.judges.interface import Judge, winner_of
from tuneloop.evaluation.reports import Report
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
    """What a training is tested against, as a report names it."""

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
    """The weights of a report's opponent. None for the commonest answer."""
    with installation.db.reading() as conn:
        if report.opponent_id:
            return weights.of(installation, records.by_id(conn, report.opponent_id))
        pipeline = pipelines.by_id(conn, training.pipeline_id)
    return None if report.faces_commonest else Weights(_untrained(pipeline, training))


def _untrained(pipeline: Pipeline, training: Training) -> Base:
    """The base model to beat. A second model has the main one's, if that can answer untrained."""
    main = pipeline.settings.model
    return main if main and kinds.of(main).answers_untrained else training.plan.base


def baseline_answer(installation: Installation, training: Training, test: Report) -> Answer | None:
    """The commonest answer of its training rows, if it has to beat that: as a first version of labels or fields must.

    It is never stored, and is empty if no row has a right answer.
    """
    task = training.plan.task
    if not test.faces_commonest and (test.opponent_id or task is None or task.kind == "text"):
        return None
    if task is None:
        return Answer()
    with installation.db.reading() as conn:
        answered = [row for row in rows.of_training(conn, training.id, *rows.TRAINED_ON, "test") if row.right_key]
    # A job with one answer has nothing to tell apart, so to have learned that answer is all that a test can show.
    varies = len({row.right_key for row in answered}) > 1 and (task.kind == "fields" or task.labels > 1)
    if not (varies or test.faces_commonest):
        return None
    learned = rows.with_samples(installation.db, [row for row in answered if row.use != "test"])
    right_answers = (sample.example(row.feedback_id).answer for row, sample in learned)
    return majority_baseline.answer(task.with_rules(test.terms.fields), right_answers)


def against_baseline(
    installation: Installation, test: Report, judge: Judge, baseline: Answer, before_batch: Callable[[], None]
) -> Verdict:
    """Compares the training's test scores with those of always giving `baseline`."""
    with installation.db.reading() as conn:
        items = [item for item in report_search.items(conn, test) if item.row.fault != "deleted"]
    cases = {item.row.id: case for item in items if item.row.status == "done" and (case := item.case)}
    scores: dict[int, float] = {}
    for batch in batches(cases, _AT_A_TIME):
        before_batch()
        scored = judge.score([cases[row_id] for row_id in batch], [baseline] * len(batch))
        scores |= {row_id: score.value for row_id, score in zip(batch, scored, strict=True) if score}
    judged = []
    for row in (item.row for item in items if item.question):
        ours, theirs = row.candidate_score, scores.get(row.id)
        winner = None if ours is None or theirs is None else winner_of(ours, theirs)
        judged.append(verdict.PairedScores(row.conversation, ours, theirs, winner))
    return verdict.decide(judged)
