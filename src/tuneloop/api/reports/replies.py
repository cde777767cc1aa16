"""Reports as they go on the wire: a test is an evaluation, the opponent the incumbent, a right answer a reference."""

from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from typing_extensions import TypedDict

from tuneloop.api import runbios
from tuneloop.api.common import Json, Sentence, Total
from tuneloop.api.tasks import WithTask
from tuneloop.api.views import From, Inline, View, about, documented_as, same
from tuneloop.evaluation import benchmarks, report_search, reports, verdict
from tuneloop.evaluation.grader_rules import Rule
from tuneloop.evaluation.grading import Grader
from tuneloop.evaluation.judges import interface as judges
from tuneloop.evaluation.policies import BenchmarkResult
from tuneloop.evaluation.report_search import ReportItem
from tuneloop.evaluation.rubrics import Dimension
from tuneloop.evaluation.verdict import Outcome
from tuneloop.models.interface import Trial
from tuneloop.operations import comparisons
from tuneloop.operations.overview import TrainingDetails
from tuneloop.prompts.conversation import Message, ToolCall
from tuneloop.samples.scores import PASS, passes
from tuneloop.store.database import Connection
from tuneloop.trainings.records import Training

ReportStatus = Literal["open", "done", "failed"]
TestOutcome = Literal["better", "not_better", "inconclusive", "not_evaluated"]
Winner = Literal["candidate", "incumbent", "tie"]
Trials = Annotated[
    tuple[Trial, ...], about("What the training chose among. Empty for a decoder, and until it has trained.")
]
SampleId = Annotated[str | None, about("Null once the sample is deleted.")]

_WINNERS: dict[judges.Winner, Winner] = {"candidate": "candidate", "opponent": "incumbent", "tie": "tie"}
_RIGHT_ANSWERS: dict[str | None, Literal["good", "correction", "gold"]] = {"corrected": "correction", "gold": "gold"}
# Why a row has no score: its code on the wire, and its sentence.
_ROW_ERRORS = {
    "deleted": ("unreadable", "Its sample was deleted, so it is left out."),
    "learned": ("unprepared", "One of the two models had learned this question, so it is left out."),
    "candidate_unanswered": ("candidate_unanswered", "The new model could not answer it."),
    "opponent_unanswered": ("incumbent_unanswered", "The opponent could not answer it."),
    "unscored": ("scorer_failed", "The judge gave no score that could be read."),
    "not_finished": ("run_ended", "The training ended before it was asked."),
}


class TrainingReport(NamedTuple):
    """A report with the training that it is about."""

    entry: TrainingDetails
    report: reports.Report


_both = From[TrainingReport]()
_report = _both.part(lambda b: b.report)
_training = _both.part(lambda b: b.entry.training)
_verdict = From[verdict.Verdict | None]().optional(lambda v: v)
_paid = From[reports.PaidModelComparison]()
_baseline = From[verdict.Baseline]()
_regression = From[report_search.Regression]()
_answer = From[reports.ScoredAnswer]().optional(lambda s: s.answer)
_item = From[ReportItem]()
_row = _item.part(lambda i: i.row)


def rate(count: int, total: int) -> float | None:
    return count / total if total else None


def passed(score: float | None) -> bool | None:
    return None if score is None else passes(score)


class Scores(View[verdict.Verdict | None]):
    wins: int | None = _verdict(lambda v: v.wins)
    losses: int | None = _verdict(lambda v: v.losses)
    ties: int | None = _verdict(lambda v: v.ties)
    win_rate: float | None = _verdict(lambda v: v.win_rate, "Of the questions that are not ties.")
    incumbent_mean: float | None = _verdict(lambda v: v.opponent_mean, "The opponent's mean score, from 0 to 1.")
    candidate_mean: float | None = _verdict(lambda v: v.candidate_mean, "The training's mean score, from 0 to 1.")
    judge_incumbent_mean: float | None = _verdict(lambda v: v.opponent_mean)
    judge_candidate_mean: float | None = _verdict(lambda v: v.candidate_mean)
    mean_delta: float | None = _verdict(lambda v: v.mean_change)
    incumbent_passed: int | None = _verdict(lambda v: v.opponent_passed)
    candidate_passed: int | None = _verdict(lambda v: v.candidate_passed)
    incumbent_pass_rate: float | None = _verdict(lambda v: rate(v.opponent_passed, v.rows_scored))
    candidate_pass_rate: float | None = _verdict(lambda v: rate(v.candidate_passed, v.rows_scored))


