"""Trainings as they go on the wire, where one is an attempt or a run, and its opponent is the incumbent."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal

from typing_extensions import TypedDict

from tuneloop.api import runbios
from tuneloop.api.common import Json, Sentence, Total
from tuneloop.api.reports.replies import (
    BenchmarkRun,
    Figures,
    ReportStatus,
    Serving,
    TestOutcome,
    Trials,
    benchmark_sentence,
    serving,
)
from tuneloop.api.tasks import WithTask
from tuneloop.api.views import ABSENT, Absent, From, Inline, Payload, View, about, documented_as, same
from tuneloop.costs.meter import Spent
from tuneloop.evaluation import verdict
from tuneloop.evaluation.policies import Policy
from tuneloop.evaluation.reports import Report
from tuneloop.evaluation.verdict import Outcome as VerdictOutcome
from tuneloop.models import kinds
from tuneloop.models.interface import KindName, Method
from tuneloop.operations.overview import TrainingDetails
from tuneloop.samples.filters import Conditions, Definition
from tuneloop.trainings import action_rules, records
from tuneloop.trainings.explanations import Explanation, Outcome
from tuneloop.trainings.records import Plan, Progress

State = Literal[
    "built", "training", "checkpoint_ready", "evaluating", "awaiting_review", "promoted",
    "rolled_back", "rejected", "expired", "superseded", "cancelled", "budget_stopped", "failed",
]  # fmt: skip
Decision = Literal["auto_promoted", "promoted", "auto_rejected", "rejected", "expired", "rolled_back"]
Role = Literal["main", "second"]
Opponent = Literal["version", "original", "commonest_answer"]
FromBase = Literal["first_version", "challenger", "rebuild", "model_cannot_build_on", "line_learned_deleted"]
SummaryTrigger = Literal["data", "schedule", "manual", "challenger", "rebuild"]
Trigger = Literal["rows", "cadence", "manual", "challenger", "rebuild"]

STATES: dict[records.State, State] = {
    "queued": "built",
    "training": "training",
    "trained": "checkpoint_ready",
    "testing": "evaluating",
    "waiting": "awaiting_review",
    "version": "promoted",
    "rolled_back": "rolled_back",
    "turned_down": "rejected",
    "rejected": "rejected",
    "expired": "expired",
    "superseded": "superseded",
    "cancelled": "cancelled",
    "over_limit": "budget_stopped",
    "failed": "failed",
}
_DECISIONS: dict[records.State, Decision] = {
    "turned_down": "auto_rejected",
    "rejected": "rejected",
    "expired": "expired",
    "rolled_back": "rolled_back",
}
_TRIGGERS: dict[records.Trigger, tuple[SummaryTrigger, Trigger]] = {
    "samples": ("data", "rows"),
    "schedule": ("schedule", "cadence"),
    "manual": ("manual", "manual"),
    "second_model": ("challenger", "challenger"),
    "rebuild": ("rebuild", "rebuild"),
}
_FROM_BASE: dict[records.FromBase, FromBase] = {
    "first_version": "first_version",
    "second_model": "challenger",
    "rebuild": "rebuild",
    "changed_settings": "model_cannot_build_on",
    "never_continues": "model_cannot_build_on",
    "line_learned_deleted": "line_learned_deleted",
    "line_learned_set_aside": "model_cannot_build_on",
}

_entry = From[TrainingDetails]()
_training = _entry.part(lambda e: e.training)
_plan = _entry.part(lambda e: e.training.plan)
_result = _entry.optional(lambda e: e.training.result)
_test = _entry.optional(lambda e: e.test)
_spent = From[Spent]()
_benchmark_run = From[Report | None]().optional(lambda r: r)


def decision(training: records.Training) -> Decision | None:
    if training.state == "version":
        return "auto_promoted" if training.decided_by == records.SYSTEM else "promoted"
    return _DECISIONS.get(training.state)


def _test_outcome(entry: TrainingDetails) -> TestOutcome | None:
    if entry.verdict and entry.training.tested:
        return entry.verdict.outcome
    return None if entry.training.open else "not_evaluated"


def _opponent(test: Report) -> Opponent:
    return "version" if test.opponent_id else "commonest_answer" if test.faces_commonest else "original"


UNPRICED = "Calls to a model with no known price, which the costs leave out."


def _total_cents(spent: Spent) -> int:
    """The sum of the rounded parts, so that they add up."""
    return sum(round(spent.cents[kind]) for kind in ("training", "testing", "judging", "benchmark", "scoring"))


class Cost(View[Spent], runbios.Cost):
    training_cents: int = _spent(lambda s: round(s.cents["training"]))
    comparison_cents: int = _spent(lambda s: round(s.cents["testing"]))
    scoring_cents: int = _spent(lambda s: round(s.cents["judging"]))
    benchmark_cents: int = _spent(lambda s: round(s.cents["benchmark"]))
    sample_scoring_cents: int = _spent(lambda s: round(s.cents["scoring"]))
    total_cents: int = _spent(_total_cents)
    unpriced_calls: int = _spent(lambda s: s.unpriced_calls, UNPRICED)


class Lineage(View[TrainingDetails]):
    """What it started from, and which samples it had."""

    trained_from: Literal["versions", "base"] = _plan(lambda p: "versions" if p.parent_id else "base")
    built_on: list[int] = _plan(lambda p: p.built_on)
    served_as: Literal["adapter"] = "adapter"
    new_samples: int = _plan(lambda p: p.new)
    carried_samples: int = _plan(lambda p: p.carried)
    carried_from_attempts: list[int] = _plan(lambda p: p.carried_from)
    replayed_samples: int = _plan(lambda p: p.replayed)
    learned_before: int = _plan(lambda p: p.learned_before)
    rebuild: bool = _plan(lambda p: p.trigger == "rebuild")
    learned_deleted_conversation: bool = _entry(lambda e: e.training.id in e.history.deleted)
    from_base_reason: FromBase | None = _plan(lambda p: _FROM_BASE[p.from_base] if p.from_base else None)


class FrozenDataset(Definition):
    id: str
    name: str
    revision: int


class Selection(TypedDict):
    """The pipeline's selection when the training began."""

    tags: list[str]
    conditions: Conditions
    datasets: list[FrozenDataset]


