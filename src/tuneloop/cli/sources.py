"""`tuneloop sources`."""

from typing import Annotated

import typer

from tuneloop.base.errors import Invalid
from tuneloop.base.wording import counted
from tuneloop.cli import completion
from tuneloop.cli.api import Json, NameWithSlashes, given
from tuneloop.cli.options import Yes, resets
from tuneloop.cli.output import Output
from tuneloop.cli.session import CommandGroup, Session
from tuneloop.cli.views import formats

app = CommandGroup(help="Say what may be saved, and for how long.")

_DEFAULTS: dict[str, Json] = {"retention": {"retention_days": None}, "tag": {"tags": []}}
_RETENTION = {"retention_days", "keep_reviewed", "keep_imported"}


@app.command("list")
def list_sources(session: Session) -> None:
    """List the sources. One that is not listed is off."""
    reply = session.api.get("configs")
    session.output.json(reply)
    _show(session.output, reply["configs"])


@app.command("set")
def set_source(
    session: Session,
    name: Annotated[
        str, typer.Argument(help="A model's name, a slug, or your own.", autocompletion=completion.sources)
    ],
    on: Annotated[bool | None, typer.Option("--on/--off", help="On, its calls are saved.")] = None,
    retention: Annotated[int | None, typer.Option(metavar="DAYS", help="Erase its samples at this age.")] = None,
    keep_reviewed: Annotated[bool | None, typer.Option(help="Spare the reviewed ones from that.")] = None,
    keep_imported: Annotated[bool | None, typer.Option(help="Spare the imported ones too.")] = None,
    sample_rate: Annotated[float | None, typer.Option(min=0, max=1, help="The share of conversations saved.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Stamp this tag on its samples. Repeatable.")] = None,
    reset: Annotated[list[str] | None, typer.Option(metavar="OPTION", help="retention or tag. Repeatable.")] = None,
    yes: Yes = False,
) -> None:
    """Switch a source on or off, or change it. What is not named is kept."""
    api, output = session.api, session.output
    body = given(enabled=on, sample_rate=sample_rate, tags=tag)
    body |= given(retention_days=retention, keep_reviewed=keep_reviewed, keep_imported=keep_imported)
    for option in resets(reset, list(_DEFAULTS), given(retention=retention, tag=tag)):
        body |= _DEFAULTS[option]
    if not body:
        raise Invalid("Name something to change, such as --on or --off.")
    if body.keys() & _RETENTION:
        # The count holds only for the settings that it was made against.
        body["expected_revision"] = api.get("configs", NameWithSlashes(name))["config"]["revision"]
        if warning := api.post("configs", NameWithSlashes(name), "preview", body=body)["warning"]:
            output.confirm(warning, yes=yes)
    reply = api.put("configs", NameWithSlashes(name), body=body)
    output.json(reply)
    _show(output, [reply["config"]])
    if reply["config"]["revision"] == 1:
        output.say(f"There was no source called {name}, so this added it. No other source has changed.")
    output.say(reply["config"]["warning"], reply["config"].get("note"))


def _kept_for_good(source: Json) -> str:
    if source["keep_imported"]:
        return ", imported and reviewed ones for good"
    return ", reviewed ones for good" if source["keep_reviewed"] else ""


def _show(output: Output, sources: list[Json]) -> None:
    output.table(
        ("source", "state", "saves", "keeps", "tags", "switched"),
        [
            (
                source["deployment_id"],
                formats.coloured("on" if source["enabled"] else "off"),
                f"{source['sample_rate'] * 100:g}%",
                counted(source["retention_days"], "day") + _kept_for_good(source),
                ", ".join(source["tags"]),
                source["switched_by"] and f"{formats.when(source['switched_at'])} by {source['switched_by']}",
            )
            for source in sources
        ],
        empty="No source has been set up, so all are off.",
    )