class Figures(Scores):
    """A test in numbers. All are null until it is done."""

    rows_scored: int | None = _verdict(lambda v: v.rows_scored)
    rows_failed: int | None = _verdict(lambda v: v.rows_failed)


class Serving(TypedDict):
    """What gives the answers under a name."""

    kind: Annotated[
        Literal["deployment", "serverless_slug", "commonest_answer"],
        about("A training's weights, the base model, or always giving the commonest answer."),
    ]
    name: str
    deployment_id: str | None


class Contestant(Serving):
    """One side of a test."""

    model_version: str | None


class DimensionScore(TypedDict):
    dimension: str
    incumbent: float
    candidate: float
    delta: float


def serving(name: str, version: Training | None) -> Serving:
    """What answers under a name: a training's weights, or else the base model."""
    if version is None:
        return {"kind": "serverless_slug", "name": name, "deployment_id": None}
    return {"kind": "deployment", "name": name, "deployment_id": version.id}


def _opponent(both: TrainingReport) -> Contestant:
    name, version = both.report.opponent_name, both.entry.history.find(both.report.opponent_id)
    opponent: Contestant = {**serving(name, version), "model_version": name if version else None}
    return {**opponent, "kind": "commonest_answer"} if both.report.faces_commonest else opponent


def _candidate(training: Training) -> Contestant:
    version = f"v{training.version}" if training.version else None
    return {**serving(f"training #{training.number}", training), "model_version": version}


def _per_dimension(report: reports.Report) -> list[DimensionScore]:
    return [
        {"dimension": name, "incumbent": theirs, "candidate": ours, "delta": ours - theirs}
        for name, (theirs, ours) in (report.summary.dimensions if report.summary else {}).items()
    ]


class _Report(View[TrainingReport]):
    id: str = _report(lambda r: r.id)
    run_id: str = _training(lambda t: t.id, "The training's ID.")
    workspace_id: str = _report(lambda r: r.workspace_id)
    incumbent_ref: Contestant = _both(_opponent)
    candidate_ref: Contestant = _training(_candidate)
    pass_threshold: float = PASS
    per_dimension: list[DimensionScore] = _report(_per_dimension)
    prompt_tokens: int = _report(lambda r: r.prompt_tokens)
    completion_tokens: int = _report(lambda r: r.completion_tokens)
    spent_cents: int = _both(lambda b: round(b.entry.spent.by_report[b.report.id]))
    unpriced_calls: int = _both(lambda b: b.entry.spent.unpriced_by_report[b.report.id], "Left out of spent_cents.")
    rows_scored: int = _report(lambda r: r.verdict.rows_scored if r.verdict else 0)
    rows_failed: int = _report(lambda r: r.verdict.rows_failed if r.verdict else 0)
    created_at: datetime = _report(lambda r: r.created_at)
    finished_at: datetime | None = _report(lambda r: r.finished_at)


class Decoding(runbios.Decoding):
    temperature: float = 0.0
    max_tokens: int


class Judged(TypedDict):
    """The judge that scores the answers, and how they are decoded."""

    judge_id: Annotated[str | None, about("The rubric that the pipeline named.")]
    judge_name: str
    judge_model: str
    judge_instructions: str
    judge_dimensions: list[Dimension]
    decoding: Decoding


def judged(judge: judges.JudgeSpec, max_tokens: int) -> Judged:
    return {
        "judge_id": None,
        "judge_name": judge.name,
        "judge_model": judge.model,
        "judge_instructions": judge.instructions,
        "judge_dimensions": [Dimension(key, text) for key, text in judge.dimensions.items()],
        "decoding": Decoding(max_tokens=max_tokens),
    }


