"""The `tuneloop` command."""

import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tuneloop.base.errors import Invalid, RequestError
from tuneloop.cli import (
    aliases,
    alternatives,
    benchmarks,
    datasets,
    exits,
    graders,
    jobs,
    keys,
    rubrics,
    runs,
    samples,
    sources,
    trainings,
)
from tuneloop.cli.adopt import adopt
from tuneloop.cli.ask import ask, chat
from tuneloop.cli.backups import backup, restore
from tuneloop.cli.demo.command import demo
from tuneloop.cli.export import export
from tuneloop.cli.import_file import import_file
from tuneloop.cli.judge import judge
from tuneloop.cli.mcp import mcp
from tuneloop.cli.review import review
from tuneloop.cli.scan.command import scan
from tuneloop.cli.serve import init, serve, worker
from tuneloop.cli.session import CommandGroup
from tuneloop.cli.status import models, status
from tuneloop.cli.takeover import takeover, template
from tuneloop.cli.watch import train, watch

_SECTIONS: dict[str, dict[str, Any]] = {
    "Start": {"demo": demo, "scan": scan, "init": init, "serve": serve, "adopt": adopt},
    "Every day": {
        "status": status,
        "import": import_file,
        "review": review,
        "train": train,
        "watch": watch,
        "ask": ask,
        "chat": chat,
        "takeover": takeover,
        "template": template,
    },
    "Manage": {
        "jobs": jobs.app,
        "pipelines": typer.Typer(help="Make, change and delete pipelines: one for each use case."),  # See _Root.
        "trainings": trainings.app,
        "samples": samples.app,
        "sources": sources.app,
        "datasets": datasets.app,
        "benchmarks": benchmarks.app,
        "aliases": aliases.app,
        "keys": keys.app,
    },
    "Score answers": {
        "graders": graders.app,
        "rubrics": rubrics.app,
        "alternatives": alternatives.app,
        "runs": runs.app,
    },
    "Operate": {"worker": worker, "backup": backup, "restore": restore},
    "Tools": {"models": models, "export": export, "judge": judge, "mcp": mcp},
}
# These run a server, a worker or a model, or open the database. The others only call a server.
_NOT_ON_WINDOWS = {"demo", "scan", "serve", "worker", "backup", "restore", "export", "judge"}
# \b keeps the lines as they are.
_FIRST_STEPS = """\b
From nothing to a live version:
  tuneloop serve                        and then, in another terminal:
  tuneloop pipelines create support
  tuneloop import support FILE --good
  tuneloop watch
"""


class _Root(TyperGroup):
    """Lists the commands in sections, and ends quietly when the reader of its output has gone."""

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name != "pipelines":
            return super().get_command(ctx, cmd_name)
        # Its options come from pydantic models, and no other command needs pydantic to start.
        from tuneloop.cli import pipelines

        group = typer.main.get_command(pipelines.app)
        group.help = self.commands[cmd_name].help
        return group

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, self.commands[name].get_short_help_str(120)) for name in names])

    def invoke(self, ctx: Any) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(exits.ExitCode.PIPE_CLOSED) from None


app = CommandGroup(
    cls=_Root,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Its boxes cut options' names short at 80 columns.
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
    epilog=_FIRST_STEPS,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tuneloop {version('tuneloop')}")
        raise typer.Exit


@app.callback()
def _about(
    ctx: typer.Context,
    _: Annotated[bool, typer.Option("--version", help="Print the release.", callback=_print_version)] = False,
) -> None:
    """Turn an app's LLM traffic into a small model of its own, and put it live only when it is better."""
    if sys.platform == "win32" and ctx.invoked_subcommand in _NOT_ON_WINDOWS:
        raise Invalid(
            f"`tuneloop {ctx.invoked_subcommand}` runs on Linux and macOS. On Windows, run it in WSL: "
            "https://learn.microsoft.com/windows/wsl/install"
        )


for section in _SECTIONS.values():
    for name, entry in section.items():
        if isinstance(entry, typer.Typer):
            app.add_typer(entry, name=name)
        else:
            app.command(name)(entry)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A sample may hold letters that the locale lacks.
    try:
        app()
    except RequestError as error:
        sys.exit(exits.report(error, as_json="--json" in sys.argv))
