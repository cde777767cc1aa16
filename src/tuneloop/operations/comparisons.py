"""Two trainings side by side. Scores from different judges or right answers are never subtracted."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from tuneloop.evaluation import reports
from tuneloop.evaluation.judges.interface import winner_of
from tuneloop.evaluation.reports import MIN_BENCHMARK_ROWS, Report, ReportRow
from tuneloop.operations.overview import TrainingDetails
from tuneloop.samples.scores import passes
from tuneloop.store.database import Connection
from tuneloop.trainings import rows

Direction = Literal["higher", "lower", "same"]

_DIRECTIONS: dict[str, Direction] = {"candidate": "higher", "opponent": "lower", "tie": "same"}
ANSWER_CHANGED = "Its right answer changed between the two tests."


@dataclass(frozen=True)
class SharedQuestion:
    """One question that both were scored on. Without a direction, `why` says what stands in the way."""

    a: ReportRow
    b: ReportRow
    direction: Direction | None  # Of b against a.
    why: str | None


@dataclass(frozen=True)
class BenchmarkScores:
    """Two trainings' mean scores on one benchmark."""

    a: float | None
    b: float | None
    change: float | None = None  # b less a. Without it, `why` says what stands in the way.
    rows: int = 0
    why: str | None = None


def why_not_comparable(a: Report | None, b: Report | None) -> str | None:
    if not (a and b and a.status == b.status == "done"):
        return "One of the two has no finished test."
    if a.terms.fields != b.terms.fields:
        return "They were scored with different rules in test.fields."
    if a.yardstick != b.yardstick:
        judges = " and ".join(f"{report.yardstick.name} ({report.yardstick.model})" for report in (a, b))
        return f"They were scored in different ways, by the judges {judges}."
    if a.terms.graders != b.terms.graders:
        return "They were scored by different graders."
    return None


def shared_questions(conn: Connection, a: TrainingDetails, b: TrainingDetails) -> list[SharedQuestion]:
    ours, theirs = _scored(conn, a.test), _scored(conn, b.test)
    different_judges, pairs = why_not_comparable(a.test, b.test), []
    for first, second in ((row, theirs[key]) for key, row in ours.items() if key in theirs):
        why = different_judges or (ANSWER_CHANGED if first.answer_key != second.answer_key else None)
        direction = _DIRECTIONS[winner_of(second.candidate_score or 0, first.candidate_score or 0)]
        pairs.append(SharedQuestion(first, second, None if why else direction, why))
    return pairs


def on_first_questions(
    conn: Connection, first: TrainingDetails, later: TrainingDetails
) -> tuple[float | None, int | None]:
    """`later`'s pass rate on the questions of `first`'s test, and how many of those it was asked."""
    scores = [pair.b.candidate_score or 0 for pair in shared_questions(conn, first, later) if pair.direction]
    return (sum(map(passes, scores)) / len(scores), len(scores)) if scores else (None, None)


def on_benchmark(conn: Connection, a: Report | None, b: Report | None) -> BenchmarkScores:
    """Two runs can leave out different questions, so both are scored on those that they share."""
    own = [run.whole.candidate_mean if run and run.whole else None for run in (a, b)]
    if not (a and b):
        return BenchmarkScores(own[0], own[1], why="One of the two was not measured on this benchmark.")
    if not (a.whole and b.whole):
        return BenchmarkScores(own[0], own[1], why="One of the two has no score on this benchmark.")
    if why := why_not_comparable(a, b):
        return BenchmarkScores(own[0], own[1], why=why)
    both = zip(reports.rows_of(conn, a.id), reports.rows_of(conn, b.id), strict=True)
    shared = [pair for pair in both if pair[0].status == pair[1].status == "done"]
    if len(shared) < MIN_BENCHMARK_ROWS:
        return BenchmarkScores(own[0], own[1], why=f"The two share fewer than {MIN_BENCHMARK_ROWS} of its questions.")
    first, second = (fmean(row.candidate_score or 0 for row in side) for side in zip(*shared, strict=True))
    return BenchmarkScores(first, second, second - first, len(shared))


def questions_learned(conn: Connection, entry: TrainingDetails, benchmark_id: str) -> int:
    """They were trained on before the benchmark was made, and its run leaves them out."""
    lineage = [training.id for training in entry.history.lineage(entry.training)]
    return rows.count_in_benchmark(conn, lineage, benchmark_id)


def _scored(conn: Connection, report: Report | None) -> dict[str, ReportRow]:
    found = reports.rows_of(conn, report.id) if report else []
    return {row.question_key: row for row in found if row.status == "done"}
