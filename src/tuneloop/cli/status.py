"""`tuneloop status`, `tuneloop models` and `tuneloop takeover`."""

from typing import Annotated

import typer

from tuneloop.cli import names
from tuneloop.cli.api import Json
from tuneloop.cli.options import AnySlug, Limit, Slug
from tuneloop.cli.screen import Screen
from tuneloop.cli.session import Session, command
from tuneloop.cli.views import pipelines, words


@command
def status(session: Session, slug: AnySlug = None) -> None:
    """Show where each pipeline stands, and what it needs next."""
    api, screen = session.api, session.screen
    if slug is not None:
        shown = [names.pipeline(api, slug)]
        screen.json({"pipeline": shown[0]})
        pipelines.show_state(screen, shown[0])
    else:
        shown, stats = names.pipelines(api), api.get("stats")["stats"]
        screen.json({"url": api.connection.url, "stats": stats, "pipelines": shown})
        screen.say(f"tuneloop at {api.connection.url} holds {words.tally(stats['traces'], stats['feedback'])}.\n")
        pipelines.show_list(screen, shown)
        screen.warn(f"{one['own_tag']}: {warning}" for one in shown for warning in one["warnings"])
        screen.warn(pipelines.unsaved_calls(stats["capture"]))
        if waiting := stats["waiting_calls"]:
            screen.warn([f"The spool holds {words.counted(waiting, 'call')} that the database has not taken yet."])
    for one in shown:
        pipelines.suggest(screen, api, one)


@command
def models(session: Session) -> None:
    """List the base models that this installation can train."""
    screen, catalogue = session.screen, session.api.get("models")
    screen.json(catalogue)
    screen.table(
        ("model", "kind", "parameters", ""),
        [
            (
                one["id"],
                one["kind"],
                f"{one['params_b']:g}B" if one["params_b"] else "",
                "recommended" if one["recommended"] else "",
            )
            for one in catalogue["models"]
        ],
        empty="No model can be trained here.",
    )
    first = {kind: floors["first_version_samples"] for kind, floors in catalogue["floors_by_kind"].items()}
    screen.say(
        f"\nAn encoder learns labels and fields, and first trains at {first['encoder']:,} samples.",
        f"A decoder learns any text, and first trains at {first['decoder']:,}.",
    )
    if catalogue["unavailable"]:
        screen.heading("Not available here")
        screen.table(("model", "why"), [(one["id"], one["reason"]) for one in catalogue["unavailable"]])
    if catalogue["models"]:
        screen.suggest("Let a pipeline choose", "pipelines", "create", "NAME")
        screen.suggest("Or name one", "pipelines", "create", "NAME", "--model", catalogue["models"][0]["id"])


@command
def takeover(
    session: Session,
    slug: Slug,
    wrong: Annotated[bool, typer.Option("--wrong", help="List the audits that the version got wrong.")] = False,
    limit: Limit = 14,
) -> None:
    """Show how much of the paid model's work a version has taken, its error and the savings."""
    api, screen = session.api, session.screen
    if wrong:
        page = api.some("audits", "pipelines", slug, "takeover", "audits", wrong=True, limit=limit, offset=0)
        screen.json(page)
        _show_audits(screen, page["audits"])
        return
    found = api.get("pipelines", slug, "takeover")
    screen.json(found)
    _show_takeover(screen, found, limit)
    if found["mode"] == "shadow" and found["threshold"] is not None:
        screen.suggest("Let it answer", "pipelines", "edit", slug, "--mode", "guarded")
    if found["calls"].get("unsure"):
        screen.suggest("Review the calls that it passed on", "review", slug)


def _show_takeover(screen: Screen, found: Json, days: int) -> None:
    screen.say(found["reason"], "\n")
    error, bound = words.percent(found["audited_error"]), words.percent(found["max_error"])
    avoided, spent = words.money(found["avoided_cents"]), words.money(found["spent_cents"])
    screen.fields(
        {
            "replaces": found["model"],
            "mode": found["mode"],
            "audits": found["audits"],
            "threshold": words.score(found["threshold"]) or "none yet",
            "kept so far": words.percent(found["share"]),
            "expected to keep": words.percent(found["expected_share"]),
            "audited error": f"{error or 'not known yet'}, with a bound of {bound}",
            "calls": ", ".join(f"{count:,} {route.replace('_', ' ')}" for route, count in found["calls"].items()),
            "saved": f"{words.money(found['saved_cents'])}: {avoided} avoided, less {spent} spent",
        }
    )
    screen.warn(found["warnings"])
    if found["days"]:
        screen.console.print()
        columns = ("day", "calls", "kept", "audits")
        screen.table(columns, [[day[column] for column in columns] for day in found["days"][-days:]])


def _show_audits(screen: Screen, audits: list[Json]) -> None:
    screen.table(
        ("sample", "the version said", "confidence", "would keep"),
        [
            (
                one["trace_id"],
                words.said(one["completion"], one["tool_calls"], words.CELL),
                words.score(one["confidence"]),
                "yes" if one["would_keep"] else "no",
            )
            for one in audits
        ],
        empty="No audit shows the live version to be wrong.",
    )
