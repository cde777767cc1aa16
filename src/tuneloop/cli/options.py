"""The options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer


def _as_typed(argument: str | None) -> str | None:
    """Under an ASCII locale, Python hands over the bytes of other letters as escapes."""
    return argument and argument.encode(errors="surrogateescape").decode(errors="replace")


Home = Annotated[
    Path | None,
    typer.Option(help="The installation's folder.", show_default="TUNELOOP_HOME, or ~/.tuneloop", file_okay=False),
]
QuestionColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column of questions.", callback=_as_typed)
]
AnswerColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of answers.", callback=_as_typed)]
SystemPrompt = Annotated[
    str | None, typer.Option(metavar="TEXT", help="A system prompt for rows without one.", callback=_as_typed)
]
