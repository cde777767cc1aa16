"""A task, its fields, and the candidates that a training tried for it."""

from collections.abc import Sequence

from tuneloop.cli.api import Json
from tuneloop.cli.screen import Screen
from tuneloop.cli.views import words

_FIELD_KINDS = {"choice": "a choice", "span": "a span of the prompt", "text": "free text"}
_LIST_KINDS = {"choice": "a list of choices", "span": "a list of spans", "text": "a list of free text"}


def summary(owner: Json) -> str | None:
    """The task of a pipeline or a training, in a few words."""
    kind, details = owner["task"], owner["task_details"]
    if kind == "label":
        return f"label, one of {details['labels']:,}"
    if kind == "fields":
        return f"fields of a call to {' or '.join(details['tools'])}" if details["tools"] else "fields of a JSON object"
    return None if kind is None else str(kind)


def show_fields(screen: Screen, owner: Json) -> None:
    """Each field of a pipeline's or a training's task, with its kind and its rule."""
    if fields := owner["task_details"] and owner["task_details"]["fields"]:
        screen.heading("Fields")
        rows = [
            (
                ".".join(filter(None, [one["tool"], one["name"]])),
                (_LIST_KINDS if one["is_list"] else _FIELD_KINDS)[one["kind"]],
                one["rule"],
            )
            for one in fields
        ]
        screen.table(("field", "is", "rule"), rows)


def show_trials(screen: Screen, trials: Sequence[Json]) -> None:
    """What a training chose among. Their scores are on rows of the training, not on its test."""
    if not trials:
        return
    rows = [
        (_name(one), words.percent(one["score"]), one["rows"], f"{one['seconds']:,.1f}", "chosen" * one["chosen"])
        for one in trials
        if not one["skipped"]
    ]
    screen.table(("tried", "right", "of rows", "seconds", ""), rows)
    for one in trials:
        screen.say(one["skipped"] and f"Not tried: {_name(one)}. {one['skipped']}")
    screen.console.print()


def _name(trial: Json) -> str:
    return f"{trial['model'].rpartition('/')[2]}, {trial['method']}" if trial["model"] else str(trial["method"])
