"""A pipeline's settings in the CLI: their options, the request that those make, and their display."""

from dataclasses import asdict, dataclass, make_dataclass
from typing import Annotated, Any, Literal, get_args

import typer

from tuneloop.base.errors import Invalid
from tuneloop.cli import completion, lookup
from tuneloop.cli.api import Api, Json
from tuneloop.cli.options import AnsweredBy, FeedbackFilter, Origin, Since, Until, resets
from tuneloop.cli.output import Output
from tuneloop.cli.views import formats
from tuneloop.evaluation.policies import Policy
from tuneloop.pipelines.declarations import Setting, nest
from tuneloop.pipelines.declared import DECLARED
from tuneloop.prompts.tasks import FieldRule

_RULES = (*get_args(FieldRule), "automatic")


@dataclass(frozen=True)
class _SpecialOptions:
    """The options that need more than a declared setting's type and description."""

    model: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The base model, or automatic.", autocompletion=completion.models_or_automatic),
    ] = None
    second_model: Annotated[
        str | None, typer.Option(metavar="ID", help="Another that competes with it.", autocompletion=completion.models)
    ] = None
    tag: Annotated[
        list[str] | None, typer.Option(help="Also samples with this tag. Repeatable.", autocompletion=completion.tags)
    ] = None
    dataset: Annotated[
        list[str] | None,
        typer.Option(help="Also samples in this dataset. Repeatable.", autocompletion=completion.datasets),
    ] = None
    feedback: FeedbackFilter = None
    origin: Origin = None
    answered_by: AnsweredBy = None
    since: Since = None
    until: Until = None
    auto_scoring: Annotated[bool | None, typer.Option(help="Let an LLM judge pick among the unreviewed.")] = None
    on: Annotated[bool | None, typer.Option("--on/--off", help="Off, it starts no training.")] = None
    schedule: Annotated[str | None, typer.Option(help="daily, or a weekday such as monday.", metavar="DAY")] = None
    hour: Annotated[int | None, typer.Option(help="The schedule's hour, in UTC.", min=0, max=23)] = None
    policy: Annotated[Policy | None, typer.Option(help="When a training goes live.")] = None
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
    field: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=RULE", help=f"How a field of the answer counts: {', '.join(_RULES)}. Repeatable."),
    ] = None
    takeover: Annotated[str | None, typer.Option(help="The paid model that it is to replace.", metavar="MODEL")] = None


# Where each goes in the request. --hour is a part of the schedule.
_SPECIAL_PLACES = {
    "model": "model.id",
    "second_model": "challenger_model.id",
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
    "policy": "promotion.policy",
    "k": "promotion.k",
    "held_back": "holdout.percent",
    "grader": "test.graders",
    "rubric": "test.rubric",
    "field": "test.fields",
    "takeover": "takeover.model",
}
# Without these, the part that holds them has no meaning.
_WHOLE_PARTS = ("model", "second_model", "takeover")

# The other declared settings, by the names of their options.
_DERIVED = {
    setting.about.option or setting.name: setting
    for place, setting in DECLARED.items()
    if place not in _SPECIAL_PLACES.values()
}
_PLACES = _SPECIAL_PLACES | {name: setting.place for name, setting in _DERIVED.items()}
# Those that `show` words by hand. Any other is shown under its option's name.
_WORDED = ("use_case", "mode", "max_error", "audit_percent", "learn_from_model")

OPTION_OF_FIELD = {field: "--" + name.replace("_", "-") for name, field in _PLACES.items()}
RESETTABLE = [name.replace("_", "-") for name in _PLACES if name != "on"]


def _option(setting: Setting) -> Any:
    """The annotation from which Typer makes a declared setting's option."""
    kind: Any = setting.kind
    description = setting.about.description
    if setting.choices and kind is str:
        kind = Literal[setting.choices]
    elif setting.choices:
        description += f" One of {', '.join(map(str, setting.choices))}."
    elif setting.minimum is not None and setting.maximum is not None:
        description += f" Between {setting.minimum:,} and {setting.maximum:,}."
    return Annotated[kind | None, typer.Option(help=description, metavar="TEXT" if kind is str else None)]


_DerivedOptions: Any = make_dataclass(
    "_DerivedOptions", [(name, _option(setting), None) for name, setting in _DERIVED.items()], frozen=True
)


@dataclass(frozen=True)
class PipelineOptions(_DerivedOptions, _SpecialOptions):  # type: ignore[misc]
    """An option for every setting. None is one that was not given."""


