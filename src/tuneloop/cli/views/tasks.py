"""A task, its fields, and the candidates that a training tried for it."""

from collections.abc import Sequence

from tuneloop.base.wording import field_kind
from tuneloop.cli.api import Json
from tuneloop.cli.output import Output
from tuneloop.cli.views import formats


def summary(owner: Json) -> str | None:
    """The task of a pipeline or a training, in a few words."""
    kind, details = owner["task"], owner["task_details"]
    if kind == "label":
        return f"label, one of {details['labels']:,}"
    if kind == "fields":
        return f"fields of a call to {' or '.join(details['tools'])}" if details["tools"] else "fields of a JSON object"
    return None if kind is None else str(kind)


def show_fields(output: Output, owner: Json) -> None:
    """Each field of a pipeline's or a training's task, with its kind and its rule."""
    if fields := owner["task_details"] and owner["task_details"]["fields"]:
        output.heading("Fields")
        rows = [
            (".".join(filter(None, [one["tool"], one["name"]])), field_kind(one["kind"], one["is_list"]), one["rule"])
            for one in fields
        ]
        output.table(("field", "is", "rule"), rows)


def show_trials(output: Output, trials: Sequence[Json]) -> None:
    """What a training chose among. Their scores are on rows of the training, not on its test."""
    if not trials:
        return
    rows = [
        (_name(one), formats.percent(one["score"]), one["rows"], f"{one['seconds']:,.1f}", "chosen" * one["chosen"])
        for one in trials
        if not one["skipped"]
    ]
    output.table(("tried", "right", "of rows", "seconds", ""), rows)
    for trial in trials:
        output.say(trial["skipped"] and f"Not tried: {_name(trial)}. {trial['skipped']}")
    output.console.print()


def _name(trial: Json) -> str:
    return f"{trial['model'].rpartition('/')[2]}, {trial['method']}" if trial["model"] else str(trial["method"])
