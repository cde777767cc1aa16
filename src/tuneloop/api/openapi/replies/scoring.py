"""Graders, rubrics, runs and alternatives."""

from datetime import datetime
from typing import Annotated, Literal

from typing_extensions import TypedDict

from tuneloop.api.openapi.replies.common import Sentence, Total, about
from tuneloop.api.openapi.replies.datasets import PipelineName
from tuneloop.api.openapi.replies.reports import Dimension
from tuneloop.api.openapi.replies.samples import Alternative, Message, Rating, ToolCall
from tuneloop.evaluation.grader_rules import Rule
from tuneloop.samples.feedback import Standing
from tuneloop.scoring.runs import ItemStatus, Kind, State


class Grader(TypedDict):
    """A weighted rule that calls no model."""

    id: str
    name: str
    rule: Rule
    weight: float
    when: Annotated[str | None, about("A pattern that the question must match for the rule to apply.")]
    tags: list[str]
    revision: int
    used_by: list[PipelineName]
    created_by: str
    created_at: datetime
    updated_at: datetime


class GraderReply(TypedDict):
    grader: Grader


class GraderList(TypedDict):
    graders: list[Grader]


class PreviewedSample(TypedDict):
    trace_id: str
    question: str
    completion: str
    tool_calls: list[ToolCall] | None
    feedback: Standing
    result: Literal["passed", "failed", "skipped"]
    reason: Sentence


class GraderPreview(TypedDict):
    passed: int
    failed: int
    skipped: int
    samples: list[PreviewedSample]


class Graded(TypedDict):
    graded: Annotated[bool, about("False where no grader applies. Nothing is written then.")]
    grade: Rating | None


class FrozenRubric(TypedDict):
    name: str
    instructions: str
    dimensions: list[Dimension]
    model: str | None


class Rubric(FrozenRubric):
    """Instructions and dimensions for the LLM judge. The stock one has the ID `default`."""

    id: str
    model_used: Annotated[str | None, about("Its own model, or else that of the settings.")]
    revision: int
    used_by: list[PipelineName]
    created_by: str | None
    created_at: datetime | None
    updated_at: datetime | None


class RubricReply(TypedDict):
    judge: Rubric


class RubricList(TypedDict):
    judges: list[Rubric]


class AgreementFigures(TypedDict):
    """With too few pairs the figures are null."""

    pairs: int
    enough_pairs: bool
    min_pairs: int
    agreement: float | None
    agreement_low: Annotated[float | None, about("The lower end of a 95% interval.")]
    agreement_high: float | None
    kappa: Annotated[float | None, about("Cohen's: 0 is what chance would give.")]
    both_passed: int
    both_failed: int
    only_judge_passed: int
    only_person_passed: int
    summary: Sentence


class Agreement(AgreementFigures):
    """Of the rubric's model, or of outside programs where it has none."""

    outside: Annotated[AgreementFigures | None, about("Of outside programs, where it has a model too.")]


class Generation(TypedDict):
    model: str | None
    count: int
    temperature: float
    max_tokens: int
    graders: list[str]


class Run(TypedDict):
    """A rubric scores samples, or a model writes alternatives for them."""

    id: str
    kind: Kind
    status: State | Literal["held"]
    message: Sentence
    held_until: datetime | None
    worker: Literal["server", "outside"]
    judge_id: str
    judge: FrozenRubric
    generation: Generation | None
    total: int
    pending: int
    done: int
    failed: int
    deleted: Annotated[int, about("Its samples that have since been deleted, or have expired.")]
    passed: int
    mean_score: float | None
    spent_cents: float
    created_by: str
    created_at: datetime
    ended_at: datetime | None


class RunReply(TypedDict):
    run: Run


class RunPage(TypedDict):
    runs: list[Run]
    total: Total


class RunItem(TypedDict):
    item_id: int
    trace_id: str
    question: str
    feedback: Standing
    status: ItemStatus
    score: Annotated[float | None, about("Of the sample's answer, or of its best alternative.")]
    passed: bool | None
    reason: str | None
    dimensions: dict[str, float]
    added: Annotated[int | None, about("How many alternatives the sample gained.")]
    error: str | None


class RunItemPage(TypedDict):
    items: list[RunItem]
    total: Total


class WorkItem(TypedDict):
    item_id: int
    trace_id: str
    messages: Annotated[list[Message], about("To be sent to the judge as they are.")]


class Work(TypedDict):
    items: list[WorkItem]
    total: Total
    model: str | None
    status: State


class VerdictsTaken(RunReply):
    scored: int
    failed: int
    ignored: Annotated[int, about("They had a score already, or their samples are gone.")]


class AlternativeReply(TypedDict):
    candidate: Alternative


class Pair(TypedDict):
    """What dpo would learn. Each side is `answer`, `correction` or an alternative's ID."""

    chosen: str
    rejected: str


class AlternativeList(TypedDict):
    candidates: list[Alternative]
    pair: Pair | None
