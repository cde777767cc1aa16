"""Reports: a training against its opponent, question by question, on held-back samples or on a benchmark."""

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
from tuneloop.evaluation import verdict
from tuneloop.evaluation.field_errors import FailingField
from tuneloop.evaluation.grading import Grader
from tuneloop.evaluation.judges.interface import JudgeSpec, Preference, Score, Winner
from tuneloop.evaluation.rubrics import Rubric
from tuneloop.evaluation.verdict import Verdict
from tuneloop.prompts.conversation import Answer
from tuneloop.prompts.tasks import FieldRule
from tuneloop.samples import hashes
from tuneloop.store import secret
from tuneloop.store.database import Connection
from tuneloop.store.queries import from_json, insert_all, to_json
from tuneloop.store.tables import report_rows, reports

RowError = Literal["deleted", "learned", "candidate_unanswered", "opponent_unanswered", "unscored", "not_finished"]

_ERASED = "Erased, because this model had learned a sample that was later deleted."


@dataclass(frozen=True)
class ScoredAnswer:
    """One model's answer to a question, and its score."""

    answer: Answer | None = None
    score: Score | None = None


@dataclass(frozen=True)
class RowContent:
    """The text of a report's row, which is erased with its sample: both answers and the judge's reasons."""

    candidate: ScoredAnswer
    opponent: ScoredAnswer
    opponent_first: Preference | None = None
    candidate_first: Preference | None = None
    why_unscored: str | None = None
    was_passed_on: bool = False  # These two are as in `verdict.PairedScores`.
    opponent_confidence: float | None = None


@dataclass(frozen=True)
class ReportRow:
    """One question of a report."""

    id: int
    report_id: str
    position: int
    sample_id: str
    feedback_id: str | None
    question_key: str
    answer_key: str | None
    conversation: str
    status: Literal["pending", "done", "failed"]
    fault: RowError | None
    candidate_score: float | None
    opponent_score: float | None
    winner: Winner | None
    content: RowContent | None

    @property
    def scores(self) -> verdict.PairedScores:
        selection = (self.content.was_passed_on, self.content.opponent_confidence) if self.content else (False, None)
        return verdict.PairedScores(
            self.conversation, self.candidate_score, self.opponent_score, self.winner, *selection
        )


def rows_of(conn: Connection, report_id: str) -> list[ReportRow]:
    query = report_rows.select().where(report_rows.c.report_id == report_id).order_by(report_rows.c.position)
    return [from_json(ReportRow, row._asdict()) for row in conn.execute(query)]


def record_row(
    conn: Connection, row: ReportRow, content: RowContent | None, winner: Winner | None, fault: RowError | None
) -> None:
    columns: dict[str, Any] = {"status": "failed" if fault else "done", "fault": fault, "winner": winner}
    if content:
        for name, side in (("candidate_score", content.candidate), ("opponent_score", content.opponent)):
            columns[name] = side.score and side.score.value
        columns["content"] = to_json(content)
    # A row that is no longer pending had its sample deleted meanwhile, and must not get text again.
    conn.execute(
        report_rows.update().where(report_rows.c.id == row.id, report_rows.c.status == "pending").values(columns)
    )


def erase_samples(conn: Connection, sample_ids: Sequence[str]) -> None:
    """The scores stay, so that a finished test still adds up. `benchmarks.erase_samples` does benchmarks' runs."""
    tests = sa.select(reports.c.id).where(reports.c.benchmark_id.is_(None))
    theirs = report_rows.update().where(report_rows.c.sample_id.in_(sample_ids), report_rows.c.report_id.in_(tests))
    conn.execute(theirs.values(content=None))
    conn.execute(theirs.where(report_rows.c.status == "pending").values(status="failed", fault="deleted"))


def erase_answers(conn: Connection, report_id: str, *, candidate: bool, opponent: bool) -> None:
    """Spares an answer that is the right answer of a question still in the report: it gives nothing away."""
    rows = [(row, row.content) for row in rows_of(conn, report_id) if row.content]
    harmless, its_secret = {row.answer_key for row, _ in rows}, secret.read(conn)

    def erased(side: ScoredAnswer) -> ScoredAnswer:
        if not side.answer or hashes.keyed_answer(its_secret, side.answer) in harmless:
            return side
        return ScoredAnswer(None, side.score and replace(side.score, reason=_ERASED))

    for row, before in rows:
        sides = (
            erased(before.candidate) if candidate else before.candidate,
            erased(before.opponent) if opponent else before.opponent,
        )
        if sides != (before.candidate, before.opponent):
            orders = [
                order and replace(order, reason=_ERASED) for order in (before.opponent_first, before.candidate_first)
            ]
            after = replace(before, candidate=sides[0], opponent=sides[1])
            content = to_json(replace(after, opponent_first=orders[0], candidate_first=orders[1]))
            conn.execute(report_rows.update().where(report_rows.c.id == row.id).values(content=content))


# A benchmark's run that has fewer questions left has no score.
MIN_BENCHMARK_ROWS = 10
# The opponent's name where nothing is live and the untrained model cannot answer.
COMMONEST_ANSWER = "the commonest answer"


