"""A training in its forms: in a pipeline's list, as a version, as a record, and in detail."""

from datetime import datetime
from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tuneloop.api import training_views
from tuneloop.api.openapi.replies.common import Null, Object, Off, Sentence, Total, Zero, about
from tuneloop.api.openapi.replies.reports import BenchmarkRun, Figures, ReportStatus, Serving, TestOutcome, Trials
from tuneloop.api.openapi.replies.tasks import WithTask
from tuneloop.evaluation import verdict
from tuneloop.evaluation.policies import Policy
from tuneloop.models.interface import KindName, Method
from tuneloop.samples.filters import Conditions, Definition
from tuneloop.trainings.explanations import Explanation, Outcome
from tuneloop.trainings.records import Progress

State = Annotated[str, Field(json_schema_extra={"enum": [*dict.fromkeys(training_views.STATES.values())]})]
Decision = Literal["auto_promoted", "promoted", "auto_rejected", "rejected", "expired", "rolled_back"]
Role = Literal["main", "second"]


class Lineage(TypedDict):
    """What it started from, and which samples it had."""

    trained_from: Literal["versions", "base"]
    built_on: list[int]
    served_as: Literal["adapter"]
    new_samples: int
    carried_samples: int
    carried_from_attempts: list[int]
    replayed_samples: int
    learned_before: int
    rebuild: bool
    learned_deleted_conversation: bool
    from_base_reason: (
        Literal["first_version", "challenger", "rebuild", "model_cannot_build_on", "line_learned_deleted"] | None
    )


class FrozenDataset(Definition):
    id: str
    name: str
    revision: int


class Selection(TypedDict):
    """The pipeline's selection when the training began."""

    tags: list[str]
    conditions: Conditions
    datasets: list[FrozenDataset]


class _Training(TypedDict):
    seq: Annotated[int, about("Its number in its pipeline.")]
    state: State
    progress: Progress | None
    base_model_id: str
    model_kind: KindName
    model_family: str | None
    train_rows: int
    holdout_rows: int
    lineage: Lineage
    trained_on: Selection
    tested: bool
    verdict: TestOutcome | None
    evaluation_id: Annotated[str | None, about("Its test.")]
    checkpoint_id: Annotated[str | None, about("Null unless its weights are stored.")]
    decision: Decision | None
    decided_at: datetime | None
    version_no: int | None
    last_reason: Sentence
    last_error: str | None
    gpu_seconds: Annotated[int, about("Metered seconds, on any processor.")]
    cost_cents: int
    sample_scoring_cents: int
    created_at: datetime
    finished_at: datetime | None
    billed_candidate_up_to: Off
    cost_up_to: Off
    cost_includes_candidate_ceiling: Off
    comparison_returned_cents: Zero


class MissedBar(TypedDict):
    key: verdict.BarKey
    what: Sentence
    needed: float | None
    got: float | None


class _Standing(TypedDict):
    model_role: Role
    builds_on_version: int | None
    compared_with: Annotated[
        Literal["version", "original", "commonest_answer"] | None, about("Its opponent; original is the base model.")
    ]
    compared_with_version: int | None
    missed_bar: MissedBar | None
    explanation: Explanation


class TrainingSummary(_Training, _Standing, Figures):
    attempt: Annotated[int, about("Its number in its pipeline.")]
    run_id: Annotated[str, about("The training's ID.")]
    trigger: Literal["data", "schedule", "manual", "challenger", "rebuild"]
    method: Method
    outcome: Outcome
    version: int | None
    reason: Sentence
    sample_scored: int
    sample_picked: int
    train_rows_by_judge: int


class OpenTraining(TrainingSummary):
    """One that is running, or waits for a person."""

    since: datetime
    started_at: datetime
    will_be_version: int
    competed: bool


class Version(TrainingSummary):
    deployment_id: Annotated[str | None, about("What an alias points at. Null once its weights are deleted.")]
    is_live: bool
    promoted_at: datetime
    compared_at: datetime | None
    benchmark_score: float | None
    benchmark_rows: int | None
    benchmark_rows_total: int | None
    benchmark_status: ReportStatus | None
    benchmark_comparable: bool


class Recipe(TypedDict):
    """An encoder has no LoRA, and its learning rate and epochs are null unless the pipeline sets them."""

    method: Method
    learning_rate: float | None
    num_train_epochs: int | None
    lora_rank: int | None
    lora_alpha: int | None
    seed: int
    custom: bool
    description: Sentence


