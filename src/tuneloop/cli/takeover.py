"""`tuneloop takeover` and `tuneloop template`."""

from typing import Annotated

import typer

from tuneloop.base.errors import Invalid
from tuneloop.cli.api import given
from tuneloop.cli.options import Limit, Slug
from tuneloop.cli.session import Session
from tuneloop.cli.views import takeovers, templates


def takeover(
    session: Session,
    slug: Slug,
    audits: Annotated[bool, typer.Option("--audits", help="List the newest audits, with both answers.")] = False,
    wrong: Annotated[bool, typer.Option("--wrong", help="List the audits that the version got wrong.")] = False,
    adopt: Annotated[
        bool | None,
        typer.Option("--adopt/--stop-adopting", help="Save the next near misses as its calls, to learn their prompt."),
    ] = None,
    limit: Limit = 14,
) -> None:
    """Show how much of the paid model's work a version has taken, its error and the savings."""
    api, output, path = session.api, session.output, ("pipelines", slug, "takeover")
    if adopt is not None:
        if audits or wrong:
            raise Invalid("Adopt near misses or list audits, one at a time.")
        found = (api.post if adopt else api.delete)(*path, "adoption")
        output.json(found)
        output.say("It adopts near misses." if adopt else "It adopts no more near misses. Those that were saved stay.")
        takeovers.show_near_misses(output, found["interception"])
    elif audits or wrong:
        page = api.some("audits", *path, "audits", **given(wrong=wrong or None), limit=limit, offset=0)
        output.json(page)
        empty = "No audit shows the version to be wrong." if wrong else "No version has answered an audit yet."
        takeovers.show_audits(output, page["audits"], empty)
    else:
        found = api.get(*path)
        output.json(found)
        takeovers.show(output, found, limit)
        takeovers.suggest(output, found, slug)
        if found["interception"]["state"] == "off":
            takeovers.suggest_intercepting(output, found["model"], slug)
        if found["calls"].get("unsure"):
            output.suggest("Review the calls that it passed on", "review", slug)


def template(session: Session, slug: Slug) -> None:
    """Show what a pipeline's prompts have in common: constant text, and slots that vary."""
    report = session.api.get("pipelines", slug, "template")
    session.output.json(report)
    templates.show(session.output, report)
