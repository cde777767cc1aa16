"""What a scan finds. All of its text is redacted."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from tuneloop.prompts.tasks import TaskKind
from tuneloop.prompts.templates import Part

# Only `measured` and `too_weak` give a figure, the second of zero. With `changed`, later calls were unlike the earlier.
ForecastState = Literal[
    "measured", "too_weak", "too_few_calls", "open_text", "changed", "failed", "no_time", "taken_over"
]
Recommendation = Literal["worth_it", "not_worth_it", "unknown"]


@dataclass(frozen=True)
class CurvePoint:
    """The error of the surest `share` of the measured calls."""

    share: float
    error: float


@dataclass(frozen=True)
class Forecast:
    """How much of a job a quick encoder could take from the paid model."""

    state: ForecastState
    reason: str  # In a sentence or two, for a person.
    share: float | None = None  # Of the latest calls, which neither the model nor its threshold has seen.
    share_low: float | None = None  # These two are a 90% interval for the share of later calls.
    share_high: float | None = None
    error: float | None = None  # Of the kept calls, against the paid model's answers.
    agreement: float | None = None  # Of all the measured calls, with no threshold.
    more_data_helps: bool | None = None
    trained_on: int = 0
    fitted_on: int = 0
    measured_on: int = 0
    curve: list[CurvePoint] = field(default_factory=list)
    objection: str | None = None  # Why the share is not worth having, although it is within the bound.


@dataclass(frozen=True)
class ModelUse:
    """A job's calls to one model."""

    model: str | None
    calls: int
    spend_cents: float | None


@dataclass(frozen=True)
class ExampleCall:
    """A question and its answer, shortened."""

    question: str
    answer: str


@dataclass(frozen=True)
class Totals:
    """The size and cost of some calls."""

    calls: int
    models: list[ModelUse]  # The most used comes first.
    prompt_tokens: int
    cached_tokens: int  # Of `prompt_tokens`.
    completion_tokens: int
    spend_cents: float | None  # Of the calls that have a price. None if none has.
    unpriced_calls: int  # Their model has no known price, or their tokens were not logged.
    monthly_spend_cents: float | None  # None also where the calls' times do not tell.
    median_latency_ms: int | None
    p95_latency_ms: int | None


@dataclass(frozen=True)
class JobReport:
    """One job: what it is, what it costs, and what could be saved."""

    key: str  # Stays the same while its template does.
    name: str  # Unique in its report, and fit to be a pipeline's slug.
    template: dict[Part, str]  # Without the parts that are empty.
    task: TaskKind
    totals: Totals
    examples: list[ExampleCall]
    forecast: Forecast
    saving_cents: float | None  # Had the forecast share of these calls been kept, less the audits.
    monthly_saving_cents: float | None
    recommendation: Recommendation
    advice: str


@dataclass(frozen=True)
class ScanReport:
    """The jobs come with the largest saving first."""

    jobs: list[JobReport]
    other: Totals  # The calls that fit no job.
    totals: Totals
    first_call_at: datetime | None
    last_call_at: datetime | None
    max_error: float
