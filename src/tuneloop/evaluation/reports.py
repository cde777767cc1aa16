"""Reports: a training against its opponent, on held-back samples or on a benchmark."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from statistics import fmean, mode
from typing import Any, Literal

import sqlalchemy as sa

from tuneloop.base import clock
from tuneloop.base.errors import NotFound
from tuneloop.base.ids import new_id
from tuneloop.evaluation import report_rows, verdict
from tuneloop.evaluation.field_errors import Culprit
from tuneloop.evaluation.graders.grading import Grader
from tuneloop.evaluation.judges.scores import Yardstick
from tuneloop.evaluation.report_rows import ReportRow
from tuneloop.evaluation.rubrics import Rubric
from tuneloop.evaluation.verdict import Verdict
from tuneloop.prompts.tasks import FieldRule
from tuneloop.store.database import Connection
from tuneloop.store.queries import from_json, to_json
from tuneloop.store.tables import reports

# A benchmark's run that has fewer questions left has no score.
FEWEST_ROWS = 10
# The opponent's name where nothing is live and the untrained model cannot answer.
COMMONEST = "the commonest answer"


@dataclass(frozen=True)
class Summary:
    verdict: Verdict
    dimensions: dict[str, tuple[float, float]]  # The opponent's mean, and the candidate's.
    learned: int = 0  # Rows that the verdict leaves out, as it does the deleted.
    deleted: int = 0
    unscored: str | None = None  # How many questions the judge left without a score, and why.
    culprit: Culprit | None = None


@dataclass(frozen=True)
class AgainstModel:
    """The training beside a takeover's model, on the questions that the model had answered."""

    model: str
    questions: int
    unreviewed: int  # Of those. The model's own answer stands for the right one there.
    marked_bad: int  # Its answers that were never corrected, and so are in no test.
    model_passed: int
    candidate_passed: int
    model_latency_ms: int | None
    candidate_latency_ms: int | None
    model_cents_per_1000: float | None
    candidate_cents_per_1000: float | None

    @property
    def sentence(self) -> str:
        if not self.questions:
            return f"{self.model} answered none of the test's questions, so the two cannot be compared."
        ours, theirs = (f"{passed / self.questions:.0%}" for passed in (self.candidate_passed, self.model_passed))
        if self.unreviewed:
            found = (
                f"The new model agrees with {self.model}, or with a person where one has spoken, on {ours} of "
                f"{self.questions:,} questions. Nobody reviewed {self.unreviewed:,} of them, where {self.model} passes "
                "by definition."
            )
        else:
            found = f"On {self.questions:,} questions the new model is right on {ours}, and {self.model} on {theirs}."
        if not self.marked_bad:
            return found
        return f"{found} That leaves out {self.marked_bad:,} answers of {self.model} marked bad and never corrected."


@dataclass(frozen=True)
class Terms:
    """What the pipeline had named for its test when that began."""

    graders: list[Grader] = field(default_factory=list)
    rubric_id: str | None = None
    rubric: Rubric | None = None  # With its model. None where no LLM judges.
    left_out: int = 0  # Held-back questions that nothing could score.
    fields: dict[str, FieldRule] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    id: str
    workspace_id: str
    training_id: str
    benchmark_id: str | None  # None for the test.
    opponent_id: str | None  # None for the base model, and for the commonest answer.
    opponent_name: str
    yardstick: Yardstick
    terms: Terms
    max_tokens: int
    size: int
    status: Literal["open", "done", "failed"]
    summary: Summary | None
    against_model: AgainstModel | None
    prompt_tokens: int
    completion_tokens: int
    created_at: datetime
    finished_at: datetime | None

    @property
    def verdict(self) -> Verdict | None:
        return self.summary.verdict if self.summary else None

    @property
    def faces_commonest(self) -> bool:
        """Whether the opponent is no model, but the commonest answer of the training's own rows."""
        return self.opponent_id is None and self.opponent_name == COMMONEST

    @property
    def unscored(self) -> str | None:
        return self.summary.unscored if self.summary else None

    @property
    def whole(self) -> Verdict | None:
        """The figures, if every row that remains was scored. The rows that a model fails to answer are not random."""
        found = self.verdict
        return found if found and not found.rows_failed and found.rows_scored >= FEWEST_ROWS else None

    @property
    def left_out(self) -> str | None:
        """A sentence on the questions of a benchmark that the score does not count."""
        if not (found := self.summary) or not (found.learned or found.deleted):
            return None
        causes = {"that one of the two models had learned": found.learned, "whose samples are gone": found.deleted}
        parts = " and ".join(f"{number} {cause}" for cause, number in causes.items() if number)
        return f"Of its {self.size} questions, it leaves out {parts}."

    @property
    def note(self) -> str | None:
        """What sets a benchmark's run apart from its other runs."""
        listed = ", ".join(f"{name}: {rule}" for name, rule in sorted(self.terms.fields.items()))
        rules = listed and f"It was scored with test.fields ({listed}), so compare it only with runs under those rules."
        return " ".join(filter(None, [self.left_out, rules])) or None

    @property
    def why_no_score(self) -> str | None:
        if self.status == "open":
            return "It is still being scored."
        if self.verdict and not self.verdict.rows_failed:
            return None if self.whole else f"Fewer than {FEWEST_ROWS} questions remain, so there is no score."
        return f"Not every question was scored, so there is no score. {self.unscored or ''}".strip()