@dataclass(frozen=True)
class ReportSummary:
    """A finished report's verdict and totals."""

    verdict: Verdict
    dimensions: dict[str, tuple[float, float]]  # The opponent's mean, and the candidate's.
    learned: int = 0  # Rows that a model was trained on. The verdict leaves out these and the deleted.
    deleted: int = 0
    unscored: str | None = None  # How many questions the judge left without a score, and why.
    culprit: FailingField | None = None


@dataclass(frozen=True)
class PaidModelComparison:
    """The training against a takeover's paid model, on the questions that the paid model had answered."""

    model: str
    questions: int
    unreviewed: int  # Questions on which the paid model's own answer counts as the right one.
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
class ScoringSetup:
    """The pipeline's graders, rubric and field rules, frozen when the test began."""

    graders: list[Grader] = field(default_factory=list)
    rubric_id: str | None = None
    rubric: Rubric | None = None  # With its model. None where no LLM judges.
    left_out: int = 0  # Held-back questions that nothing could score.
    fields: dict[str, FieldRule] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    """A test or a benchmark's run. `yardstick` and `terms`, named for their columns, say how it is scored."""

    id: str
    workspace_id: str
    training_id: str
    benchmark_id: str | None  # None for the test.
    opponent_id: str | None  # None for the base model, and for the commonest answer.
    opponent_name: str
    yardstick: JudgeSpec
    terms: ScoringSetup
    max_tokens: int
    size: int
    status: Literal["open", "done", "failed"]
    summary: ReportSummary | None
    against_model: PaidModelComparison | None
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
        return self.opponent_id is None and self.opponent_name == COMMONEST_ANSWER

    @property
    def unscored(self) -> str | None:
        return self.summary.unscored if self.summary else None

    @property
    def whole(self) -> Verdict | None:
        """The verdict, if every remaining row was scored. The rows that a model fails to answer are not random."""
        found = self.verdict
        return found if found and not found.rows_failed and found.rows_scored >= MIN_BENCHMARK_ROWS else None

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
            return None if self.whole else f"Fewer than {MIN_BENCHMARK_ROWS} questions remain, so there is no score."
        return f"Not every question was scored, so there is no score. {self.unscored or ''}".strip()


def open_report(
    conn: Connection, questions: Sequence[Mapping[str, Any]], yardstick: JudgeSpec, terms: ScoringSetup, **columns: Any
) -> None:
    """Each question has a `sample_id`, a `feedback_id`, a `question_key`, an `answer_key` and a `conversation`."""
    report_id = new_id("rep")
    fixed = {"id": report_id, "yardstick": to_json(yardstick), "size": len(questions), "created_at": clock.now()}
    fixed["terms"] = to_json(terms)
    conn.execute(reports.insert().values(**columns, **fixed, status="open", prompt_tokens=0, completion_tokens=0))
    pending = {"report_id": report_id, "status": "pending"}
    rows = [{**question, **pending, "position": position} for position, question in enumerate(questions, 1)]
    insert_all(conn, report_rows, rows)


def add_usage(conn: Connection, report: Report, prompt_tokens: int, completion_tokens: int) -> None:
    usage = {
        "prompt_tokens": reports.c.prompt_tokens + prompt_tokens,
        "completion_tokens": reports.c.completion_tokens + completion_tokens,
    }
    conn.execute(reports.update().where(reports.c.id == report.id).values(usage))


def finish(
    conn: Connection,
    report: Report,
    against_model: PaidModelComparison | None,
    baseline: Verdict | None = None,
    culprit: FailingField | None = None,
) -> None:
    """`baseline` is the training against the commonest answer, where it has to beat that besides its opponent."""
    summarise(conn, report, baseline, culprit)
    done: dict[str, Any] = {"status": "done", "finished_at": clock.now()}
    done["against_model"] = against_model and to_json(against_model)
    conn.execute(reports.update().where(reports.c.id == report.id).values(done))


def summarise(
    conn: Connection, report: Report, baseline: Verdict | None = None, culprit: FailingField | None = None
) -> None:
    """Computes the verdict from the report's rows, and stores it."""
    all_rows = rows_of(conn, report.id)
    errors = Counter(row.fault for row in all_rows)
    rows = [row for row in all_rows if row.fault not in ("learned", "deleted")]
    found, unscored = verdict.decide([row.scores for row in rows]), _why_unscored(rows)
    if against := found if report.faces_commonest and not report.benchmark_id else baseline:
        found = verdict.with_baseline(found, against)
    if unscored and not found.sound:
        found = replace(found, reason=f"{found.reason} {unscored}")
    summary = ReportSummary(found, _dimensions(rows), errors["learned"], errors["deleted"], unscored, culprit)
    conn.execute(reports.update().where(reports.c.id == report.id).values(summary=to_json(summary)))


def abandon(conn: Connection, training_id: str) -> None:
    """Marks a training's open reports as failed."""
    unfinished = (reports.c.training_id == training_id, reports.c.status == "open")
    pending = (
        report_rows.c.report_id.in_(sa.select(reports.c.id).where(*unfinished)),
        report_rows.c.status == "pending",
    )
    conn.execute(report_rows.update().where(*pending).values(status="failed", fault="not_finished"))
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
        erase_answers(conn, report.id, candidate=ours, opponent=theirs)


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
