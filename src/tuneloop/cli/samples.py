"""`tuneloop samples`."""

import sys
from typing import Annotated, Literal

import typer

from tuneloop.base.errors import Conflict, Invalid
from tuneloop.base.wording import counted
from tuneloop.cli import completion, inputs
from tuneloop.cli.api import Json, NameWithSlashes, given
from tuneloop.cli.connection import ApiError
from tuneloop.cli.options import AnySlug, Graders, Limit, Offset, Reason, SampleId, Yes
from tuneloop.cli.sample_options import SampleFilters
from tuneloop.cli.session import CommandGroup, Session
from tuneloop.cli.views import formats
from tuneloop.cli.views import samples as views

app = CommandGroup(help="Find, read, judge, tag and delete samples.")

Tags = Annotated[list[str], typer.Argument(help="Tags, or attributes as KEY=VALUE.", autocompletion=completion.tags)]


@app.command("list")
def list_samples(
    session: Session, filters: SampleFilters, slug: AnySlug = None, limit: Limit = 20, offset: Offset = 0
) -> None:
    """List samples, newest first: all, or a pipeline's with the state of each."""
    _list(session, filters.query(session.api, slug), limit, offset)


@app.command()
def search(
    session: Session,
    filters: SampleFilters,
    text: Annotated[str, typer.Argument(help="Literal text, in any case.")],
    slug: AnySlug = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> None:
    """List the samples that hold a text."""
    _list(session, filters.query(session.api, slug) | {"q": text}, limit, offset)


@app.command()
def show(session: Session, sample: SampleId) -> None:
    """Show a whole conversation, its feedback and alternatives, and what each pipeline makes of it."""
    output, found = session.output, session.api.get("traces", sample)
    uses = session.api.get("traces", sample, "pipelines")["pipelines"]
    output.json(found | {"pipelines": uses})
    views.show(output, found["trace"])
    if uses:
        output.heading("Pipelines")
        output.table(
            ("pipeline", "state", "why"), [(use["name"], use["state"].replace("_", " "), use["reason"]) for use in uses]
        )


@app.command()
def feedback(
    session: Session,
    sample: SampleId,
    verdict: Annotated[Literal["good", "bad", "corrected", "gold"], typer.Argument(help="The newest decides.")],
    answer: Annotated[
        str | None, typer.Argument(help="For corrected and gold: the right answer, or - for standard input.")
    ] = None,
    call: Annotated[
        list[str] | None, typer.Option(metavar="NAME=JSON", help="A tool call in the right answer. Repeatable.")
    ] = None,
    reason: Reason = None,
    tag: Annotated[list[str] | None, typer.Option(help="Also add this tag. Repeatable.")] = None,
    replaces: Annotated[str | None, typer.Option(metavar="ID", help="The correction that this overrules.")] = None,
) -> None:
    """Mark a sample good or bad, or give its right answer."""
    answer, calls = inputs.answer(answer, call)
    if verdict in ("corrected", "gold") and not (answer or calls):
        raise Invalid(f"Give the right answer too: `tuneloop samples feedback ID {verdict} ANSWER`, or with --call.")
    right = given(correction=answer, correction_tool_calls=calls)
    body = given(verdict=verdict, reason=reason) | right | _tags(tag or [])
    if replaces is None and sys.stdin.isatty():
        replaces = ""  # People share a machine's key, so even a correction under this key may be new to them.
    try:
        reply = session.api.post("traces", sample, "signals", body=body | given(replaces=replaces))
    except ApiError as error:
        if error.code != "ALREADY_CORRECTED" or "signal" not in error.facts:
            raise
        seen = _agree_to_replace(session, error.facts["signal"])
        reply = session.api.post("traces", sample, "signals", body=body | {"replaces": seen})
    session.output.json(reply)
    if reply["signal"]["outranked"]:
        session.output.say(f"Recorded, but earlier feedback on {sample} outranks it, and still decides.")
    else:
        session.output.say(f"Marked {sample} {verdict}.")


@app.command()
def grade(session: Session, sample: SampleId, grader: Graders = None) -> None:
    """Score a sample's answer and its alternatives by the graders, and keep the grades."""
    output, reply = session.output, session.api.post("traces", sample, "grade", body=given(grader_ids=grader))
    output.json(reply)
    if not reply["graded"]:
        output.say("No grader applies to it, so nothing was written.")
        output.suggest("See what each applies to", "graders", "list")
        return
    output.say(f"It scored {formats.rating(reply['grade'])}\n")
    marks = reply["grade"]["dimensions"].items()
    output.table(
        ("grader", "result"), [(name, formats.coloured("passed" if mark else "failed")) for name, mark in marks]
    )


@app.command()
def tag(session: Session, sample: SampleId, tags: Tags) -> None:
    """Add tags to a sample. A pipeline's slug, as a tag, adds it to that pipeline."""
    _show_tags(session, session.api.post("traces", sample, "labels", body=_tags(tags)))


@app.command()
def untag(session: Session, sample: SampleId, tags: Tags) -> None:
    """Take tags off a sample."""
    for label in tags:
        key, _, value = label.partition("=") if "=" in label else (None, "", label)
        reply = session.api.delete("traces", sample, "labels", NameWithSlashes(value), key=key)
    _show_tags(session, reply)


@app.command("tags")
def list_tags(session: Session) -> None:
    """List the tags and attributes in use."""
    reply = session.api.get("labels")
    session.output.json(reply)
    rows = [(views.tags([label]), label["traces"], label["parent"]) for label in reply["labels"]]
    session.output.table(("tag", "samples", "parent"), rows, empty="No sample has a tag.")


@app.command()
def delete(
    session: Session, samples: Annotated[list[str], typer.Argument(help="Their IDs.")], yes: Yes = False
) -> None:
    """Erase samples. A live version that learned one is trained again without it."""
    api, output, samples = session.api, session.output, list(dict.fromkeys(samples))
    for sample in samples:  # One wrong ID erases nothing.
        api.get("traces", sample)
    output.confirm(f"This erases {counted(len(samples), 'sample')} for good.", yes=yes)
    replies = []
    for sample in samples:
        replies.append(reply := api.delete("traces", sample))
        output.say(
            f"Deleted {sample}." if reply["erased"] else f"{sample}: {reply['note']}",
            *(f"{rebuild['pipeline_name']} learned it, and will be rebuilt." for rebuild in reply["rebuilds"]),
            *reply["warnings"],
            *(f"It is erased from the benchmark {one['name']} too." for one in reply["erased_from_benchmarks"]),
        )
    output.json({"deleted": replies})


def _agree_to_replace(session: Session, correction: Json) -> str:
    """Shows the correction, asks, and returns its ID. There is no --yes, which would replace it unread."""
    found = f"This sample was corrected to: {views.correction_text(correction)}\n"
    if not sys.stdin.isatty():
        advice = f"Nothing was stored. To replace that correction, add --replaces {correction['id']}."
        raise Conflict(found + advice, "ALREADY_CORRECTED", signal=correction)
    session.output.confirm(f"{found}This replaces that correction.", yes=False)
    return str(correction["id"])


def _list(session: Session, query: Json, limit: int, offset: int) -> None:
    output, page = session.output, session.api.some("traces", "traces", **query, limit=limit, offset=offset)
    output.json(page)
    views.show_list(output, page["traces"])
    output.more(len(page["traces"]), page["total"])
    if page["traces"]:
        output.suggest("Read one", "samples", "show", page["traces"][0]["id"])


def _tags(typed: list[str]) -> Json:
    attributes = dict(word.split("=", 1) for word in typed if "=" in word)
    return {"labels": [word for word in typed if "=" not in word], "attributes": attributes}


def _show_tags(session: Session, reply: Json) -> None:
    session.output.json(reply)
    session.output.say(f"Its tags: {views.tags(reply['labels']) or 'none'}.")