def open_report(
    conn: Connection, questions: Sequence[Mapping[str, Any]], yardstick: Yardstick, terms: Terms, **columns: Any
) -> None:
    report_id = new_id("rep")
    fixed = {"id": report_id, "yardstick": to_json(yardstick), "size": len(questions), "created_at": clock.now()}
    fixed["terms"] = to_json(terms)
    conn.execute(reports.insert().values(**columns, **fixed, status="open", prompt_tokens=0, completion_tokens=0))
    report_rows.add(conn, report_id, questions)


def add_usage(conn: Connection, report: Report, prompt_tokens: int, completion_tokens: int) -> None:
    usage = {
        "prompt_tokens": reports.c.prompt_tokens + prompt_tokens,
        "completion_tokens": reports.c.completion_tokens + completion_tokens,
    }
    conn.execute(reports.update().where(reports.c.id == report.id).values(usage))


def finish(
    conn: Connection,
    report: Report,
    against_model: AgainstModel | None,
    baseline: Verdict | None = None,
    culprit: Culprit | None = None,
) -> None:
    """`baseline` is the training against the commonest answer, where it has to beat that besides its opponent."""
    summarise(conn, report, baseline, culprit)
    done: dict[str, Any] = {"status": "done", "finished_at": clock.now()}
    done["against_model"] = against_model and to_json(against_model)
    conn.execute(reports.update().where(reports.c.id == report.id).values(done))


def summarise(
    conn: Connection, report: Report, baseline: Verdict | None = None, culprit: Culprit | None = None
) -> None:
    every = report_rows.of_report(conn, report.id)
    faults, rows = (
        Counter(row.fault for row in every),
        [row for row in every if row.fault not in ("learned", "deleted")],
    )
    judged = [verdict.Row(row.conversation, row.candidate_score, row.opponent_score, row.winner) for row in rows]
    found, unscored = verdict.decide(judged), _why_unscored(rows)
    if against := found if report.faces_commonest and not report.benchmark_id else baseline:
        found = verdict.with_baseline(found, against)
    if unscored and not found.sound:
        found = replace(found, reason=f"{found.reason} {unscored}")
    summary = Summary(found, _dimensions(rows), faults["learned"], faults["deleted"], unscored, culprit)
    conn.execute(reports.update().where(reports.c.id == report.id).values(summary=to_json(summary)))


def abandon(conn: Connection, training_id: str) -> None:
    unfinished = (reports.c.training_id == training_id, reports.c.status == "open")
    report_rows.abandon(conn, sa.select(reports.c.id).where(*unfinished))
    conn.execute(reports.update().where(*unfinished).values(status="failed", finished_at=clock.now()))


def delete(conn: Connection, training_ids: Iterable[str]) -> None:
    conn.execute(reports.delete().where(reports.c.training_id.in_(training_ids)))


def get(conn: Connection, workspace_id: str, report_id: str, *, on_benchmark: bool) -> Report:
    found = _load(conn, reports.c.workspace_id == workspace_id, reports.c.id == report_id)
    if not found or bool(found[0].benchmark_id) != on_benchmark:
        raise NotFound("No report has this ID. A training gives the IDs of its test and its benchmark runs.")
    return found[0]


def of_trainings(conn: Connection, training_ids: Iterable[str]) -> dict[str, dict[str | None, Report]]:
    """By training, and then by benchmark, with the test under None."""
    found: dict[str, dict[str | None, Report]] = defaultdict(dict)
    for report in _load(conn, reports.c.training_id.in_(training_ids)):
        found[report.training_id][report.benchmark_id] = report
    return found


def on_benchmarks(conn: Connection, benchmark_ids: Iterable[str]) -> list[Report]:
    return _load(conn, reports.c.benchmark_id.in_(benchmark_ids))


def erase_answers_of(conn: Connection, training_ids: Iterable[str]) -> None:
    """A model that learned a deleted sample may have repeated it in answer to any question."""
    training_ids = set(training_ids)
    for report in _load(conn, reports.c.training_id.in_(training_ids) | reports.c.opponent_id.in_(training_ids)):
        ours = report.training_id in training_ids
        theirs = ours if report.faces_commonest else report.opponent_id in training_ids
        report_rows.erase_answers(conn, report.id, candidate=ours, opponent=theirs)


def _why_unscored(rows: Sequence[ReportRow]) -> str | None:
    reasons = [row.content.why_unscored for row in rows if row.content and row.content.why_unscored]
    return f"{len(reasons):,} of {len(rows):,} questions went unscored. {mode(reasons)}" if reasons else None


def _dimensions(rows: Sequence[ReportRow]) -> dict[str, tuple[float, float]]:
    pairs = defaultdict(list)
    for content in (row.content for row in rows if row.content):
        if content.opponent.score and content.candidate.score:
            theirs, ours = content.opponent.score.dimensions, content.candidate.score.dimensions
            for name in theirs.keys() & ours.keys():
                pairs[name].append((theirs[name], ours[name]))
    return {name: (fmean(p[0] for p in pairs[name]), fmean(p[1] for p in pairs[name])) for name in sorted(pairs)}


def _load(conn: Connection, *conditions: sa.ColumnElement[bool]) -> list[Report]:
    """Oldest first."""
    rows = conn.execute(reports.select().where(*conditions).order_by(reports.c.created_at))
    return [from_json(Report, row._asdict()) for row in rows]