def _judge_of_test(report: reports.Report) -> Judged:
    judge, terms = judged(report.yardstick, report.max_tokens), report.terms
    if terms.rubric_id and terms.rubric:
        return {**judge, "judge_id": terms.rubric_id, "judge_name": terms.rubric.name}
    return judge


class AgainstModel(View[reports.PaidModelComparison]):
    """The training beside a takeover's model, on the questions that the model had answered."""

    measured: Inline[reports.PaidModelComparison] = _paid(lambda p: p)
    model_pass_rate: float | None = _paid(lambda p: rate(p.model_passed, p.questions))
    candidate_pass_rate: float | None = _paid(lambda p: rate(p.candidate_passed, p.questions))
    summary: Sentence = _paid(lambda p: p.sentence)


class Baseline(View[verdict.Baseline]):
    """A first version against always giving the commonest answer of its training samples."""

    verdict: Outcome = _baseline(lambda b: b.outcome, "No automatic policy puts it live unless this is better.")
    reason: Sentence = same()
    rows_scored: int = same()
    mean: float | None = same("The commonest answer's mean score, from 0 to 1.")
    passed: int = same()
    pass_rate: float | None = _baseline(lambda b: rate(b.passed, b.rows_scored))
    wins: int = same("The questions on which the training beat the commonest answer.")
    losses: int = same()


class Caveat(TypedDict):
    """A reason to trust a report less."""

    code: str
    message: Sentence


class Regression(View[report_search.Regression]):
    """A label or tool on which the training did worse than its opponent."""

    kind: Literal["label", "tool"] = same()
    name: str = same()
    questions: int = same()
    incumbent_passed: int = _regression(lambda r: r.opponent_passed)
    candidate_passed: int = same()


class Margins(View[verdict.Verdict | None]):
    """The thresholds that a training must meet to be better."""

    promote_margin: float = verdict.MEAN_CHANGE
    promote_min_win_rate: float = verdict.MIN_WIN_RATE
    min_holdout_rows: int = verdict.MIN_ROWS
    mean_change_needed: float | None = _verdict(lambda v: v.mean_change_needed)


class FrozenGrader(View[Grader]):
    name: str = same()
    rule: Rule = same()
    weight: float = same()
    when: str | None = same()


_tested = _report.optional(lambda r: r.verdict)


class Report(_Report):
    """A training against its opponent, on held-back samples."""

    status: ReportStatus = _report(lambda r: r.status)
    scores: Inline[Scores] = _report(lambda r: Scores(r.verdict))
    judge: Inline[Judged] = _report(_judge_of_test)
    task: Inline[WithTask] = _training(lambda t: WithTask(t.plan.task))
    split: Literal["holdout"] = "holdout"
    graders: list[FrozenGrader] = _report(lambda r: [FrozenGrader(grader) for grader in r.terms.graders])
    rows_left_out: int = _report(lambda r: r.terms.left_out, "Held-back questions that nothing could score.")
    against_model: AgainstModel | None = _report(lambda r: AgainstModel(r.against_model) if r.against_model else None)
    baseline: Baseline | None = _tested(
        lambda v: Baseline(v.baseline) if v.baseline else None, "Null with a live version, and where the task is text."
    )
    rows_selected: int = _report(lambda r: r.size)
    trainer_eval_loss: float | None = _training(lambda t: t.result.practice_loss if t.result else None)
    trials: Trials = _training(lambda t: t.result.trials if t.result else ())
    warnings: list[Caveat]
    got_worse: list[Regression]
    verdict: TestOutcome | None = _tested(lambda v: v.outcome if v.rows_scored else "not_evaluated")
    verdict_reason: str | None = _tested(lambda v: v.reason)
    margin_used: Margins = _report(lambda r: Margins(r.verdict))
    last_error: str | None = _both(lambda b: b.entry.training.reason if b.report.status == "failed" else None)


def evaluation(conn: Connection, entry: TrainingDetails, report: reports.Report) -> Report:
    """The report of a training's test."""
    items = report_search.items(conn, report)
    regressions = report_search.regressions(report, items, entry.training.plan.task)
    warnings = _warnings(entry, report, items)
    return Report(TrainingReport(entry, report), warnings=warnings, got_worse=list(map(Regression, regressions)))


