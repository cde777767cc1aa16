"""Routes that put versions, or any two trainings, side by side."""

from collections import Counter
from statistics import fmean
from typing import Annotated, Literal

from typing_extensions import TypedDict

from tuneloop.api import runbios
from tuneloop.api.benchmarks.replies import Attachments, attached
from tuneloop.api.common import CanRead, Limit, Offset, Total, new_router
from tuneloop.api.reports.replies import BenchmarkRun, Figures, ReportStatus, Scores, benchmark_run, benchmark_status
from tuneloop.api.trainings.replies import Ruling, TrainingSummary, Version, ruling
from tuneloop.api.views import From, Inline, Payload, View, about, same
from tuneloop.base.errors import Invalid, NotFound
from tuneloop.evaluation.benchmarks import Benchmark, Check
from tuneloop.evaluation.reports import Report, ReportRow
from tuneloop.operations import comparisons, overview
from tuneloop.operations.comparisons import Direction
from tuneloop.operations.overview import TrainingDetails
from tuneloop.pipelines import attachments
from tuneloop.pipelines import records as pipelines
from tuneloop.samples.scores import TIE_BAND, passes
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page

router = new_router("/api/loop/pipelines/{pipeline_id}", "comparisons")


Why = Annotated[str | None, about("Why it is not comparable.")]

_entry = From[TrainingDetails]()
_run = From[BenchmarkRun | None]().optional(lambda r: r)
_scores = From[comparisons.BenchmarkScores]()
_report = From[Report]()
_row = From[ReportRow]()
_pair = From[comparisons.SharedQuestion]()


class VersionFigures(Figures):
    common_pass_rate: Annotated[float | None, about("On the questions that v1 was asked.")]
    common_rows: int | None


class VersionScore(View[BenchmarkRun | None]):
    benchmark_id: str
    state: Literal["not_measured", "scored", "no_score"]
    benchmark_run_id: str | None = _run(lambda r: r.id)
    replay_status: ReportStatus | None = _run(lambda r: r.status)
    candidate_score: float | None = _run(lambda r: r.candidate_score)
    incumbent_score: float | None = _run(lambda r: r.incumbent_score)
    score_delta: float | None = _run(lambda r: r.score_delta)
    candidate_pass_rate: float | None = _run(lambda r: r.scores.candidate_pass_rate)
    incumbent_pass_rate: float | None = _run(lambda r: r.scores.incumbent_pass_rate)
    rows_scored: int | None = _run(lambda r: r.rows_scored)
    rows_total: int | None = _run(lambda r: r.rows_total)
    items_digest: str | None = _run(lambda r: r.items_digest)
    learned_by_version: int | None = _run(lambda r: r.learned_by_version)
    comparable: bool
    why: Why


class ComparedVersion(Version):
    holdout: VersionFigures
    benchmarks: list[VersionScore]
    promotion: Ruling | None = _entry(ruling)
    rolled_back: bool = _entry(lambda e: e.training.state == "rolled_back")
    model_id: str = _entry(lambda e: e.training.plan.base.id)
    learned_new: int = _entry(lambda e: e.training.plan.new + e.training.plan.carried)


class Difference(View[comparisons.BenchmarkScores]):
    benchmark_id: str
    name: str
    check: Check
    a_score: float | None = _scores(lambda s: s.a)
    b_score: float | None = _scores(lambda s: s.b)
    rows_compared: int = _scores(
        lambda s: s.rows, "The questions that both were scored on. Comparable scores are over these."
    )
    delta: float | None = _scores(lambda s: s.change, "b less a.")
    comparable: bool = _scores(lambda s: s.why is None)
    why: Why = same()


CommonSet = TypedDict("CommonSet", {"rows": int, "from": str | None})


class VersionComparison(Attachments):
    versions: list[ComparedVersion]
    a: int | None
    b: int | None
    differences: list[Difference]
    common_set: CommonSet


_test = _entry.optional(lambda e: e.test)


class TrainingFigures(View[TrainingDetails]):
    figures: Inline[Figures] = _entry(lambda e: Figures(e.verdict))
    evaluation_id: str | None = _test(lambda r: r.id)
    status: ReportStatus | None = _test(lambda r: r.status)
    judge_model: str | None = _test(lambda r: r.yardstick.model)


class ComparedTraining(TrainingSummary):
    holdout: TrainingFigures = _entry(TrainingFigures)


class SharedScores(TypedDict):
    rows: int
    mean: float
    passed: int
    pass_rate: float


class SharedQuestions(runbios.SharedQuestions):
    rows: int
    comparable: bool
    why: Why
    answer_changed: int
    higher: int | None
    lower: int | None
    same: int | None
    a: SharedScores | None
    b: SharedScores | None


class RunScore(View[Report]):
    benchmark_run_id: str = _report(lambda r: r.id)
    status: ReportStatus = _report(benchmark_status)
    rows_scored: int = _report(lambda r: r.verdict.rows_scored if r.verdict else 0)
    rows_total: int = _report(lambda r: r.size)
    score: float | None = _report(lambda r: Scores(r.whole).candidate_mean)
    pass_rate: float | None = _report(lambda r: Scores(r.whole).candidate_pass_rate)


class RunDifference(Payload):
    difference: Inline[Difference]
    a: RunScore
    b: RunScore


class RowScore(View[ReportRow]):
    evaluation_item_id: int = _row(lambda r: r.id)
    score: float | None = _row(lambda r: r.candidate_score)
    passed: bool = _row(lambda r: passes(r.candidate_score or 0))