class Training(_Training, WithTask):
    """A fine-tuning and its test. Its task is as it was when it began."""

    id: str
    rule_id: str
    rule_name: str
    workspace_id: str
    rule_revision: int
    trigger: Literal["rows", "cadence", "manual", "challenger", "rebuild"]
    model_role: Role
    recipe: Recipe
    trials: Trials
    fired_reason: Sentence
    state_entered_at: datetime
    updated_at: datetime
    attempts: Annotated[int, about("Counts the times that it was resumed or tested again.")]
    error_code: str | None
    error_next_step: str | None
    billed_training_cents: int
    billed_candidate_cents: int
    spent_eval_cents: int
    benchmark_spent_cents: int
    training_job_id: str
    attempt_no: int
    checkpoint_step: int | None
    training_eval_loss: Annotated[float | None, about("On the practice questions.")]
    trained_steps: int | None
    training_summary: str | None
    candidate_deployment_id: str | None
    benchmark_run_id: str | None
    alias_name: str | None
    alias_written_at: datetime | None
    serving_before: Serving | None
    rollback_available_until: datetime | None
    decided_by: str | None
    review_deadline_at: datetime | None
    candidate_seq: Zero
    recipe_note: Null
    recipe_of_version: Null
    next_poll_at: Null
    train_dataset_id: Null
    holdout_dataset_id: Null
    job_status: Null
    queue_deadline_at: Null
    candidate_name: Null
    candidate_status: Null
    candidate_deadline_at: Null
    candidate_cleanup_at: Null
    auto_promote_at: Null


class ListedTraining(Training):
    attempt: TrainingSummary


class TrainingPage(TypedDict):
    runs: list[ListedTraining]
    total: Total


class TrainingSummaryPage(TypedDict):
    attempts: list[TrainingSummary]
    total: Total


class Measurement(TypedDict):
    """The test, or one benchmark, as the policy saw it."""

    kind: Literal["holdout", "benchmark"]
    benchmark_id: str | None
    benchmark_name: str | None
    benchmark_run_id: str | None
    items_digest: Null
    priority: int | None
    weight: float
    delta: float | None
    outcome: Literal["better", "worse", "same", "no_score", "not_better", "inconclusive"]
    reason: Sentence
    within_chance: NotRequired[bool]


class Ruling(TypedDict):
    """What the policy made of the results. All is null or absent until it has seen them."""

    policy: Policy | None
    k: int | None
    verdict: verdict.Outcome | None
    reason: str | None
    weighted_delta: float | None
    measurements: list[Measurement]
    decided_by: NotRequired[Policy]
    auto_promote_allowed: NotRequired[bool]


class Promotion(Ruling):
    outcome: Outcome
    decision: Decision | None


class Event(TypedDict):
    seq: int
    ts: datetime
    from_state: State | None
    to_state: State
    reason: Sentence
    error_code: str | None
    detail: Object
    actor: str


class BenchmarkRunName(TypedDict):
    benchmark_id: str
    name: str
    run_id: Annotated[str, about("The benchmark run's ID.")]
    status: ReportStatus


class Links(TypedDict):
    training_job_url: Null
    candidate_url: Null
    evaluation_url: Null
    benchmark_url: Null


class Actions(TypedDict):
    """Exactly those that are true would succeed."""

    promote: bool
    reject: bool
    rollback: bool
    cancel: bool
    retest: bool


class Cost(TypedDict):
    training_cents: int
    comparison_cents: int
    scoring_cents: int
    benchmark_cents: int
    sample_scoring_cents: int
    total_cents: int
    up_to: Off
    comparison_returned_cents: Zero


class TrainingDetail(_Standing):
    run: Training
    timeline: list[Event]
    benchmark: BenchmarkRun | None
    benchmark_runs: list[BenchmarkRunName]
    links: Links
    available_actions: Actions
    promote_needs_force: bool
    promotion: Promotion
    verdict_checks: Annotated[list[verdict.Bar] | None, about("The six bars.")]
    verdict_checks_withheld: Null
    cost: Cost
    traces_filter_attempt: Literal[True]


class Decided(TypedDict):
    run: Training
    serving: Annotated[Serving | None, about("What answers now, if that has changed.")]


class CurvePoint(TypedDict):
    step: int
    train_loss: float
    check_loss: Annotated[float | None, about("On the practice questions.")]


class Curve(TypedDict):
    run_id: str
    points: list[CurvePoint]
    kept_step: int | None
    trained_steps: int | None
    planned_steps: int | None
    keeps_last: Off
    reason: Annotated[str | None, about("Why there are no points.")]
