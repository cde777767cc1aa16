"""What a training is tested against: the live version, or else an untrained model, or else the commonest answer."""

from dataclasses import dataclass

from tuneloop.evaluation import reports
from tuneloop.evaluation.reports import Report
from tuneloop.installation import Installation
from tuneloop.models import kinds
from tuneloop.models.interface import Base, Weights
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.records import Pipeline
from tuneloop.store.database import Connection
from tuneloop.trainings import records, weights
from tuneloop.trainings.records import Training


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
    return Opponent(None, reports.COMMONEST, None)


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
