"""The `tuneloop` command."""

import io
import sys

import typer

from tuneloop.cli import keys
from tuneloop.cli.demo.command import demo
from tuneloop.cli.export import export
from tuneloop.cli.import_file import import_file
from tuneloop.cli.judge import judge
from tuneloop.cli.serve import init, serve
from tuneloop.errors import Refusal

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _about() -> None:
    """Turn an app's LLM traffic into a small model of its own, and put it live only when it is better."""


app.command()(demo)
app.command()(serve)
app.command()(init)
app.add_typer(keys.app, name="keys")
app.command("import")(import_file)
app.command()(export)
app.command()(judge)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A sample may hold letters that the locale lacks.
    try:
        app()
    except Refusal as refusal:
        print(refusal.message, file=sys.stderr)
        sys.exit(1)