class _Training(View[TrainingDetails], runbios.TrainingCharges):
    seq: int = _training(lambda t: t.number, "Its number in its pipeline.")
    state: State = _training(lambda t: STATES[t.state])
    progress: Progress | None = _training(lambda t: t.progress)
    base_model_id: str = _plan(lambda p: p.base.id)
    model_kind: KindName = _plan(lambda p: p.base.kind)
    model_family: str | None = _plan(lambda p: p.family)
    train_rows: int = _plan(lambda p: p.rows)
    holdout_rows: int = _plan(lambda p: p.held_back)
    lineage: Lineage = _entry(Lineage)
    trained_on: Annotated[Json, documented_as(Selection)] = _plan(lambda p: p.selection)
    tested: bool = _training(lambda t: t.tested)
    verdict: TestOutcome | None = _entry(_test_outcome)
    evaluation_id: str | None = _test(lambda r: r.id, "Its test.")
    checkpoint_id: str | None = _training(
        lambda t: t.id if t.has_weights else None, "Null unless its weights are stored."
    )
    decision: Decision | None = _training(decision)
    decided_at: datetime | None = _training(lambda t: t.decided_at)
    version_no: int | None = _training(lambda t: t.version)
    last_reason: Sentence = _training(lambda t: t.reason)
    last_error: str | None = _training(lambda t: t.error_code and t.reason)
    gpu_seconds: int = _entry(lambda e: round(e.spent.seconds), "Metered seconds, on any processor.")
    cost_cents: int = _entry(lambda e: _total_cents(e.spent))
    unpriced_calls: int = _entry(lambda e: e.spent.unpriced_calls, UNPRICED)
    sample_scoring_cents: int = _entry(lambda e: round(e.spent.cents["scoring"]))
    created_at: datetime = _training(lambda t: t.created_at)
    finished_at: datetime | None = _training(lambda t: None if t.open else t.live_at or t.state_since)


