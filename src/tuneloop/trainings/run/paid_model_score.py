"""How the model that a takeover would replace did on a test's questions, going by its stored answers."""

import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

import sqlalchemy as sa

from tuneloop.costs.prices import call_cents, compute_cents
from tuneloop.evaluation import report_search
from tuneloop.evaluation.judges.interface import Judge
from tuneloop.evaluation.report_search import ReportItem
from tuneloop.evaluation.reports import PaidModelComparison, Report
from tuneloop.models.interface import Reply, Sampling
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines import selection
from tuneloop.samples import counts, filters, records
from tuneloop.samples.filters import Conditions, Where
from tuneloop.samples.scores import passes
from tuneloop.store import tables
from tuneloop.store.database import Connection
from tuneloop.store.queries import batches
from tuneloop.trainings import weights
from tuneloop.trainings.run.context import RunContext

_CALLS_TIMED = 5


def measure(context: RunContext, report: Report, judge: Judge) -> PaidModelComparison | None:
    installation, prices = context.installation, context.installation.settings.prices
    with installation.db.reading() as conn:
        pipeline = pipelines.by_id(conn, context.training.pipeline_id)
        if pipeline.settings.takeover is None:
            return None
        model = pipeline.settings.takeover.model
        items = [item for item in report_search.items(conn, report) if item.question and item.row.status == "done"]
        samples = records.by_ids(conn, [item.row.sample_id for item in items])
        its_own = filters.answered_by_model(model)
        answered = _matching(conn, list(samples), its_own)
        never_corrected = its_own & Conditions(feedback=["bad"]).where(pipeline.workspace_id)
        everything = replace(pipeline, settings=pipeline.settings.model_copy(update={"conditions": Conditions()}))
        marked_bad = counts.total(conn, selection.where(conn, everything), never_corrected)
    theirs = [(item, samples[item.row.sample_id]) for item in items if item.row.sample_id in answered]
    # An answer that is itself the right one needs no judge.
    in_doubt = {
        item.row.id: (item.case, sample.given)
        for item, sample in theirs
        if item.case and sample.given not in item.case.right_answers
    }
    scores = judge.score([case for case, _ in in_doubt.values()], [given for _, given in in_doubt.values()])
    # An answer that the judge could not score is not a wrong one, so its question counts for neither side.
    unscored = {row_id for row_id, score in zip(in_doubt, scores, strict=True) if score is None}
    theirs = [(item, sample) for item, sample in theirs if item.row.id not in unscored]
    latencies = [sample.latency_ms for _, sample in theirs if sample.latency_ms is not None]
    billed = (call_cents(prices, model, sample.usage, sample.called_at) for _, sample in theirs)
    cents = [one for one in billed if one is not None]
    seconds = _median_latency(context, report, items)
    return PaidModelComparison(
        model=model,
        questions=len(theirs),
        unreviewed=sum(item.row.feedback_id is None and item.row.answer_key is not None for item, _ in theirs),
        marked_bad=max(0, marked_bad - sum(item.marked_bad is not None for item, _ in theirs)),
        model_passed=len(theirs) - sum(not score.passed for score in scores if score),
        candidate_passed=sum(passes(item.row.candidate_score or 0) for item, _ in theirs),
        model_latency_ms=round(median(latencies)) if latencies else None,
        candidate_latency_ms=None if seconds is None else round(seconds * 1000),
        model_cents_per_1000=1000 * fmean(cents) if cents else None,
        candidate_cents_per_1000=None if seconds is None else compute_cents(prices, 1000 * seconds),
    )


def _matching(conn: Connection, sample_ids: Sequence[str], where: Where) -> set[str]:
    column = tables.samples.c.id
    queries = (sa.select(column).where(column.in_(batch), where) for batch in batches(sample_ids))
    return {found for query in queries for found in conn.execute(query).scalars()}


def _median_latency(context: RunContext, report: Report, items: Sequence[ReportItem]) -> float | None:
    """Seconds for one answer. The test's come in batches, so a few are asked again singly, as an app would."""
    taken = []
    for prompt in [item.question.prompt for item in items[:_CALLS_TIMED] if item.question]:
        began, ours = time.monotonic(), weights.of(context.installation, context.training)
        (reply,) = context.installation.engine.answer_all(
            ours, [prompt], Sampling(report.max_tokens), context.keep_going
        )
        if isinstance(reply, Reply):
            taken.append(time.monotonic() - began)
    return median(taken) if taken else None