class ComparedQuestion(View[comparisons.SharedQuestion]):
    trace_id: str = _pair(lambda p: p.a.sample_id)
    a: RowScore = _pair(lambda p: RowScore(p.a))
    b: RowScore = _pair(lambda p: RowScore(p.b))
    direction: Direction | None = same("Of b against a.")
    why: Why = same()


class TrainingComparison(TypedDict):
    rule_id: str
    a: ComparedTraining
    b: ComparedTraining
    tie_band: float
    shared_sample: SharedQuestions
    benchmarks: list[RunDifference]
    items: list[ComparedQuestion]
    total: Total


@router.get("/versions/compare")
def compare_versions(ctx: CanRead, pipeline_id: str, a: int | None = None, b: int | None = None) -> VersionComparison:
    """Put a pipeline's versions side by side."""
    with ctx.db.reading() as conn:
        pipeline = pipelines.get(conn, ctx.workspace_id, pipeline_id)
        entries = overview.of_pipeline(conn, ctx.workspace_id, pipeline_id)
        versions = dict(sorted((entry.training.version, entry) for entry in entries if entry.training.version))
        if unknown := [number for number in (a, b) if number is not None and number not in versions]:
            raise NotFound(f"The pipeline has no v{unknown[0]}. It has {len(versions)} versions.")
        benchmarks = [attachment.benchmark for attachment in attachments.ever_attached(conn, pipeline)]
        first = versions[1].verdict if versions else None
        return {
            **attached(conn, pipeline),
            "versions": [_version(conn, versions[1], entry, benchmarks) for entry in versions.values()],
            "a": a,
            "b": b,
            "differences": [_difference(conn, versions[a], versions[b], benchmark) for benchmark in benchmarks]
            if a and b
            else [],
            "common_set": {
                "rows": first.rows_scored if first else 0,
                "from": "samples held back before v1" if first else None,
            },
        }


@router.get("/attempts/compare")
def compare_trainings(
    ctx: CanRead,
    pipeline_id: str,
    a: str,
    b: str,
    filter: comparisons.Direction | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> TrainingComparison:
    """Compare two trainings by question."""
    with ctx.db.reading() as conn:
        entries = {entry.training.id: entry for entry in overview.of_pipeline(conn, ctx.workspace_id, pipeline_id)}
        if a not in entries or b not in entries:
            raise NotFound("a and b must be the IDs of trainings of this pipeline.")
        first, second = entries[a], entries[b]
        pairs = comparisons.shared_questions(conn, first, second)
        benchmarks = [attachment.benchmark for attachment in attachments.ever_attached(conn, first.history.pipeline)]
        differences = [
            RunDifference(
                difference=_difference(conn, first, second, benchmark),
                a=RunScore(first.reports[benchmark.id]),
                b=RunScore(second.reports[benchmark.id]),
            )
            for benchmark in benchmarks
            if benchmark.id in first.reports and benchmark.id in second.reports
        ]
    why = comparisons.why_not_comparable(first.test, second.test)
    if why and filter:
        raise Invalid(f"{why} Leave filter out.")
    directions, alike = Counter(pair.direction for pair in pairs), [pair for pair in pairs if pair.direction]
    page = Page.of([pair for pair in pairs if filter in (None, pair.direction)], limit, offset)
    return {
        "rule_id": first.training.pipeline_id,
        "a": ComparedTraining(first),
        "b": ComparedTraining(second),
        "tie_band": TIE_BAND,
        "shared_sample": SharedQuestions(
            rows=len(pairs),
            comparable=why is None,
            why=why,
            answer_changed=sum(pair.why == comparisons.ANSWER_CHANGED for pair in pairs),
            higher=None if why else directions["higher"],
            lower=None if why else directions["lower"],
            same=None if why else directions["same"],
            a=_over_shared([pair.a for pair in alike]),
            b=_over_shared([pair.b for pair in alike]),
        ),
        "benchmarks": differences,
        "items": [ComparedQuestion(pair) for pair in page.items],
        "total": page.total,
    }


def _version(
    conn: Connection, first: TrainingDetails, entry: TrainingDetails, benchmarks: list[Benchmark]
) -> ComparedVersion:
    common_pass_rate, common_rows = comparisons.on_first_questions(conn, first, entry)
    holdout = VersionFigures(entry.verdict, common_pass_rate=common_pass_rate, common_rows=common_rows)
    return ComparedVersion(
        entry, holdout=holdout, benchmarks=[_score(conn, entry, benchmark) for benchmark in benchmarks]
    )


def _score(conn: Connection, entry: TrainingDetails, benchmark: Benchmark) -> VersionScore:
    report = entry.reports.get(benchmark.id)
    return VersionScore(
        benchmark_run(conn, entry, report) if report else None,
        benchmark_id=benchmark.id,
        state="not_measured" if report is None else "scored" if report.whole else "no_score",
        comparable=bool(report and report.whole),
        why=report.why_no_score if report else "The benchmark was not attached when this version was tested.",
    )


def _difference(conn: Connection, a: TrainingDetails, b: TrainingDetails, benchmark: Benchmark) -> Difference:
    found = comparisons.on_benchmark(conn, a.reports.get(benchmark.id), b.reports.get(benchmark.id))
    return Difference(found, benchmark_id=benchmark.id, name=benchmark.name, check=benchmark.check)


def _over_shared(rows: list[ReportRow]) -> SharedScores | None:
    scores = [row.candidate_score or 0 for row in rows]
    passed = sum(map(passes, scores))
    return (
        {"rows": len(rows), "mean": fmean(scores), "passed": passed, "pass_rate": passed / len(rows)} if rows else None
    )