class MissedBar(TypedDict):
    key: verdict.BarKey
    what: Sentence
    needed: float | None
    got: float | None


def _missed_bar(found: verdict.Verdict | None) -> MissedBar | None:
    if not (found and (bar := found.first_missed)):
        return None
    return {"key": bar.key, "what": found.reason, "needed": bar.needed, "got": bar.got}


class _Matchup(View[TrainingDetails]):
    """Which model it trained, on which version, against which, and the bar that it missed."""

    model_role: Role = _training(lambda t: "second" if t.is_second else "main")
    builds_on_version: int | None = _plan(lambda p: p.built_on[-1] if p.built_on else None)
    compared_with: Opponent | None = _test(_opponent, "Its opponent; original is the base model.")
    compared_with_version: int | None = _entry(lambda e: e.opponent.version if e.opponent else None)
    missed_bar: MissedBar | None = _entry(lambda e: _missed_bar(e.verdict))
    explanation: Explanation = same()


class TrainingSummary(_Training, _Matchup):
    figures: Inline[Figures] = _entry(lambda e: Figures(e.verdict))
    attempt: int = _training(lambda t: t.number, "Its number in its pipeline.")
    run_id: str = _training(lambda t: t.id, "The training's ID.")
    trigger: SummaryTrigger = _plan(lambda p: _TRIGGERS[p.trigger][0])
    method: Method = _plan(lambda p: p.recipe.method)
    outcome: Outcome = same()
    version: int | None = _training(lambda t: t.version)
    reason: Sentence = _training(lambda t: t.reason)
    sample_scored: int = _entry(lambda e: e.spent.scored)
    sample_picked: int = _entry(lambda e: e.spent.picked)
    train_rows_by_judge: int = _plan(lambda p: p.unreviewed)


class OpenTraining(TrainingSummary):
    """One that is running, or waits for a person."""

    since: datetime = _training(lambda t: t.state_since)
    started_at: datetime = _training(lambda t: t.created_at)
    will_be_version: int = _entry(lambda e: len(e.history.versions) + 1)
    competed: bool = _training(lambda t: t.tested)


class VersionBenchmark(View[Report | None]):
    """A version's run on its pipeline's primary benchmark."""

    benchmark_score: float | None = _benchmark_run(lambda r: r.whole.candidate_mean if r.whole else None)
    benchmark_rows: int | None = _benchmark_run(lambda r: r.verdict.rows_scored if r.verdict else None)
    benchmark_rows_total: int | None = _benchmark_run(lambda r: r.size)
    benchmark_status: ReportStatus | None = _benchmark_run(lambda r: r.status)
    benchmark_comparable: bool = From[Report | None]()(lambda r: bool(r and r.whole))


class Version(TrainingSummary):
    deployment_id: str | None = _training(
        lambda t: t.id if t.has_weights else None, "What an alias points at. Null once its weights are deleted."
    )
    is_live: bool = _entry(lambda e: e.training == e.history.live)
    promoted_at: Annotated[datetime | None, documented_as(datetime)] = _training(lambda t: t.live_at)
    compared_at: datetime | None = _test(lambda r: r.created_at)
    benchmark: Inline[VersionBenchmark] = VersionBenchmark(None)


_Whole = Annotated[float | None, documented_as(int | None)]
_recipe = From[Plan]()
_number = _recipe.part(lambda p: kinds.of(p.base).values(p.recipe))


