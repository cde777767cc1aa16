"""Numbers, times and states as people read them."""

import json
from collections.abc import Callable
from datetime import datetime, time
from typing import Any

from tuneloop.base import clock
from tuneloop.base.wording import cost, counted, field_kind, money
from tuneloop.importing.summary import SEND_AS_GOOD
from tuneloop.models.encoder.bases import AUTOMATIC
from tuneloop.prompts.tasks import FieldRule
from tuneloop.prompts.templates import PART_NAMES
from tuneloop.takeover.daily_totals import Route
from tuneloop.takeover.diagnosis import State
from tuneloop.trainings.advice import FieldAdvice
from tuneloop.trainings.records import Training

NOTHING = "–"

_ROUTES: dict[Route, str] = {
    "kept": "Answered by the version",
    "audit": "Drawn as an audit",
    "source_off": "The source saved no audits",
    "no_version": "There was no version",
    "shadow": "In shadow mode",
    "no_threshold": "There was no threshold",
    "changed_context": "The prompt did not fit the template",
    "unfamiliar": "The question was unlike any that it has seen",
    "unsure": "The version was unsure",
    "unsupported": "An image, too long, outside the task, or an unsupported parameter",
    "engine": "The engine was busy or broken",
    "cut_off": "The version's answer was cut off",
    "malformed": "The version's answer broke its schema",
}
# The words and the tone of each state's badge. Only one that keeps calls within its bound is green.
_TAKEOVER_STATES: dict[State, tuple[str, str]] = {
    "keeping": ("Guarded", "good"),
    "unguarded": ("Unguarded", "warn"),
    "ready": ("Ready to switch", "accent"),
    "recovered": ("Ready to switch back", "accent"),
    "suspect": ("Errors are rising", "warn"),
    "drifted": ("Drifted", "bad"),
    "too_few_audits": ("Too few audits", ""),
    "too_weak": ("The model is too weak", "warn"),
    "judge_too_weak": ("The judge cannot certify it", "warn"),
    "prompt_changed": ("The prompt has changed", "warn"),
    "cannot_answer": ("Passing calls on", "warn"),
    "no_version": ("No version yet", ""),
    "source_off": ("The source is off", "warn"),
}
FIELD_RULES: dict[FieldRule, str] = {
    "ignore": "Ignored",
    "exact": "Exactly",
    "meaning": "By meaning",
    "any_order": "In any order",
    "in_order": "In order",
}
# The importer's sentences name the flags of `tuneloop import`, which are fields here.
_FIELDS_FOR_FLAGS = {
    SEND_AS_GOOD: "import the file again with “Mark as good”",
    "--question": "“Question column”",
    "--answer": "“Answer column”",
}


def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    return "<0.1%" if 0 < share < 0.001 else f"{round(share * 100, 1):g}%"


def score(value: float | None, sign: str = "") -> str:
    return NOTHING if value is None else f"{value:{sign}.3f}".replace("-", "−")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def ago(moment: datetime) -> str:
    minutes = (clock.now() - moment).total_seconds() // 60
    if minutes < 60:
        return "just now" if minutes < 1 else f"{minutes:.0f} min ago"
    return f"{minutes // 60:.0f} h ago" if minutes < 24 * 60 else f"{moment:%Y-%m-%d}"


def typed_moment(moment: datetime | None, whole_day: str) -> str:
    """A bare date, where that reads back as the same moment. `whole_day` is the `min` or `max` of a day."""
    if moment is None:
        return ""
    is_bare = moment.time() == getattr(time, whole_day) and not moment.utcoffset()
    return moment.date().isoformat() if is_bare else moment.isoformat()


def without_flags(sentence: str) -> str:
    for flag, field in _FIELDS_FOR_FLAGS.items():
        sentence = sentence.replace(flag, field)
    return sentence


def short_model(model_id: str) -> str:
    """A model's name without its author."""
    return "An encoder, chosen in training" if model_id == AUTOMATIC.id else model_id.rpartition("/")[2]


def trained_model(training: Training) -> str:
    """The candidate that a training chose, or else its base model."""
    for trial in training.result.trials if training.result else ():
        if trial.chosen:
            return f"{short_model(trial.model)}, {trial.method}" if trial.model else trial.method.capitalize()
    return short_model(training.plan.base.id)


def offer(advice: FieldAdvice) -> str:
    """The text of the button that takes the advice."""
    if advice.rule == "ignore":
        return f"Ignore {advice.field}"
    return f"Compare {advice.field} {FIELD_RULES[advice.rule].lower()}"


FILTERS: dict[str, Callable[..., Any]] = {
    "n": counted,
    "holds": lambda field: field_kind(field.kind, field.is_list).capitalize(),
    "route": _ROUTES.get,
    "takeover_state": _TAKEOVER_STATES.get,
    "prompt_part": PART_NAMES.get,
    # A text field would drop a pattern's line breaks. RE2 reads their escapes the same.
    "one_line": lambda pattern: (pattern or "").replace("\n", r"\n").replace("\r", r"\r"),
    # A browser would change a value's line breaks. `Fields.exactly` reads this back.
    "exactly": json.dumps,
    "spaced": lambda word: word.replace("_", " "),
    **{function.__name__: function for function in (percent, score, money, duration, ago, typed_moment, without_flags)},
    **{function.__name__: function for function in (cost, short_model, trained_model, offer)},
}
