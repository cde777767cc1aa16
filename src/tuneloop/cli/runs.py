"""`tuneloop runs`."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from tuneloop.base.errors import NotFound, RequestError
from tuneloop.cli import completion, files, names
from tuneloop.cli.api import Api, Json
from tuneloop.cli.exits import Exit
from tuneloop.cli.options import MAX_RUN_SIZE, Limit, Offset, WatchRun
from tuneloop.cli.session import Session, command
from tuneloop.cli.views import progress, words
from tuneloop.cli.views import runs as views

app = typer.Typer(no_args_is_help=True, help="Follow, stop and work the runs that score samples or write alternatives.")

RunId = Annotated[str, typer.Argument(help="The run's ID.")]
AnyRun = Annotated[str | None, typer.Argument(help="The run's ID.", show_default="the latest")]

_VERDICTS_AT_ONCE = 100
# So that a program can add its verdict to the line that it was given.
_OF_THE_WORK = ("trace_id", "messages", "model")


@app.command("list")
@command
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
    session.screen.json(page)
    views.show_list(session.screen, page["runs"])
    session.screen.more(len(page["runs"]), page["total"])


@app.command()
@command
def show(session: Session, run: AnyRun = None) -> None:
    """Show how far a run has got, and its scores."""
    views.show(session.screen, _find(session.api, run))


@app.command()
@command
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
    session.screen.json(page)
    views.show_items(session.screen, found, page["items"])
    session.screen.more(len(page["items"]), page["total"])


@app.command("watch")
@command
def watch_run(session: Session, run: AnyRun = None) -> None:
    """Follow a run to its end. The exit code is 0 only if every sample is done."""
    _follow(session, _find(session.api, run))


@app.command()
@command
def stop(session: Session, run: AnyRun = None) -> None:
    """Stop a run. What is done stays, and it can be resumed."""
    views.show(session.screen, session.api.post("runs", _find(session.api, run)["id"], "stop")["run"])


@app.command()
@command
def resume(session: Session, run: AnyRun = None, watch: WatchRun = False) -> None:
    """Go on with a run, and try again what failed."""
    started(session, session.api.post("runs", _find(session.api, run)["id"], "resume"), watch=watch)


@app.command()
@command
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
    session.screen.json(page)
    for item in [] if session.as_json else page["items"]:
        print(json.dumps(item | {"model": page["model"]}))
    if not page["items"]:
        session.screen.remark(f"There is no work. {_find(session.api, run)['message']}")


@app.command()
@command
def post(
    session: Session,
    run: RunId,
    file: Annotated[Path, typer.Argument(help="JSON lines of verdicts, or - for standard input.")],
) -> None:
    """Post verdicts. Each has an item_id, and one of: the judge's reply, dimensions from 0 to 1, or an error."""
    lines, taken = list(files.json_lines(file).items()), Counter[str]()
    for start in range(0, len(lines), _VERDICTS_AT_ONCE):
        reply = _post(session.api, run, dict(lines[start : start + _VERDICTS_AT_ONCE]), posted=start)
        taken.update({name: reply[name] for name in ("scored", "failed", "ignored")})
    session.screen.json({**taken, "run": reply["run"]})
    session.screen.say(f"Posted verdicts for {words.tally(len(lines), taken)}.", reply["run"]["message"])
    views.suggest(session.screen, reply["run"])


def started(session: Session, reply: Json, *, watch: bool) -> None:
    if not watch:
        views.show(session.screen, reply["run"])
        return
    if reply["run"]["worker"] == "outside":
        views.suggest(session.screen, reply["run"])
    _follow(session, reply["run"])


def _follow(session: Session, run: Json) -> None:
    try:
        run = progress.follow_run(session.screen.console, session.api, run)
    except KeyboardInterrupt:
        session.screen.suggest("The run goes on. To stop it", "runs", "stop", run["id"])
        raise
    views.show(session.screen, run)
    if run["pending"] or run["failed"]:
        raise typer.Exit(Exit.UNAVAILABLE if run["status"] == "held" else Exit.UNFINISHED)


def _find(api: Api, run_id: str | None) -> Json:
    found: list[Json] = _page(api, None, 1, 0)["runs"] if run_id is None else [api.get("runs", run_id)["run"]]
    if not found:
        raise NotFound("There is no run yet. `tuneloop rubrics score` and `tuneloop alternatives generate` start one.")
    return found[0]


def _page(api: Api, rubric: str | None, limit: int, offset: int) -> Json:
    route = ("runs",) if rubric is None else ("judges", names.rubric(api, rubric)["id"], "runs")
    return api.some("runs", *route, limit=limit, offset=offset)


def _post(api: Api, run_id: str, by_line: dict[int, Json], posted: int) -> Json:
    verdicts = [{name: value for name, value in one.items() if name not in _OF_THE_WORK} for one in by_line.values()]
    numbers = list(by_line)
    try:
        return api.post("runs", run_id, "verdicts", body={"verdicts": verdicts})
    except RequestError as refusal:
        # The server counts the verdicts of one call, and a person the lines of the file.
        refusal.message = re.sub(
            r"(?<!\S)verdicts\.(\d+)(\.?)",
            lambda found: f"Line {numbers[int(found[1])]}{found[2] and ': '}",
            refusal.message,
        )
        if posted:
            kept = f"The verdicts before line {numbers[0]} were recorded, and it is safe to post them again."
            refusal.message = f"{refusal.message.removesuffix(' Nothing was recorded.')} {kept}"
        raise
