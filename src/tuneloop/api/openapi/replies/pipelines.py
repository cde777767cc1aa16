"""Pipelines, the catalogue, audits and exports."""

from datetime import datetime
from typing import Annotated, Literal

from typing_extensions import TypedDict

from tuneloop.api.common import Deleted, Named, Sentence, Storage, Total
from tuneloop.api.runbios import Null, Off
from tuneloop.api.samples.replies import Unsaved
from tuneloop.api.tasks import FieldAdvice, TaskDetails
from tuneloop.api.trainings.replies import OpenTraining, Role, TrainingSummary, Version
from tuneloop.api.views import about
from tuneloop.evaluation.policies import Policy
from tuneloop.models.interface import KindName, Method
from tuneloop.operations.overview import SecondState
from tuneloop.pipelines.settings import Schedule, Takeover, TrainingSettings
from tuneloop.prompts.tasks import FieldRule, TaskKind
from tuneloop.samples.filters import Conditions
from tuneloop.trainings.explanations import Outcome
from tuneloop.trainings.planning.next_step import Status


class BaseModel(TypedDict):
    id: str
    name: str
    author: str
    family: str
    kind: KindName
    params_b: Annotated[float, about("Billions of parameters; 0 if unknown.")]
    revision: str | None
    recommended: bool


class UnavailableModel(TypedDict):
    id: str
    name: str
    family: str
    kind: KindName
    reason_code: str
    reason: Sentence


class HeldBackFloor(TypedDict):
    min_rows: int
    default_percent: int
    max_percent: int
    scored_rows: int


class Floors(TypedDict):
    first_version_samples: Annotated[int, about("With those that are held back.")]
    new_samples: int
    held_back: HeldBackFloor


class KindFloors(TypedDict):
    first_version_samples: Annotated[int, about("With those that are held back.")]
    new_samples: Annotated[int | None, about("For each later training. Null where growth_percent decides.")]
    growth_percent: Annotated[int | None, about("It trains again once it has this many percent more samples.")]


class Catalogue(TypedDict):
    models: list[BaseModel]
    unavailable: list[UnavailableModel]
    floors: Annotated[Floors, about("A decoder's.")]
    floors_by_kind: dict[KindName, KindFloors]


class PinnedModel(TypedDict):
    id: str
    revision: str


class TrainWhen(TypedDict):
    schedule: Schedule | None


class PolicyChoice(TypedDict):
    policy: Policy
    k: int | None


class TrainingDefaults(TypedDict):
    learning_rate: float
    lora_rank: int
    lora_alpha: int
    replay_percent: int
    min_epochs: int
    max_epochs: int


class HeldBack(TypedDict):
    percent: int
    min_rows: int
    rows: int
    held_before: int


class Minimums(TypedDict):
    """Progress toward the next training."""

    basis: Literal["first_version", "new_rows"]
    needed: int
    have: int
    short: int
    message: Sentence
    picked_by_judge: int


class OwedRebuild(TypedDict):
    reason: Literal["conversation_deleted"]
    conversations: int
    since: datetime


class Chain(TypedDict):
    """The versions that the live one builds on, and what they learned."""

    versions: list[int]
    live_version: int
    learned_samples: int
    not_learned_samples: int
    rebuild: OwedRebuild | None


class SecondModel(TypedDict):
    model_id: str
    state: SecondState
    for_training: int | None
    last_training: int | None
    own_latest_version: int | None
    reason: Sentence


class AutoScoring(TypedDict):
    enabled: bool
    threshold: float
    status: Literal["scoring", "waiting", "idle", "held", "off"]
    message: Sentence
    held_until: datetime | None
    picked: int
    below_bar: int
    unscored: int


class LiveDeployment(TypedDict):
    status: Literal["serving", "failed"]
    checked_at: datetime
    deployment_id: str


class SpentParts(TypedDict):
    training_cents: int
    test_machine_cents: int
    grading_cents: int
    benchmark_cents: int
    sample_scoring_cents: int