def _warnings(entry: TrainingDetails, report: reports.Report, items: list[ReportItem]) -> list[Caveat]:
    codes = {"rows_scored": "holdout_too_small", "failures": "many_failures"}
    bars = report.verdict.bars if report.verdict else []
    found = [
        (codes[bar.key], f"{bar.label} {bar.needed:.0f}; this test had {bar.got:.0f}.")
        for bar in bars
        if bar.key in codes and not bar.met
    ]
    if report.unscored:
        found.append(("rows_unscored", report.unscored))
    plan = entry.training.plan
    if plan.unreviewed and plan.recipe.method != "grpo":  # That learns no stored answer.
        sentence = f"No person reviewed {plan.unreviewed:,} of the samples that it trained on."
        found.append(("judge_labelled_training_rows", sentence))
    if (trained := entry.training.result) and trained.shortfall:
        found.append(("training_rows_left_out", trained.shortfall))
    if left_out := report.terms.left_out:
        sentence = f"{left_out:,} held-back questions were left out: they have no right answer, grader or rubric."
        found.append(("rows_left_out", sentence))
    cases = [item.case for item in items if item.case]
    if idle := [grader.name for grader in report.terms.graders if not any(map(grader.applies, cases))]:
        found.append(("graders_not_applied", f"These graders apply to none of the questions: {', '.join(idle)}."))
    results = entry.training.assessment.benchmarks if entry.training.assessment else []
    found += [("holdout_too_small", benchmark_sentence(result)) for result in results if result.within_chance]
    return [{"code": code, "message": message} for code, message in found]


def benchmark_sentence(result: BenchmarkResult) -> str:
    if result.change is None:
        return f"{result.name} has no score. {result.note or 'Not every question of it was scored.'}"
    luck = ", which is within chance" if result.within_chance else ""
    tally = f"{result.wins} won and {result.losses} lost"
    return (
        f"On {result.name} the score changed by {result.change:+.3f}, with {tally}{luck}. {result.note or ''}".strip()
    )


def benchmark_status(report: reports.Report) -> ReportStatus:
    """A run that ended without a score has failed."""
    return "failed" if report.status == "done" and not report.whole else report.status


_whole = _report.optional(lambda r: r.whole)


class BenchmarkRun(_Report):
    """A training against its opponent, on a benchmark. The scores are null unless all that remains of it was scored."""

    benchmark_id: str
    benchmark_name: str
    items_digest: str
    learned_by_version: Annotated[int, about("How many of its questions the training had learned.")]
    status: ReportStatus = _report(benchmark_status)
    scores: Inline[Scores] = _report(lambda r: Scores(r.whole))
    rows_total: int = _report(lambda r: r.size)
    candidate_score: float | None = _whole(lambda v: v.candidate_mean)
    incumbent_score: float | None = _whole(lambda v: v.opponent_mean)
    score_delta: float | None = _whole(lambda v: v.mean_change)
    status_reason: str | None = _report(lambda r: r.why_no_score)
    rows_learned: int = _report(
        lambda r: r.summary.learned if r.summary else 0,
        "Left out of both scores, because either model had learned them.",
    )
    rows_deleted: int = _report(
        lambda r: r.summary.deleted if r.summary else 0, "Left out of both scores, because their samples are gone."
    )
    note: str | None = _report(
        lambda r: r.note, "The rows that are left out, and the rules of test.fields that it followed."
    )


def benchmark_run(conn: Connection, entry: TrainingDetails, report: reports.Report) -> BenchmarkRun:
    benchmark = benchmarks.get(conn, report.workspace_id, report.benchmark_id or "")
    return BenchmarkRun(
        TrainingReport(entry, report),
        benchmark_id=benchmark.id,
        benchmark_name=benchmark.name,
        items_digest=benchmark.digest,
        learned_by_version=comparisons.questions_learned(conn, entry, benchmark.id),
    )


class BenchmarkRunReply(TypedDict):
    benchmark_run: BenchmarkRun


class RightAnswer(TypedDict):
    answer: str
    tool_calls: list[ToolCall] | None
    kind: Literal["good", "correction", "gold"]
    reviewed: Annotated[bool, about("If false it is a model's own answer, and to pass is to agree with it.")]


