"""`tuneloop datasets`."""

import sys
from collections.abc import Iterator
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Annotated, Literal

import typer

from tuneloop.base import temp_folders
from tuneloop.base.errors import Invalid, Unavailable, Unprocessable
from tuneloop.base.wording import counted
from tuneloop.cli import completion, lookup
from tuneloop.cli.api import Json, given, path
from tuneloop.cli.options import Method, Yes
from tuneloop.cli.output import Output, plain
from tuneloop.cli.sample_options import DatasetOptions
from tuneloop.cli.session import CommandGroup, Session
from tuneloop.cli.views import formats

app = CommandGroup(help="Save filters over samples, and export what they select.")

Name = Annotated[str, typer.Argument(help="Its name or ID.", autocompletion=completion.datasets)]


@app.command()
def create(
    session: Session, name: Annotated[str, typer.Argument(help="A name for it.")], chosen: DatasetOptions
) -> None:
    """Save a filter. It is evaluated whenever it is read."""
    made = session.api.post("datasets", body={"name": name} | chosen.body())
    _show(session.output, made)
    session.output.suggest("Train on it", "pipelines", "edit", "SLUG", "--dataset", made["name"])


@app.command()
def preview(session: Session, chosen: DatasetOptions) -> None:
    """Count what a filter would select, without saving it."""
    found = session.api.post("datasets", "preview", body=chosen.body())
    session.output.json(found)
    models = ", ".join(f"{model['samples']:,} by {model['model']}" for model in found["models"] if model["model"])
    session.output.fields({"selects": _counts(found), "answered": models})


@app.command("list")
def list_datasets(session: Session) -> None:
    """List the datasets."""
    every = list(session.api.each("datasets", "datasets"))
    session.output.json({"datasets": every, "total": len(every)})
    rows = [(dataset["name"], dataset["samples"], _selects(dataset), formats.users(dataset)) for dataset in every]
    session.output.table(("dataset", "samples", "selects", "used by"), rows, empty="There is no dataset yet.")


@app.command()
def show(session: Session, dataset: Name) -> None:
    """Show a dataset's filter, counts and uses."""
    found = lookup.dataset(session.api, dataset)
    _show(session.output, found)
    session.output.suggest("List its samples", "samples", "list", "--dataset", found["name"])


@app.command()
def edit(
    session: Session,
    dataset: Name,
    chosen: DatasetOptions,
    name: Annotated[str | None, typer.Option(help="A new name.")] = None,
    reset: Annotated[list[str] | None, typer.Option(metavar="OPTION", help="Drop one, as in --reset since.")] = None,
) -> None:
    """Change a dataset. What is not named is kept; a list is replaced."""
    if not (body := given(name=name) | chosen.body(reset)):
        raise Invalid("Name something to change. `tuneloop datasets edit --help` lists the options.")
    _show(session.output, session.api.put("datasets", lookup.dataset(session.api, dataset)["id"], body=body))


@app.command()
def export(
    session: Session,
    dataset: Name,
    out: Annotated[Path | None, typer.Option(help="A new file.", show_default="standard output")] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the oldest this many rows.")] = None,
    shape: Annotated[
        Literal["jsonl", Method], typer.Option("--format", help="A method gives the rows that TRL's trainer takes.")
    ] = "jsonl",
) -> None:
    """Write a dataset as JSON lines, which `tuneloop import` reads back with their feedback, or for TRL."""
    found = lookup.dataset(session.api, dataset)
    output, route = session.output, ("datasets", found["id"], "export")
    summary = None if shape == "jsonl" else session.api.get(*route, "summary", format=shape)
    if summary:
        _explain(output, found["name"], summary)
    with session.api.connection.open("GET", path(*route, limit=limit, format=shape)) as reply:
        if out is None:
            for line in _lines(reply):
                sys.stdout.buffer.write(plain(line.decode()).encode() if sys.stdout.isatty() else line)
            return
        written = _save(_lines(reply), out)
    output.json({"file": str(out)} | (summary | {"rows": written} if summary else {"samples": written}))
    output.say(f"Wrote {counted(written, 'row' if summary else 'sample')} to {out}.")


@app.command()
def delete(session: Session, dataset: Name, yes: Yes = False) -> None:
    """Delete a dataset. Its samples stay."""
    found = lookup.dataset(session.api, dataset)
    users = f", and takes it off {formats.users(found)}" if found["used_by"] else ""
    session.output.confirm(f"This deletes the dataset {found['name']}{users}.", yes=yes)
    session.output.json(session.api.delete("datasets", found["id"]))
    session.output.say(f"Deleted {found['name']}. Its samples stay.")


def _explain(output: Output, name: str, summary: Json) -> None:
    """Says what an export leaves out. One without rows is refused, since no trainer could load it."""
    why = [f"{counted(reason['samples'], 'sample')} left out. {reason['sentence']}" for reason in summary["left_out"]]
    made = f"{name} has {counted(summary['samples'], 'sample')}, which for {summary['format']} make"
    if not summary["rows"]:
        raise Unprocessable(" ".join([f"{made} no rows.", *why]), "NO_SAMPLES", **summary)
    output.remark("\n".join([f"{made} {counted(summary['rows'], 'row')}.", *why]))


def _lines(reply: HTTPResponse) -> Iterator[bytes]:
    """Splits a reply into lines with `read`, which unlike `readline` raises if the server stops early."""
    rest = b""
    try:
        while chunk := reply.read(2**16):
            *whole, rest = (rest + chunk).split(b"\n")
            yield from (line + b"\n" for line in whole)
    except (OSError, HTTPException):
        raise Unavailable("The export was cut short. Run the command again.") from None


def _save(lines: Iterator[bytes], out: Path) -> int:
    """Writes a temporary file and renames it at the end, since part of an export would pass for all of it."""
    try:
        _refuse_if_taken(out)
        with temp_folders.folder(out.parent, "export") as folder:
            (draft := folder / "export").touch(mode=0o600)
            with draft.open("wb") as file:
                written = sum(bool(file.write(line)) for line in lines)
            _refuse_if_taken(out)
            draft.rename(out)
        return written
    except OSError as error:
        raise Invalid(f"{out} cannot be written ({error.strerror}). Choose another --out.") from None


def _refuse_if_taken(out: Path) -> None:
    if out.is_symlink() or out.exists():
        raise Invalid(f"{out} cannot be written (File exists). Choose another --out.")


def _show(output: Output, dataset: Json) -> None:
    output.json(dataset)
    output.say(dataset["name"], style="bold")
    learners = ", ".join(f"{learner['pipeline_name']} #{learner['attempt']}" for learner in dataset["learned_by"])
    about = {"ID": dataset["id"], "selects": _selects(dataset), "holds": _counts(dataset)}
    output.fields(about | {"used by": formats.users(dataset), "learned by": learners})


def _selects(dataset: Json) -> str:
    tags = (" and " if dataset["match"] == "all" else " or ").join(dataset["tags"])
    conditions = formats.conditions(dataset)
    return ", ".join(filter(None, [tags and f"tag {tags}", conditions])) or "every sample"


def _counts(found: Json) -> str:
    return formats.tally(found["samples"], found["feedback_counts"])