def body(api: Api, settings: PipelineOptions, present: Json | None = None, reset: list[str] | None = None) -> Json:
    """Only what changes. The API keeps a field that is absent, and resets one that is null."""
    chosen = {name: value for name, value in asdict(settings).items() if value is not None and name != "hour"}
    if settings.dataset:
        chosen["dataset"] = [lookup.dataset(api, name)["id"] for name in settings.dataset]
    if settings.field:
        chosen["field"] = _field_rules(settings.field, present["test"]["fields"] if present else {})
    if settings.schedule is not None or settings.hour is not None:
        chosen["schedule"] = _schedule(settings, present and present["train_when"]["schedule"])
    cleared = resets(reset, RESETTABLE, chosen)

    made = nest({_PLACES[name]: value for name, value in (chosen | dict.fromkeys(cleared)).items()})
    made |= {_PLACES[name].partition(".")[0]: None for name in cleared if name in _WHOLE_PARTS}
    if "conditions" in made:  # The API replaces these together.
        merged = (present["conditions"] if present else {}) | made["conditions"]
        made["conditions"] = {name: value for name, value in merged.items() if value}
    return made


def show(output: Output, pipeline: Json) -> None:
    takeover, policy = pipeline["takeover"], pipeline["promotion"]
    training: Json = {}
    others: Json = {}
    for name, setting in _DERIVED.items():
        if name not in _WORDED and pipeline[setting.path[0]] is not None:
            lines = training if setting.path[0] == "training" else others
            lines[name.replace("_", " ")] = _in_words(setting, setting.read(pipeline))
    method, test = training.pop("method"), pipeline["test"]
    output.fields(
        {
            "ID": pipeline["rule_id"],
            "use case": pipeline["use_case"],
            "base model": "automatic" if pipeline["model_automatic"] else pipeline["base_model_id"],
            "second model": pipeline["challenger_model"] and pipeline["challenger_model"]["id"],
            "tags": ", ".join(pipeline["tags"]),
            "datasets": ", ".join(dataset["name"] for dataset in pipeline["datasets"]),
            "only": formats.conditions(pipeline["conditions"]),
            "auto scoring": pipeline["auto_scoring"] and ("on" if pipeline["auto_scoring"]["enabled"] else "off"),
            "trains": _schedule_in_words(pipeline["train_when"]["schedule"])
            if pipeline["enabled"]
            else "not while it is off",
            "method": method,
            "training": formats.listed(training) or "automatic",
            "held back": f"{pipeline['holdout']['percent']}%, and at least {pipeline['holdout']['min_rows']:,}",
            "graders": ", ".join(grader["name"] for grader in test["graders"]),
            "rubric": test["rubric"] and test["rubric"]["name"],
            "fields": ", ".join(f"{name}={rule}" for name, rule in test["fields"].items()),
            "policy": policy["policy"] + (f", with k {policy['k']}" if policy["k"] else ""),
            "takeover": takeover
            and f"of {takeover['model']}, {takeover['mode']}, max error {takeover['max_error']:g}, "
            f"auditing {takeover['audit_percent']:g}%{', learning from it' if takeover['learn_from_model'] else ''}",
            **others,
        }
    )


def _in_words(setting: Setting, value: Any) -> Any:
    if setting.is_switch and value is not None:
        return "on" if value else "off"
    return formats.percent(value) if setting.about.is_share else value


def _field_rules(typed: list[str], present: Json) -> Json:
    """The API replaces the rules together, so those of other fields are sent again."""
    rules = dict(present)
    for word in typed:
        name, _, rule = (part.strip() for part in word.rpartition("="))
        if not name or (rule := rule.lower().replace("-", "_")) not in _RULES:
            raise Invalid(f"--field takes NAME=RULE, as in --field reason=ignore. The rules are {', '.join(_RULES)}.")
        rules[name] = rule
    return {name: rule for name, rule in rules.items() if rule != "automatic"}


def _schedule(settings: PipelineOptions, present: Json | None) -> Json:
    schedule, day = dict(present or {}), (settings.schedule or "").strip().capitalize()
    if day in formats.WEEKDAYS:
        schedule |= {"every": "week", "weekday": formats.WEEKDAYS.index(day)}
    elif day == "Daily":
        schedule |= {"every": "day", "weekday": None}
    elif settings.schedule is not None or not present:
        raise Invalid("A schedule needs --schedule daily, or a weekday as in --schedule monday.")
    return schedule if settings.hour is None else schedule | {"hour_utc": settings.hour}


def _schedule_in_words(schedule: Json | None) -> str:
    if not schedule:
        return "as soon as there are enough samples"
    day = "day" if schedule["weekday"] is None else formats.WEEKDAYS[schedule["weekday"]]
    return f"every {day} at {schedule['hour_utc']:02}:00 UTC, if there are enough samples"
