"""The command's arguments. Its work is in `walkthrough`, which is slow to import."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tuneloop.cli.options import AnswerColumn, QuestionColumn, SystemPrompt


def demo(
    file: Annotated[Path | None, typer.Argument(help="Your own questions and right answers, as for import.")] = None,
    question: QuestionColumn = None,
    answer: AnswerColumn = None,
    system: SystemPrompt = None,
    rows: Annotated[int, typer.Option(min=1, help="Use at most this many of the file's rows, drawn at random.")] = 900,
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
    """Run the whole loop once: train a real model, test it, and see what share of calls it could take."""
    from tuneloop.cli.demo import data, walkthrough

    chosen = data.from_file(file, question, answer, system, rows) if file else data.from_tickets(rows)
    stay = sys.stdin.isatty() and sys.stdout.isatty() if stay is None else stay
    walkthrough.run(chosen, model, home, port, stay=stay)
