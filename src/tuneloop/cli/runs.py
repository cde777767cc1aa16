"""`tuneloop runs`."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from tuneloop.base.errors import NotFound, RequestError
from tuneloop.cli import completion, inputs, lookup
from tuneloop.cli.api import Api, Json
from tuneloop.cli.exits import ExitCode
from tuneloop.cli.options import MAX_RUN_SIZE, Limit, Offset, WatchRun
from tuneloop.cli.session import CommandGroup, Session
from tuneloop.cli.views import formats, progress
from tuneloop.cli.views import runs as views

app = CommandGroup(help="Follow, stop and work the runs that score samples or write alternatives.")

RunId = Annotated[str, typer.Argument(help="The run's ID.")]
AnyRun = Annotated[str | None, typer.Argument(help="The run's ID.", show_default="the latest")]

_VERDICTS_AT_ONCE = 100
# So that a program can add its verdict to the line that it was given.
_WORK_FIELDS = ("trace_id", "messages", "model")


@app.command("list")
def list_runs(
    session: Session,
    rubric: Annotated[
        str | None, typer.Option(help="Only this rubric's scoring runs.", autocompletion=completion.rubrics)
    ] = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> None:
    """List the runs, newest first."""
    page = _page(session.api, rubric, limit, offset)
    session.output.json(page)
    views.show_list(session.output, page["runs"])
    session.output.more(len(page["runs"]), page["total"])


@app.command()
def show(session: Session, run: AnyRun = None) -> None:
    """Show how far a run has got, and its scores."""
    views.show(session.output, _find(session.api, run))


@app.command()
def items(
    session: Session,
    run: AnyRun = None,
    only: Annotated[Literal["pending", "done", "failed"] | None, typer.Option(help="Only those in this state.")] = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> None:
    """List a run's samples, each with its score or its fault."""
    found = _find(session.api, run)
    page = session.api.some("items", "runs", found["id"], "items", status=only, limit=limit, offset=offset)
    session.output.json(page)
    views.show_items(session.output, found, page["items"])
    session.output.more(len(page["items"]), page["total"])


@app.command("watch")
def watch_run(session: Session, run: AnyRun = None) -> None:
    """Follow a run to its end. The exit code is 0 only if every sample is done."""
    _follow(session, _find(session.api, run))


@app.command()
def stop(session: Session, run: AnyRun = None) -> None:
    """Stop a run. What is done stays, and it can be resumed."""
    views.show(session.output, session.api.post("runs", _find(session.api, run)["id"], "stop")["run"])


@app.command()
def resume(session: Session, run: AnyRun = None, watch: WatchRun = False) -> None:
    """Go on with a run, and try again what failed."""
    started(session, session.api.post("runs", _find(session.api, run)["id"], "resume"), watch=watch)


@app.command()
def work(
    session: Session,
    run: RunId,
    limit: Annotated[
        int, typer.Option(min=1, metavar="N", help="At most this many.", show_default="all")
    ] = MAX_RUN_SIZE,
    offset: Offset = 0,
) -> None:
    """Print the prompts that have no verdict yet, as JSON lines of {item_id, trace_id, messages, model}."""
    # All is read before any is printed, since verdicts that are posted meanwhile would shift the pages.
    page = session.api.some("items", "runs", run, "work", limit=limit, offset=offset)
    session.output.json(page)
    for item in [] if session.as_json else page["items"]:
        print(json.dumps(item | {"model": page["model"]}))
    if not page["items"]:
        session.output.remark(f"There is no work. {_find(session.api, run)['message']}")


@app.command()
def post(
    session: Session,
    run: RunId,
    file: Annotated[Path, typer.Argument(help="JSON lines of verdicts, or - for standard input.")],
) -> None:
    """Post verdicts. Each has an item_id, and one of: the judge's reply, dimensions from 0 to 1, or an error."""
    lines, taken = list(inputs.json_lines(file).items()), Counter[str]()
    for start in range(0, len(lines), _VERDICTS_AT_ONCE):
        reply = _post(session.api, run, dict(lines[start : start + _VERDICTS_AT_ONCE]), posted=start)
        taken.update({name: reply[name] for name in ("scored", "failed", "ignored")})
    session.output.json({**taken, "run": reply["run"]})
    session.output.say(f"Posted verdicts for {formats.tally(len(lines), taken)}.", reply["run"]["message"])
    views.suggest(session.output, reply["run"])


def started(session: Session, reply: Json, *, watch: bool) -> None:
    """Shows a run that has just been started, or follows it to its end."""
    if not watch:
        views.show(session.output, reply["run"])
        return
    if reply["run"]["worker"] == "outside":
        views.suggest(session.output, reply["run"])
    _follow(session, reply["run"])


def _follow(session: Session, run: Json) -> None:
    try:
        run = progress.follow_run(session.output.console, session.api, run)
    except KeyboardInterrupt:
        session.output.suggest("The run goes on. To stop it", "runs", "stop", run["id"])
        raise
    views.show(session.output, run)
    if run["pending"] or run["failed"]:
        raise typer.Exit(ExitCode.UNAVAILABLE if run["status"] == "held" else ExitCode.UNFINISHED)


def _find(api: Api, run_id: str | None) -> Json:
    found: list[Json] = _page(api, None, 1, 0)["runs"] if run_id is None else [api.get("runs", run_id)["run"]]
    if not found:
        raise NotFound("There is no run yet. `tuneloop rubrics score` and `tuneloop alternatives generate` start one.")
    return found[0]


def _page(api: Api, rubric: str | None, limit: int, offset: int) -> Json:
    route = ("runs",) if rubric is None else ("judges", lookup.rubric(api, rubric)["id"], "runs")
    return api.some("runs", *route, limit=limit, offset=offset)


def _post(api: Api, run_id: str, by_line: dict[int, Json], posted: int) -> Json:
    verdicts = [{name: value for name, value in one.items() if name not in _WORK_FIELDS} for one in by_line.values()]
    numbers = list(by_line)
    try:
        return api.post("runs", run_id, "verdicts", body={"verdicts": verdicts})
    except RequestError as error:
        # The server counts the verdicts of one call, and a person the lines of the file.
        error.message = re.sub(
            r"(?<!\S)verdicts\.(\d+)(\.?)",
            lambda found: f"Line {numbers[int(found[1])]}{found[2] and ': '}",
            error.message,
        )
        if posted:
            kept = f"The verdicts before line {numbers[0]} were recorded, and it is safe to post them again."
            error.message = f"{error.message.removesuffix(' Nothing was recorded.')} {kept}"
        raise