def right_answer(question: benchmarks.Question | None) -> RightAnswer | None:
    if not (question and question.right_answer):
        return None
    return {
        "answer": question.right_answer.text,
        "tool_calls": question.right_answer.tool_calls or None,
        "kind": _RIGHT_ANSWERS.get(question.vouched_by, "good"),
        "reviewed": bool(question.vouched_by),
    }


_asked = From[benchmarks.Question | None]()


class Asked(View[benchmarks.Question | None]):
    """A question with its right answer."""

    prompt: list[Message] = _asked(lambda q: q.prompt.messages if q else [], "Empty once the sample is deleted.")
    tools: list[Json] | None = _asked(lambda q: q.prompt.tools if q else None)
    reference: RightAnswer | None = _asked(right_answer)


class Score(View[judges.Score]):
    overall: float = From[judges.Score]()(lambda s: s.value)
    dimensions: dict[str, float] = same()
    reason: str = same()


class Answered(View[reports.ScoredAnswer], runbios.Answered):
    """One side's answer to a question, with its score."""

    completion: str | None = _answer(lambda a: a.text)
    tool_calls: list[ToolCall] | None = _answer(lambda a: a.tool_calls or None)
    judge: Score | None = From[reports.ScoredAnswer]()(lambda s: Score(s.score) if s.score else None)
    score: float | None
    passed: bool | None


def _answered(answer: reports.ScoredAnswer | None, score: float | None) -> Answered:
    return Answered(answer or reports.ScoredAnswer(), score=score, passed=passed(score))


class Order(TypedDict):
    winner: Winner
    reason: str


class BothOrders(TypedDict):
    """What an LLM judge said with each answer first. A side wins only if the two agree."""

    incumbent_first: Order
    candidate_first: Order
    winner: Winner
    agreed: bool


def _both_orders(row: reports.ReportRow) -> BothOrders | None:
    first, second = (row.content.opponent_first, row.content.candidate_first) if row.content else (None, None)
    if not (first and second and row.winner):
        return None
    return {
        "incumbent_first": {"winner": _WINNERS[first.winner], "reason": first.reason},
        "candidate_first": {"winner": _WINNERS[second.winner], "reason": second.reason},
        "winner": _WINNERS[row.winner],
        "agreed": first.winner == second.winner,
    }


def _row_error(row: reports.ReportRow) -> str | None:
    if row.content and row.content.why_unscored:
        return row.content.why_unscored
    return _ROW_ERRORS[row.fault][1] if row.fault else None


class _Row(View[ReportItem]):
    id: int = _row(lambda r: r.id)
    ordinal: int = _row(lambda r: r.position)
    asked: Inline[Asked] = _item(lambda i: Asked(i.question))
    incumbent: Answered = _row(lambda r: _answered(r.content.opponent if r.content else None, r.opponent_score))
    candidate: Answered = _row(lambda r: _answered(r.content.candidate if r.content else None, r.candidate_score))
    pairwise: BothOrders | None = _row(_both_orders)
    winner: Winner | None = _row(lambda r: _WINNERS[r.winner] if r.winner else None)
    status: Literal["pending", "done", "failed"] = _row(lambda r: r.status)
    error: str | None = _row(_row_error)
    error_code: str | None = _row(lambda r: _ROW_ERRORS[r.fault][0] if r.fault else None)


class ReportRow(_Row, runbios.ReportRow):
    dataset_item_id: int = _row(lambda r: r.position)
    trace_id: SampleId = _item(lambda i: i.row.sample_id if i.sample_exists else None)


class BenchmarkRunRow(_Row, runbios.Question):
    benchmark_item_id: Annotated[int | None, documented_as(int)] = _item(lambda i: i.frozen_id)
    source_trace_id: SampleId = _item(lambda i: i.row.sample_id if i.sample_exists else None)


class RowCounts(TypedDict):
    total: Total
    searched: Annotated[int | None, about("How many rows q was looked for in.")]


class ReportRowPage(RowCounts):
    items: list[ReportRow]


class BenchmarkRunRowPage(RowCounts):
    items: list[BenchmarkRunRow]
