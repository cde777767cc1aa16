"""The command's arguments. Its work is in the walkthroughs, which are slow to import."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tuneloop.cli.options import AnswerColumn, QuestionColumn, SystemPrompt

_ROWS = 900


def demo(
    file: Annotated[Path | None, typer.Argument(help="Your own questions and right answers, as for import.")] = None,
    question: QuestionColumn = None,
    answer: AnswerColumn = None,
    system: SystemPrompt = None,
    rows: Annotated[
        int | None, typer.Option(min=1, help="Use at most this many rows, drawn at random.", show_default=str(_ROWS))
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="A base model, such as HuggingFaceTB/SmolLM2-135M-Instruct.", show_default="automatic"
        ),
    ] = None,
    home: Annotated[Path | None, typer.Option(help="Where to keep it.", show_default="a temporary folder")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, show_default="any free one")] = 0,
    stay: Annotated[bool | None, typer.Option(help="Go on serving at the end.", show_default="in a terminal")] = None,
) -> None:
    """See it all once: scan a made-up log, adopt a job, train a real model, and take calls over.

    With FILE, --rows or --model, it trains on a table of questions and right answers instead.
    """
    stay = sys.stdin.isatty() and sys.stdout.isatty() if stay is None else stay
    if file is None and rows is None and model is None:
        from tuneloop.cli.demo import log_walkthrough

        log_walkthrough.run(home, port, stay=stay)
        return
    from tuneloop.cli.demo import data, table_walkthrough

    rows = rows or _ROWS
    chosen = data.from_file(file, question, answer, system, rows) if file else data.from_tickets(rows)
    table_walkthrough.run(chosen, model, home, port, stay=stay)
