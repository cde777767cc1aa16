"""The command's arguments. Its work is in `run`, which is slow to import."""

from pathlib import Path
from typing import Annotated

import typer

from tuneloop.cli.options import AsJson


def scan(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Logs of LLM calls, or folders of them.")],
    max_error: Annotated[
        float, typer.Option(min=0.002, max=0.499, metavar="RATE", help="The share of kept calls that may be wrong.")
    ] = 0.05,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Where to write the page.", show_default="tuneloop-scan.html"
        ),
    ] = None,
    as_json: AsJson = False,
    home: Annotated[
        Path | None, typer.Option(help="The folder whose tuneloop.toml has your prices and redaction rules.")
    ] = None,
) -> None:
    """Find the jobs in your logs, what each costs, and what a small model could take."""
    from tuneloop.cli.scan import run

    run.run(files, max_error, report, home, as_json=as_json)