class Totals(TypedDict):
    trainings: int
    trainings_finished: int
    trainings_untested: int
    trainings_by_result: dict[Outcome, int]
    trainings_by_model: dict[Role, int]
    versions: int
    spent_cents: int
    spent_up_to: Off
    spent_so_far: Annotated[bool, about("Whether a training is still adding to it.")]
    scoring_not_yet_in_a_training_cents: int
    spent_parts: SpentParts
    gpu_seconds: int
    first_training_at: datetime | None
    last_training_at: datetime | None


class TestTerms(TypedDict):
    graders: Annotated[list[Named], about("They are also the reward of grpo.")]
    rubric: Named | None
    min_agreement: float | None
    fields: Annotated[dict[str, FieldRule], about("How fields of the answer count, by name.")]


class Methods(TypedDict):
    rows: Annotated[dict[Method, int], about("Before copies, benchmarks' questions and those too long are taken out.")]
    estimated: Annotated[bool, about("Whether the count for grpo is scaled up from the newest samples.")]
    needs: dict[Method, str]
    suggested: Method
    reason: Sentence


class Pipeline(TypedDict):
    """One use case: a model, a selection of samples, when to train and when to go live."""

    rule_id: Annotated[str, about("Its ID.")]
    rule_name: str
    task: Annotated[TaskKind | None, about("The form of the answers. Null where it is not known.")]
    task_details: TaskDetails | None
    own_tag: Annotated[str, about("Its slug, which never changes.")]
    serving_name: Annotated[str, about("The model name under which its live version answers.")]
    workspace_id: str
    revision: Annotated[int, about("Send it as expected_revision to guard against a lost update.")]
    enabled: bool
    use_case: str
    base_model_id: Annotated[str, about("The model that it names, or else the one that its next training would use.")]
    base_model_revision: str
    model_kind: KindName
    model_automatic: Annotated[bool, about("True if it names no model, so that its task chooses.")]
    model_reason: Annotated[str, about("Why it has this model.")]
    challenger_model: Annotated[PinnedModel | None, about("The second model.")]
    tags: list[str]
    datasets: list[Named]
    conditions: Conditions
    train_when: TrainWhen
    promotion: PolicyChoice
    max_versions: int | None
    training: TrainingSettings
    training_defaults: Annotated[TrainingDefaults, about("A decoder's. An encoder's training chooses its own.")]
    methods: Methods
    test: TestTerms
    takeover: Takeover | None
    status: Status
    next_reason: Annotated[str, about("What it is doing, or what it needs next.")]
    next_due_at: datetime | None
    last_checked_at: datetime
    warnings: list[str]
    field_advice: list[FieldAdvice]
    holdout: HeldBack
    holdout_size: int
    minimums: Minimums
    chain: Chain | None
    second_model: SecondModel | None
    auto_scoring: Annotated[AutoScoring | None, about("Null without an LLM judge.")]
    capture: Unsaved
    samples_total: int
    samples_recent: int
    live_version: int | None
    live_deployment: LiveDeployment | None
    active_run: OpenTraining | None
    versions: list[Version]
    versions_made: int
    versions_total: int
    attempts: Annotated[list[TrainingSummary], about("Its latest trainings, oldest first.")]
    attempts_total: int
    storage: Storage
    totals: Totals
    created_at: datetime
    serving_taken_over_by: Null
    paused_reason: Null
    scoring_capped_until: Null


class PipelineReply(TypedDict):
    pipeline: Pipeline


class PipelinePage(TypedDict):
    pipelines: list[Pipeline]
    total: Total
    truncated: bool


class DeletedPipeline(Deleted):
    rule_id: str
    retained_name: Annotated[str, about("It stays taken.")]
    cancelled_run_id: str | None


class LiveVersion(TypedDict):
    version: int
    run_id: str
    training_job_id: str
    checkpoint_id: str


class Deployment(Named):
    status: Literal["running"]


class Deployments(TypedDict):
    live: LiveVersion
    current_deployment_id: str
    deployments: list[Deployment]
