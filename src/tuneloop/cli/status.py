"""`tuneloop status`, `tuneloop models` and `tuneloop takeover`."""

from typing import Annotated

import typer

from tuneloop.base.wording import counted
from tuneloop.cli import lookup
from tuneloop.cli.api import Json
from tuneloop.cli.options import AnySlug, Limit, Slug
from tuneloop.cli.output import Output
from tuneloop.cli.session import Session
from tuneloop.cli.views import formats, pipelines


def status(session: Session, slug: AnySlug = None) -> None:
    """Show where each pipeline stands, and what it needs next."""
    api, output = session.api, session.output
    if slug is not None:
        shown = [lookup.pipeline(api, slug)]
        output.json({"pipeline": shown[0]})
        pipelines.show_state(output, shown[0])
    else:
        shown, stats = lookup.pipelines(api), api.get("stats")["stats"]
        output.json({"url": api.connection.url, "stats": stats, "pipelines": shown})
        output.say(f"tuneloop at {api.connection.url} holds {formats.tally(stats['traces'], stats['feedback'])}.\n")
        pipelines.show_list(output, shown)
        output.warn(f"{pipeline['own_tag']}: {warning}" for pipeline in shown for warning in pipeline["warnings"])
        output.warn(pipelines.unsaved_calls(stats["capture"]))
        if waiting := stats["waiting_calls"]:
            output.warn([f"The spool holds {counted(waiting, 'call')} that the database has not taken yet."])
    for pipeline in shown:
        pipelines.suggest(output, api, pipeline)


def models(session: Session) -> None:
    """List the base models that this installation can train."""
    output, catalogue = session.output, session.api.get("models")
    output.json(catalogue)
    output.table(
        ("model", "kind", "parameters", ""),
        [
            (
                model["id"],
                model["kind"],
                f"{model['params_b']:g}B" if model["params_b"] else "",
                "recommended" if model["recommended"] else "",
            )
            for model in catalogue["models"]
        ],
        empty="No model can be trained here.",
    )
    first = {kind: floors["first_version_samples"] for kind, floors in catalogue["floors_by_kind"].items()}
    output.say(
        f"\nAn encoder learns labels and fields, and first trains at {first['encoder']:,} samples.",
        f"A decoder learns any text, and first trains at {first['decoder']:,}.",
    )
    if catalogue["unavailable"]:
        output.heading("Not available here")
        output.table(("model", "why"), [(model["id"], model["reason"]) for model in catalogue["unavailable"]])
    if catalogue["models"]:
        output.suggest("Let a pipeline choose", "pipelines", "create", "NAME")
        output.suggest("Or name one", "pipelines", "create", "NAME", "--model", catalogue["models"][0]["id"])


def takeover(
    session: Session,
    slug: Slug,
    wrong: Annotated[bool, typer.Option("--wrong", help="List the audits that the version got wrong.")] = False,
    limit: Limit = 14,
) -> None:
    """Show how much of the paid model's work a version has taken, its error and the savings."""
    api, output = session.api, session.output
    if wrong:
        page = api.some("audits", "pipelines", slug, "takeover", "audits", wrong=True, limit=limit, offset=0)
        output.json(page)
        _show_audits(output, page["audits"])
        return
    found = api.get("pipelines", slug, "takeover")
    output.json(found)
    _show_takeover(output, found, limit)
    if found["mode"] == "shadow" and found["threshold"] is not None:
        output.suggest("Let it answer", "pipelines", "edit", slug, "--mode", "guarded")
    if found["calls"].get("unsure"):
        output.suggest("Review the calls that it passed on", "review", slug)


def _show_takeover(output: Output, found: Json, days: int) -> None:
    output.say(found["reason"], "\n")
    error, bound = formats.percent(found["audited_error"]), formats.percent(found["max_error"])
    avoided, spent = formats.money(found["avoided_cents"]), formats.money(found["spent_cents"])
    output.fields(
        {
            "replaces": found["model"],
            "mode": found["mode"],
            "audits": found["audits"],
            "threshold": formats.score(found["threshold"]) or "none yet",
            "kept so far": formats.percent(found["share"]),
            "expected to keep": formats.percent(found["expected_share"]),
            "audited error": f"{error or 'not known yet'}, with a bound of {bound}",
            "calls": ", ".join(f"{count:,} {route.replace('_', ' ')}" for route, count in found["calls"].items()),
            "saved": f"{formats.money(found['saved_cents'])}: {avoided} avoided, less {spent} spent",
        }
    )
    output.warn(found["warnings"])
    if found["days"]:
        output.console.print()
        columns = ("day", "calls", "kept", "audits")
        output.table(columns, [[day[column] for column in columns] for day in found["days"][-days:]])


def _show_audits(output: Output, audits: list[Json]) -> None:
    output.table(
        ("sample", "the version said", "confidence", "would keep"),
        [
            (
                audit["trace_id"],
                formats.said(audit["completion"], audit["tool_calls"], formats.CELL),
                formats.score(audit["confidence"]),
                "yes" if audit["would_keep"] else "no",
            )
            for audit in audits
        ],
        empty="No audit shows the live version to be wrong.",
    )
