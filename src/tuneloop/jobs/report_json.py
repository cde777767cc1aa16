"""A scan's report as JSON: what `tuneloop scan --json` prints, and the API returns."""

from dataclasses import asdict
from typing import cast

from typing_extensions import TypedDict

from tuneloop.jobs.report import ForecastState, JobReport, Recommendation, ScanReport, Totals
from tuneloop.prompts.tasks import TaskKind
from tuneloop.prompts.templates import Part


class JobModel(TypedDict):
    """A job's calls to one model."""

    model: str | None
    calls: int
    spend_cents: float | None


class CallTotals(TypedDict):
    """The size and cost of some calls. An amount is null where it is unknown."""

    calls: int
    models: list[JobModel]
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    spend_cents: float | None
    unpriced_calls: int
    monthly_spend_cents: float | None
    median_latency_ms: int | None
    p95_latency_ms: int | None


class JobExample(TypedDict):
    question: str
    answer: str


class ForecastPoint(TypedDict):
    """The error of the surest `share` of the measured calls."""

    share: float
    error: float


class JobForecast(TypedDict):
    """How `expected_share` was measured, with its 90% interval, or why there is none."""

    state: ForecastState
    reason: str
    share_low: float | None
    share_high: float | None
    error: float | None
    agreement: float | None
    more_data_helps: bool | None
    trained_on: int
    fitted_on: int
    measured_on: int
    curve: list[ForecastPoint]
    objection: str | None


class FoundJob(CallTotals):
    """One job: what it is, what it costs, and what could be saved."""

    key: str
    name: str
    template: dict[Part, str]
    task: TaskKind
    examples: list[JobExample]
    expected_share: float | None
    forecast: JobForecast
    saving_cents: float | None
    monthly_saving_cents: float | None
    recommendation: Recommendation
    advice: str


class JobsFound(TypedDict):
    """The jobs, with the largest saving first. `other` is the calls that fit none."""

    jobs: list[FoundJob]
    other: CallTotals
    totals: CallTotals
    first_call_at: str | None
    last_call_at: str | None
    max_error: float


def as_json(report: ScanReport) -> JobsFound:
    return {
        "jobs": [_job(job) for job in report.jobs],
        "other": _totals(report.other),
        "totals": _totals(report.totals),
        "first_call_at": report.first_call_at.isoformat() if report.first_call_at else None,
        "last_call_at": report.last_call_at.isoformat() if report.last_call_at else None,
        "max_error": report.max_error,
    }


def _job(job: JobReport) -> FoundJob:
    fields = asdict(job)
    totals, share = fields.pop("totals"), fields["forecast"].pop("share")
    return cast(FoundJob, {"name": job.name, "expected_share": share} | totals | fields)


def _totals(totals: Totals) -> CallTotals:
    return cast(CallTotals, asdict(totals))
