"""The arguments and options that several commands take."""

from collections.abc import Container
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from tuneloop.base.errors import Invalid
from tuneloop.cli import completion


class Feedback(StrEnum):
    good = "good"
    corrected = "corrected"
    bad = "bad"
    unreviewed = "unreviewed"


Method = Literal["sft", "dpo", "kto", "grpo"]
MAX_RUN_SIZE = 10_000


def resets(typed: list[str] | None, known: list[str], chosen: Container[str]) -> list[str]:
    """Checks the options that --reset names, and returns their Python names."""
    options = [name.lstrip("-").replace("_", "-") for name in typed or []]
    for option in options:
        if option not in known:
            raise Invalid(f"--reset takes one of {', '.join(known)}.")
        if option.replace("-", "_") in chosen:
            raise Invalid(f"--{option} is both set and reset. Choose one.")
    return [option.replace("-", "_") for option in options]


Home = Annotated[
    Path | None,
    typer.Option(help="The installation's folder.", show_default="TUNELOOP_HOME, or ~/.tuneloop", file_okay=False),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Limit = Annotated[int, typer.Option(min=1, metavar="N", help="Show at most this many.")]
Offset = Annotated[int, typer.Option(min=0, metavar="N", help="Skip this many.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the record.")]

Slug = Annotated[str, typer.Argument(help="The pipeline.", autocompletion=completion.slugs)]
AnySlug = Annotated[str | None, typer.Argument(help="The pipeline.", autocompletion=completion.slugs)]
TrainingRef = Annotated[
    str | None, typer.Argument(help="Its number (3 or '#3'), its version (v2) or its ID.", show_default="the latest")
]
SampleId = Annotated[str, typer.Argument(help="The sample's ID.")]

Graders = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Only this grader. Repeatable.", autocompletion=completion.graders),
]
RunSize = Annotated[
    int | None, typer.Option(min=1, max=MAX_RUN_SIZE, metavar="N", help="The newest this many.", show_default="100")
]
WatchRun = Annotated[bool, typer.Option("--watch", "-w", help="Follow it to its end, as `runs watch` does.")]

FeedbackFilter = Annotated[list[Feedback] | None, typer.Option(help="Only samples with this feedback. Repeatable.")]
Origin = Annotated[Literal["captured", "imported"] | None, typer.Option(help="Only samples that came this way.")]
AnsweredBy = Annotated[str | None, typer.Option(metavar="MODEL", help="Only samples that this model answered.")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="Only samples from this date or time on.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="Only samples up to this date or time.")]

QuestionColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of questions.")]
AnswerColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of answers.")]
SystemPrompt = Annotated[str | None, typer.Option(metavar="TEXT", help="A system prompt for rows without one.")]
