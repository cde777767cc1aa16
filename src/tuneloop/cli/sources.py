"""`tuneloop sources`."""

from typing import Annotated

import typer

from tuneloop.cli import completion
from tuneloop.cli.api import Json, Slashed, given
from tuneloop.cli.options import Yes, resets
from tuneloop.cli.screen import Screen
from tuneloop.cli.session import Session, command
from tuneloop.cli.views import words
from tuneloop.errors import Invalid

app = typer.Typer(no_args_is_help=True, help="Say what may be saved, and for how long.")

_DEFAULTS: dict[str, Json] = {"retention": {"retention_days": None}, "tag": {"tags": []}}


@app.command("list")
@command
def list_sources(session: Session) -> None:
    """List the sources. One that is not listed is off."""
    reply = session.api.get("configs")
    session.screen.json(reply)
    _show(session.screen, reply["configs"])


@app.command("set")
@command
def set_source(
    session: Session,
    name: Annotated[
        str, typer.Argument(help="A model's name, a slug, or your own.", autocompletion=completion.sources)
    ],
    on: Annotated[bool | None, typer.Option("--on/--off", help="On, its calls are saved.")] = None,
    retention: Annotated[int | None, typer.Option(metavar="DAYS", help="Erase its samples at this age.")] = None,
    keep_reviewed: Annotated[bool | None, typer.Option(help="Spare the reviewed ones from that.")] = None,
    sample_rate: Annotated[float | None, typer.Option(min=0, max=1, help="The share of conversations saved.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Stamp this tag on its samples. Repeatable.")] = None,
    reset: Annotated[list[str] | None, typer.Option(metavar="OPTION", help="retention or tag. Repeatable.")] = None,
    yes: Yes = False,
) -> None:
    """Switch a source on or off, or change it. What is not named is kept."""
    api, screen = session.api, session.screen
    body = given(enabled=on, retention_days=retention, keep_reviewed=keep_reviewed, sample_rate=sample_rate, tags=tag)
    for option in resets(reset, list(_DEFAULTS), given(retention=retention, tag=tag)):
        body |= _DEFAULTS[option]
    if not body:
        raise Invalid("Name something to change, such as --on or --off.")
    before = api.get("configs", Slashed(name))["config"]
    if _may_erase_more(before, body):
        screen.confirm(f"This may let samples of {name} expire sooner, which erases them for good.", yes=yes)
    reply = api.put("configs", Slashed(name), body=body)
    screen.json(reply)
    _show(screen, [reply["config"]])
    screen.say(reply["config"].get("note"))


def _may_erase_more(before: Json, changes: Json) -> bool:
    by_default, days = before["retention_is_default"], changes.get("retention_days")
    if "retention_days" in changes and days is None:
        return not by_default
    if days is not None and (by_default or days < before["retention_days"]):
        return True
    return not by_default and before["keep_reviewed"] and changes.get("keep_reviewed") is False


def _show(screen: Screen, sources: list[Json]) -> None:
    screen.table(
        ("source", "state", "saves", "keeps", "tags", "switched"),
        [
            (
                one["deployment_id"],
                words.coloured("on" if one["enabled"] else "off"),
                f"{one['sample_rate'] * 100:g}%",
                words.counted(one["retention_days"], "day")
                + (", reviewed ones for good" if one["retention_is_default"] or one["keep_reviewed"] else ""),
                ", ".join(one["tags"]),
                one["switched_by"] and f"{words.when(one['switched_at'])} by {one['switched_by']}",
            )
            for one in sources
        ],
        empty="No source has been set up, so all are off.",
    )