class Recipe(View[Plan]):
    """An encoder has no LoRA, and its learning rate and epochs are null unless the pipeline sets them."""

    method: Method = _recipe(lambda p: p.recipe.method)
    learning_rate: float | None = _number(lambda n: n["learning_rate"])
    num_train_epochs: _Whole = _number(lambda n: n["epochs"])
    lora_rank: _Whole = _number(lambda n: n["lora_rank"])
    lora_alpha: _Whole = _number(lambda n: n["lora_alpha"])
    seed: int = _recipe(lambda p: p.recipe.seed)
    custom: bool = _recipe(lambda p: p.custom_recipe)
    description: Sentence = _recipe(lambda p: kinds.of(p.base).describe(p.recipe))


def _serving_before(entry: TrainingDetails) -> Serving | None:
    replaced = entry.history.find(entry.training.replaced_id)
    return serving(entry.history.pipeline.model_name, replaced) if replaced else None


class Training(_Training, runbios.Training):
    """A fine-tuning and its test. Its task is as it was when it began."""

    id: str = _training(lambda t: t.id)
    rule_id: str = _training(lambda t: t.pipeline_id)
    rule_name: str = _entry(lambda e: e.history.pipeline.settings.name)
    workspace_id: str = _training(lambda t: t.workspace_id)
    rule_revision: int = _plan(lambda p: p.revision)
    trigger: Trigger = _plan(lambda p: _TRIGGERS[p.trigger][1])
    model_role: Role = _training(lambda t: "second" if t.is_second else "main")
    task: Inline[WithTask] = _plan(lambda p: WithTask(p.task))
    recipe: Recipe = _plan(Recipe)
    trials: Trials = _training(lambda t: t.result.trials if t.result else ())
    fired_reason: Sentence = _plan(lambda p: p.why)
    state_entered_at: datetime = _training(lambda t: t.state_since)
    updated_at: datetime = _training(lambda t: t.state_since)
    attempts: int = _training(lambda t: t.lease, "Counts the times that it was resumed or tested again.")
    error_code: str | None = _training(lambda t: t.error_code)
    error_next_step: str | None = _entry(lambda e: e.training.error_code and e.explanation.next)
    billed_training_cents: int = _entry(lambda e: round(e.spent.cents["training"]))
    billed_candidate_cents: int = _entry(lambda e: round(e.spent.cents["testing"]))
    spent_eval_cents: int = _entry(lambda e: round(e.spent.cents["judging"]))
    benchmark_spent_cents: int = _entry(lambda e: round(e.spent.cents["benchmark"]))
    training_job_id: str = _training(lambda t: t.id)
    attempt_no: int = _training(lambda t: t.number)
    checkpoint_step: int | None = _result(lambda r: r.kept_step)
    training_eval_loss: float | None = _result(lambda r: r.practice_loss, "On the practice questions.")
    trained_steps: int | None = _result(lambda r: r.steps)
    training_summary: str | None = _training(lambda t: t.result.summary(t.plan.rows) if t.result else None)
    candidate_deployment_id: str | None = _training(lambda t: t.id if t.version else None)
    benchmark_run_id: str | None = _entry(lambda e: next((r.id for r in e.reports.values() if r.benchmark_id), None))
    alias_name: str | None = _entry(lambda e: e.history.pipeline.model_name if e.training.version else None)
    alias_written_at: datetime | None = _training(lambda t: t.live_at)
    serving_before: Serving | None = _entry(_serving_before)
    rollback_available_until: datetime | None = _training(
        lambda t: action_rules.rollback_deadline(t) if t.replaced_id else None
    )
    decided_by: str | None = _training(lambda t: t.decided_by)
    review_deadline_at: datetime | None = _training(action_rules.review_deadline)


class ListedTraining(Training):
    attempt: TrainingSummary = _entry(TrainingSummary)


class TrainingPage(TypedDict):
    runs: list[ListedTraining]
    total: Total


class TrainingSummaryPage(TypedDict):
    attempts: list[TrainingSummary]
    total: Total


class Measurement(runbios.Measurement):
    """The test, or one benchmark, as the policy saw it."""

    kind: Literal["holdout", "benchmark"]
    benchmark_id: str | None = None
    benchmark_name: str | None = None
    benchmark_run_id: str | None = None
    priority: int | None = None
    weight: float = 1.0
    delta: float | None
    outcome: Literal["better", "worse", "same", "no_score", "not_better", "inconclusive"]
    reason: Sentence
    within_chance: bool | Absent = ABSENT


