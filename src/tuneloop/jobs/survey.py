"""The part of a scan that trains nothing: it finds the jobs, names them, and sums up their calls."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tuneloop.base.settings import Prices
from tuneloop.costs.prices import call_cents
from tuneloop.jobs import forecast, grouping, names
from tuneloop.jobs.calls import Call, Calls
from tuneloop.jobs.grouping import Grouping, Job
from tuneloop.jobs.report import Totals
from tuneloop.jobs.tally import CallSample, Period, Tally
from tuneloop.prompts.template_inference import common_pattern
from tuneloop.prompts.templates import Part, Pattern, PromptTexts
from tuneloop.prompts.values import spaced_sample
from tuneloop.redaction.redactor import Redactor, SampleRedactor

_REDACTED_CALLS = 30


@dataclass(frozen=True)
class SurveyedJob:
    """`name`, `template` and `totals` are redacted."""

    job: Job
    name: str
    template: dict[Part, str]
    totals: Totals
    learnable: int  # The calls that have a whole answer, and only text.
    sample: list[Call]  # A random one of those, oldest first.


@dataclass(frozen=True)
class Survey:
    """The jobs come with the most calls first."""

    grouping: Grouping
    jobs: list[SurveyedJob]
    other: Totals
    totals: Totals
    period: Period


@dataclass
class _JobTally:
    job: Job
    first: Call
    tally: Tally = field(default_factory=Tally)
    learnable: CallSample = field(default_factory=lambda: CallSample(forecast.MAX_CALLS))


def survey(
    calls: Calls, prices: Prices, redactor: Redactor, on_stage: Callable[[str], None] = lambda _: None
) -> Survey:
    """The same calls always give the same jobs, under the same names."""
    on_stage("Finding jobs")
    found = grouping.find(calls)
    on_stage("Counting each job's calls")
    by_key: dict[str, _JobTally] = {}
    period, every, other = Period(), Tally(), Tally()
    for call in calls():
        model, cents = _model(redactor, call), _cents(prices, call)
        period.add(call.facts.called_at)
        every.add(call, model, cents)
        if (job := found.job_of(call)) is None:
            other.add(call, model, cents)
            continue
        own = by_key.get(job.key) or by_key.setdefault(job.key, _JobTally(job, call))
        own.tally.add(call, model, cents)
        if call.answer and not call.prompt.has_media:
            own.learnable.add(call)

    tallies = sorted(by_key.values(), key=lambda own: -own.tally.calls)
    samples = [own.learnable.oldest_first() for own in tallies]
    described = [_describe(redactor, own, sample) for own, sample in zip(tallies, samples, strict=True)]
    jobs = [
        SurveyedJob(own.job, name, dict(unnamed.template), own.tally.totals(period), own.learnable.seen, sample)
        for own, sample, unnamed, name in zip(tallies, samples, described, names.names(described), strict=True)
    ]
    return Survey(found, jobs, other.totals(period), every.totals(period), period)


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


def _describe(redactor: Redactor, own: _JobTally, calls: Sequence[Call]) -> names.Unnamed:
    logged_name, count = next(iter(Counter(call.facts.job_name for call in calls).most_common(1)), (None, 0))
    some = [own.first, *spaced_sample(calls, _REDACTED_CALLS)]
    pairs = [(PromptTexts(call.prompt), PromptTexts(redactor.prompt(call.prompt, "").value)) for call in some]
    patterns = {part: _as_redacted(pattern, part, pairs) for part, pattern in own.job.template.parts.items()}
    texts = {part: text for part, pattern in patterns.items() if (text := str(pattern))}

    def redacted(parts: SampleRedactor) -> names.Unnamed:
        parts.prompt(own.first.prompt)  # A whole call can show that a word of the template is somebody's name.
        template: dict[Part, str] = {part: parts.json(text).value for part, text in texts.items()}
        return names.Unnamed(template, parts.json(logged_name).value if 2 * count > len(calls) else None)

    return redactor.redact_sample(redacted)


def _as_redacted(pattern: Pattern, part: Part, pairs: Sequence[tuple[PromptTexts, PromptTexts]]) -> Pattern:
    """Constant text can hold a piece of a value, such as the start of a key, which no rule would find by itself.

    Where redacting whole calls changes it, the pattern is made again from those.
    """
    texts = [redacted[part] for real, redacted in pairs if pattern.values(real[part]) is not None]
    is_unchanged = all(constant in text for text in texts for constant in pattern.constants)
    return pattern if is_unchanged else common_pattern(texts)
