"""How many of a pipeline's samples each method could use, and which method its feedback suits."""

from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from tuneloop.evaluation.graders import grading
from tuneloop.evaluation.judges.scores import Case
from tuneloop.installation import Installation
from tuneloop.models.interface import Method
from tuneloop.pipelines import selection
from tuneloop.pipelines.records import Pipeline
from tuneloop.samples import counts, filters, records
from tuneloop.samples.filters import Where
from tuneloop.store.database import Connection
from tuneloop.store.tables import samples

_TRIED = 200


@dataclass(frozen=True)
class Suitability:
    rows: dict[Method, int]  # Before copies, benchmarks' questions and those too long are taken out.
    estimated: bool  # Whether grpo's count is scaled up from the newest samples.
    suggested: Method
    reason: str


def of(installation: Installation, conn: Connection, pipeline: Pipeline, floor: int) -> Suitability:
    pool = selection.where(conn, pipeline) & filters.NO_AUDIT & ~samples.c.has_media
    rows: dict[Method, int] = {
        "sft": counts.total(conn, pool, selection.has_right_answer(installation, pipeline)),
        "dpo": counts.total(conn, pool, samples.c.paired),
        "kto": counts.total(conn, pool, ~filters.UNREVIEWED),
    }
    rows["grpo"], estimated = _graded(conn, pipeline, pool)
    bad = counts.total(conn, pool, samples.c.feedback == "bad")
    return Suitability(rows, estimated, *suggest(rows, bad, floor))


def suggest(rows: Mapping[Method, int], bad: int, floor: int) -> tuple[Method, str]:
    """A right answer says more than a preference, and a preference more than a verdict or a rule."""
    right = f"{_have(rows['sft'])} a right answer"
    if rows["sft"] >= floor:
        return "sft", f"{right}, enough for sft, which learns the most from each and trains fastest."
    if rows["dpo"] > rows["sft"] and rows["dpo"] >= min(floor, rows["kto"]):
        return "dpo", f"{_have(rows['dpo'])} a better and a worse answer, and only {right}."
    if bad and (rows["kto"] >= floor or (bad > rows["sft"] and rows["grpo"] < floor)):
        return "kto", f"{_have(bad)} only a thumbs-down, which kto learns from, and only {right}."
    if rows["grpo"] > 2 * rows["sft"]:
        return "grpo", f"{_have(rows['grpo'])} a question that the graders apply to, and only {right}."
    return "sft", f"{right}. Marking answers good or correcting them is the shortest way to a model."


def test_warning(conn: Connection, pipeline: Pipeline) -> str | None:
    """Where questions would be held back that nothing can score."""
    settings = pipeline.settings
    if settings.training.method == "sft" or settings.test.rubric or settings.training.method == "grpo":
        return None
    if any(grader.always_applies for grader in selection.teaching(conn, pipeline).graders):
        return None
    usable: Where = samples.c.paired if settings.training.method == "dpo" else ~filters.UNREVIEWED
    unanswered = counts.total(conn, selection.where(conn, pipeline), usable, ~filters.VOUCHED_FOR)
    if not unanswered:
        return None
    unless = " unless a grader applies" if settings.test.graders else ""
    return (
        f"{_have(unanswered)} no right answer. Those that are held back are left out of the "
        f"test{unless}. To score them, name graders or a rubric for the pipeline's test, or correct them."
    )


def _have(count: int) -> str:
    return "1 sample has" if count == 1 else f"{count:,} samples have"


def _graded(conn: Connection, pipeline: Pipeline, pool: Where) -> tuple[int, bool]:
    graders = selection.teaching(conn, pipeline).graders
    total = counts.total(conn, pool) if graders else 0
    if not total or any(grader.always_applies for grader in graders):
        return total, False
    if all(grader.rule.needs_right_answer for grader in graders):
        pool = sa.and_(pool, filters.VOUCHED_FOR)
        total = counts.total(conn, pool)
    tried = records.newest(conn, pipeline.workspace_id, pool, limit=_TRIED)
    applied = sum(bool(grading.applying(graders, Case.of(sample.reviewed()))) for sample in tried)
    return round(total * applied / max(len(tried), 1)), total > len(tried)