class Ruling(Payload):
    """What the policy made of the results. All is null or absent until it has seen them."""

    policy: Policy | None = None
    k: int | None = None
    verdict: VerdictOutcome | None = None
    reason: str | None = None
    weighted_delta: float | None = None
    measurements: tuple[Measurement, ...] = ()
    decided_by: Policy | Absent = ABSENT
    auto_promote_allowed: bool | Absent = ABSENT


def ruling(entry: TrainingDetails) -> Ruling | None:
    assessment, found = entry.training.assessment, entry.verdict
    if not (assessment and found):
        return None
    test = Measurement(
        kind="holdout", delta=found.mean_change, outcome="worse" if found.worse else found.outcome, reason=found.reason
    )
    benchmarks = [
        Measurement(
            kind="benchmark",
            benchmark_id=result.id,
            benchmark_name=result.name,
            benchmark_run_id=entry.reports[result.id].id if result.id in entry.reports else None,
            priority=result.priority,
            weight=result.weight,
            delta=result.change,
            outcome=result.outcome,
            reason=benchmark_sentence(result),
            within_chance=result.within_chance,
        )
        for result in assessment.benchmarks
    ]
    return Ruling(
        policy=assessment.policy,
        k=assessment.k,
        verdict=found.outcome,
        reason=assessment.ruling.reason,
        weighted_delta=assessment.ruling.weighted_change,
        measurements=(test, *benchmarks),
        decided_by=assessment.policy,
        auto_promote_allowed=assessment.ruling.action == "go_live",
    )


class Promotion(View[TrainingDetails]):
    ruling: Inline[Ruling] = _entry(lambda e: ruling(e) or Ruling())
    outcome: Outcome = same()
    decision: Decision | None = _training(decision)


_event = From[records.TimelineEvent]()


class Event(View[records.TimelineEvent]):
    seq: int
    ts: datetime = _event(lambda e: e.at)
    from_state: State | None
    to_state: State = _event(lambda e: STATES[e.state])
    reason: Sentence = same()
    error_code: str | None = same()
    detail: Json = _event(lambda _: {})
    actor: str = same()


_run = From[BenchmarkRun]()


class BenchmarkRunName(View[BenchmarkRun]):
    benchmark_id: str = same()
    name: str = _run(lambda r: r.benchmark_name)
    run_id: str = _run(lambda r: r.id, "The benchmark run's ID.")
    status: ReportStatus = same()


class Actions(TypedDict):
    """Exactly those that are true would succeed."""

    promote: bool
    reject: bool
    rollback: bool
    cancel: bool
    retest: bool


class TrainingDetail(_Matchup, runbios.TrainingDetail):
    run: Training = _entry(Training)
    timeline: list[Event]
    benchmark: BenchmarkRun | None
    benchmark_runs: list[BenchmarkRunName]
    available_actions: Annotated[Mapping[action_rules.Action, bool], documented_as(Actions)]
    promote_needs_force: bool
    promotion: Promotion = _entry(Promotion)
    verdict_checks: list[verdict.Bar] | None = _entry(lambda e: e.verdict.bars if e.verdict else None, "The six bars.")
    cost: Cost = _entry(lambda e: Cost(e.spent))


class Decided(TypedDict):
    """A training after a person has acted on it."""

    run: Training
    serving: Annotated[Serving | None, about("What answers now, if that has changed.")]


class CurvePoint(TypedDict):
    step: int
    train_loss: float
    check_loss: Annotated[float | None, about("On the practice questions.")]


class Curve(runbios.Curve):
    run_id: str
    points: list[CurvePoint]
    kept_step: int | None
    trained_steps: int | None
    planned_steps: int | None
    reason: Annotated[str | None, about("Why there are no points.")]
