"""A pipeline's settings as options, and the body that they make."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal, get_args

import typer

from tuneloop.base.errors import Invalid
from tuneloop.cli import completion, names
from tuneloop.cli.api import Api, Json
from tuneloop.cli.options import AnsweredBy, Method, Origin, Since, Standings, Until, resets
from tuneloop.cli.views.words import WEEKDAYS
from tuneloop.prompts.tasks import FieldRule

_Policy = Literal["holdout", "all", "primary", "k_of_n", "weighted", "manual"]
_RULES = (*get_args(FieldRule), "automatic")


@dataclass(frozen=True)
class PipelineOptions:
    model: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The base model, or automatic.", autocompletion=completion.models_or_automatic),
    ] = None
    second_model: Annotated[
        str | None, typer.Option(metavar="ID", help="Another that competes with it.", autocompletion=completion.models)
    ] = None
    use_case: Annotated[str | None, typer.Option(metavar="TEXT", help="What it is for.")] = None
    tag: Annotated[
        list[str] | None, typer.Option(help="Also samples with this tag. Repeatable.", autocompletion=completion.tags)
    ] = None
    dataset: Annotated[
        list[str] | None,
        typer.Option(help="Also samples in this dataset. Repeatable.", autocompletion=completion.datasets),
    ] = None
    feedback: Standings = None
    origin: Origin = None
    answered_by: AnsweredBy = None
    since: Since = None
    until: Until = None
    auto_scoring: Annotated[bool | None, typer.Option(help="Let an LLM judge pick among the unreviewed.")] = None
    on: Annotated[bool | None, typer.Option("--on/--off", help="Off, it starts no training.")] = None
    schedule: Annotated[str | None, typer.Option(help="daily, or a weekday such as monday.", metavar="DAY")] = None
    hour: Annotated[int | None, typer.Option(help="The schedule's hour, in UTC.", min=0, max=23)] = None
    max_versions: Annotated[int | None, typer.Option(help="Stop after this many versions.")] = None
    method: Annotated[
        Method | None, typer.Option(help="It learns from right answers, pairs, verdicts or graders, in this order.")
    ] = None
    epochs: Annotated[int | None, typer.Option(help="Passes over the samples: 1 to 15.")] = None
    learning_rate: Annotated[float | None, typer.Option(help="1e-6 to 1e-2.")] = None
    rank: Annotated[int | None, typer.Option(help="LoRA's rank: 4, 8, 16, 32 or 64.")] = None
    alpha: Annotated[int | None, typer.Option(help="LoRA's alpha: 1 to 512.")] = None
    replay: Annotated[int | None, typer.Option(help="The percent of rows that were learned before: 0 to 50.")] = None
    seed: Annotated[int | None, typer.Option(help="Makes a training repeatable.")] = None
    policy: Annotated[_Policy | None, typer.Option(help="When a training goes live.")] = None
    k: Annotated[int | None, typer.Option("--k", help="For k_of_n: how many must be better.")] = None
    held_back: Annotated[int | None, typer.Option(help="The percent held back for tests: 5 to 20.")] = None
    grader: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Scores its test, and rewards grpo. Repeatable.", autocompletion=completion.graders
        ),
    ] = None
    rubric: Annotated[
        str | None, typer.Option(metavar="NAME", help="For its test's LLM judge.", autocompletion=completion.rubrics)
    ] = None
    min_agreement: Annotated[
        float | None, typer.Option(help="How often that judge must agree with people: 0.5 to 1.")
    ] = None
    field: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=RULE", help=f"How a field of the answer counts: {', '.join(_RULES)}. Repeatable."),
    ] = None
    takeover: Annotated[str | None, typer.Option(help="The paid model that it is to replace.", metavar="MODEL")] = None
    mode: Annotated[
        Literal["shadow", "guarded", "full"] | None, typer.Option(help="Which of that model's calls it takes.")
    ] = None
    max_error: Annotated[float | None, typer.Option(help="The share of its calls that it may get wrong.")] = None
    audit_percent: Annotated[float | None, typer.Option(help="The percent of calls that are audited.")] = None
    learn_from_model: Annotated[bool | None, typer.Option(help="Take that model's answers as right.")] = None


_FIELDS = {
    "model": "model.id",
    "second_model": "challenger_model.id",
    "use_case": "use_case",
    "tag": "tags",
    "dataset": "datasets",
    "feedback": "conditions.feedback",
    "origin": "conditions.origin",
    "answered_by": "conditions.model",
    "since": "conditions.from",
    "until": "conditions.to",
    "auto_scoring": "auto_scoring.enabled",
    "on": "enabled",
    "schedule": "train_when.schedule",
    "max_versions": "max_versions",
    "method": "training.method",
    "epochs": "training.epochs",
    "learning_rate": "training.learning_rate",
    "rank": "training.lora_rank",
    "alpha": "training.lora_alpha",
    "replay": "training.replay_percent",
    "seed": "training.seed",
    "policy": "promotion.policy",
    "k": "promotion.k",
    "held_back": "holdout.percent",
    "grader": "test.graders",
    "rubric": "test.rubric",
    "min_agreement": "test.min_agreement",
    "field": "test.fields",
    "takeover": "takeover.model",
    "mode": "takeover.mode",
    "max_error": "takeover.max_error",
    "audit_percent": "takeover.audit_percent",
    "learn_from_model": "takeover.learn_from_model",
}
# Without these, the part that holds them has no meaning.
_WHOLE_PARTS = ("model", "second_model", "takeover")

OPTION_OF_FIELD = {field: "--" + name.replace("_", "-") for name, field in _FIELDS.items()}
RESETTABLE = [name.replace("_", "-") for name in _FIELDS if name != "on"]


def body(api: Api, settings: PipelineOptions, present: Json | None = None, reset: list[str] | None = None) -> Json:
    """Only what changes. The API keeps a field that is absent, and resets one that is null."""
    chosen = {name: value for name, value in asdict(settings).items() if value is not None and name != "hour"}
    if settings.dataset:
        chosen["dataset"] = [names.dataset(api, name)["id"] for name in settings.dataset]
    if settings.field:
        chosen["field"] = _field_rules(settings.field, present["test"]["fields"] if present else {})
    if settings.schedule is not None or settings.hour is not None:
        chosen["schedule"] = _schedule(settings, present and present["train_when"]["schedule"])
    cleared = resets(reset, RESETTABLE, chosen)

    made: Json = {}
    for name, value in (chosen | dict.fromkeys(cleared)).items():
        part, _, field = _FIELDS[name].partition(".")
        made[part] = made.get(part, {}) | {field: value} if field else value
    made |= {_FIELDS[name].partition(".")[0]: None for name in cleared if name in _WHOLE_PARTS}
    if "conditions" in made:  # The API replaces these together.
        merged = (present["conditions"] if present else {}) | made["conditions"]
        made["conditions"] = {name: value for name, value in merged.items() if value}
    return made


def _field_rules(typed: list[str], present: Json) -> Json:
    """The API replaces the rules together, so those of other fields are sent again."""
    rules = dict(present)
    for one in typed:
        name, _, rule = (part.strip() for part in one.rpartition("="))
        if not name or (rule := rule.lower().replace("-", "_")) not in _RULES:
            raise Invalid(f"--field takes NAME=RULE, as in --field reason=ignore. The rules are {', '.join(_RULES)}.")
        rules[name] = rule
    return {name: rule for name, rule in rules.items() if rule != "automatic"}


def _schedule(settings: PipelineOptions, present: Json | None) -> Json:
    schedule, day = dict(present or {}), (settings.schedule or "").strip().capitalize()
    if day in WEEKDAYS:
        schedule |= {"every": "week", "weekday": WEEKDAYS.index(day)}
    elif day == "Daily":
        schedule |= {"every": "day", "weekday": None}
    elif settings.schedule is not None or not present:
        raise Invalid("A schedule needs --schedule daily, or a weekday as in --schedule monday.")
    return schedule if settings.hour is None else schedule | {"hour_utc": settings.hour}
