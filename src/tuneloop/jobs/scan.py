"""A scan: groups calls into jobs, prices them, and forecasts what a small model would take of each."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tuneloop.base.settings import Prices
from tuneloop.costs.prices import call_cents
from tuneloop.jobs import advice, forecast, grouping, names
from tuneloop.jobs.calls import Call, Calls
from tuneloop.jobs.grouping import Grouping, Job
from tuneloop.jobs.report import ExampleCall, Forecast, JobReport, ScanReport
from tuneloop.jobs.tally import CallSample, Period, Tally
from tuneloop.models.interface import Engine, Interrupted
from tuneloop.pipelines.declared import Takeover
from tuneloop.prompts import inference
from tuneloop.prompts.tasks import Task
from tuneloop.prompts.templates import Part, PromptTexts
from tuneloop.prompts.values import spaced_sample
from tuneloop.redaction.redactor import Redactor, SampleRedactor
from tuneloop.samples.capture import call_as_text

MAX_FORECASTS = 20
_TASK_ROWS = 1000
_EXAMPLES, _EXAMPLE_CHARS = 3, 300
_AUDITED_SHARE = Takeover.model_fields["audit_percent"].default / 100
_NOT_FORECAST = Forecast("no_time", f"Only the {MAX_FORECASTS} jobs that cost the most get a forecast.")


@dataclass(frozen=True)
class Scanner:
    """What a scan works with. `on_stage` is told each stage in a few words, as it begins."""

    engine: Engine
    prices: Prices
    redactor: Redactor
    max_error: float = Takeover.model_fields["max_error"].default
    on_stage: Callable[[str], None] = lambda _: None
    keep_going: Callable[[], bool] = lambda: True


@dataclass
class _JobTally:
    job: Job
    tally: Tally = field(default_factory=Tally)
    learnable: CallSample = field(default_factory=lambda: CallSample(forecast.MAX_CALLS))
    first: Call | None = None


def scan(scanner: Scanner, calls: Calls) -> tuple[ScanReport, Grouping]:
    """Stores nothing. Raises `Interrupted` once `keep_going` says to stop."""

    def while_wanted() -> Iterator[Call]:
        for call in calls():
            if not scanner.keep_going():
                raise Interrupted
            yield call

    scanner.on_stage("Finding jobs")
    found = grouping.find(while_wanted)
    scanner.on_stage("Counting each job's calls")
    by_key = {job.key: _JobTally(job) for job in found.jobs}
    period, every, other = Period(), Tally(), Tally()
    for call in while_wanted():
        model, cents = _model(scanner.redactor, call), _cents(scanner.prices, call)
        period.add(call.facts.called_at)
        every.add(call, model, cents)
        if (job := found.job_of(call)) is None:
            other.add(call, model, cents)
            continue
        own = by_key[job.key]
        own.tally.add(call, model, cents)
        own.first = own.first or call
        if call.answer and not call.prompt.has_media:
            own.learnable.add(call)

    jobs = _report_jobs(scanner, [own for own in by_key.values() if own.tally.calls], period)
    jobs.sort(key=lambda job: (-(job.saving_cents or 0), -(job.totals.spend_cents or 0), -job.totals.calls))
    totals = other.totals(period), every.totals(period)
    return ScanReport(jobs, *totals, period.first, period.last, scanner.max_error), found


def _report_jobs(scanner: Scanner, tallies: list[_JobTally], period: Period) -> list[JobReport]:
    tallies.sort(key=lambda own: (-(own.tally.totals(period).spend_cents or 0), -own.tally.calls))
    samples = [own.learnable.oldest_first() for own in tallies]
    described = [_unnamed(scanner.redactor, own, calls) for own, calls in zip(tallies, samples, strict=True)]
    reports, trained = [], 0
    for own, calls, unnamed, name in zip(tallies, samples, described, names.names(described), strict=True):
        scanner.on_stage(f"Trying a small model on {name}")
        task = inference.infer([(call.prompt, call.answer) for call in spaced_sample(calls, _TASK_ROWS)])
        expected = _forecast(scanner, own, calls, task) if trained < MAX_FORECASTS else _NOT_FORECAST
        trained += expected.share is not None
        totals, saving = own.tally.totals(period), None
        if totals.spend_cents is not None and expected.share is not None:
            saving = totals.spend_cents * expected.share * (1 - _AUDITED_SHARE)
        # With calls that have no price, the spend is only a part of the true one.
        known_spend = None if totals.unpriced_calls > totals.calls / 2 else totals.monthly_spend_cents
        monthly_saving = period.per_month(saving)
        reports.append(
            JobReport(
                own.job.key,
                name,
                dict(unnamed.template),
                task.kind,
                totals,
                [_example(scanner.redactor, own.job, call) for call in spaced_sample(calls, _EXAMPLES)],
                expected,
                saving,
                monthly_saving,
                *advice.advise(expected, known_spend, None if known_spend is None else monthly_saving),
            )
        )
    return reports


def _forecast(scanner: Scanner, own: _JobTally, calls: Sequence[Call], task: Task) -> Forecast:
    """Its shares are of all the job's calls, including those with an image or without a whole answer."""
    found = forecast.forecast(scanner.engine, calls, task, scanner.max_error, scanner.keep_going)
    learnable = own.learnable.seen / own.tally.calls

    def of_all(share: float | None) -> float | None:
        return share and share * learnable

    return replace(
        found, share=of_all(found.share), share_low=of_all(found.share_low), share_high=of_all(found.share_high)
    )


def _cents(prices: Prices, call: Call) -> float | None:
    facts = call.facts
    # The operator's price is under the name that the app uses. Otherwise the dated name is the more exact.
    by_alias = facts.model in prices.cents_per_million_tokens
    for model in (facts.model,) if by_alias else (facts.model_version, facts.model):
        if model and (cents := call_cents(prices, model, facts.usage, facts.called_at)) is not None:
            return cents
    return None


def _model(redactor: Redactor, call: Call) -> str | None:
    model = call.facts.model or call.facts.model_version
    return redactor.name(model).value if model else None


def _unnamed(redactor: Redactor, own: _JobTally, calls: Sequence[Call]) -> names.Unnamed:
    logged_name, count = next(iter(Counter(call.facts.job_name for call in calls).most_common(1)), (None, 0))
    texts = {part: text for part, pattern in own.job.template.parts.items() if (text := str(pattern))}

    def redacted(parts: SampleRedactor) -> names.Unnamed:
        assert own.first
        parts.prompt(own.first.prompt)  # A whole call can show that a word of the template is somebody's name.
        template: dict[Part, str] = {part: parts.json(text).value for part, text in texts.items()}
        return names.Unnamed(template, parts.json(logged_name).value if 2 * count > len(calls) else None)

    return redactor.redact_sample(redacted)


def _example(redactor: Redactor, job: Job, call: Call) -> ExampleCall:
    """It is redacted whole before it is shortened, since a secret that is cut in two would not be found."""
    prompt, answer = redactor.redact_sample(lambda parts: (parts.prompt(call.prompt), parts.answer(call.answer)))
    texts = PromptTexts(prompt.value, imported=call.imported)
    in_slots = [value for part, _, value in job.template.slot_values(texts) if part == "user"]
    said = " ".join([answer.value.text, *map(call_as_text, answer.value.tool_calls[:1])])
    return ExampleCall(_shortened(" … ".join(in_slots) or prompt.value.question), _shortened(said))


def _shortened(text: str) -> str:
    text = text.strip()
    return text if len(text) <= _EXAMPLE_CHARS else text[: _EXAMPLE_CHARS - 1] + "…"
