"""How a takeover is going, its audits, and the command that it needs next."""

from collections.abc import Sequence

from tuneloop.base.wording import counted, money
from tuneloop.cli.api import Json
from tuneloop.cli.output import Output, one_line
from tuneloop.cli.views import formats, templates

_SHARES_SHOWN = (0.25, 0.5, 0.75, 0.9, 1)
# In any other, the bound is an aim that the audits have not shown.
_BOUNDED = ("keeping", "ready", "recovered")
_FAILING = ("suspect", "drifted", "too_weak")


def say_state(output: Output, found: Json, prefix: str = "") -> None:
    output.say(prefix, found["reason"], found["advice"])


def other_warnings(found: Json | None, warnings: Sequence[str]) -> list[str]:
    """Without those that the state has said already."""
    return [warning for warning in warnings if not (found and warning in found["reason"])]


def show(output: Output, found: Json, days: int) -> None:
    say_state(output, found)
    output.console.print()
    saved, avoided, spent = found["saved_cents"], money(found["avoided_cents"]), money(found["spent_cents"])
    bound = "" if found["state"] in _BOUNDED else ", unused in this mode" if found["mode"] == "full" else ", not proven"
    output.fields(
        {
            "state": found["state"].replace("_", " "),
            "replaces": found["model"],
            "mode": found["mode"],
            "max error": formats.percent(found["max_error"]) + bound,
            "audits": found["audits"],
            "threshold": formats.score(found["threshold"]) or "none yet",
            "kept so far": formats.percent(found["share"]),
            "expected to keep": formats.percent(found["expected_share"]),
            "audited error": formats.percent(found["audited_error"]),
            "error on all audits": formats.percent(found["error_on_all_audits"]),
            "calls": ", ".join(f"{count:,} {route.replace('_', ' ')}" for route, count in found["calls"].items()),
            "unsupported": ", ".join(f"{cause} ({count:,})" for cause, count in found["unsupported"].items()),
            "saved": money(saved) + ("" if saved is None else f": {avoided} avoided, less {spent} spent"),
            "about the savings": found["savings_note"],
            "interception": found["interception"]["reason"],
        }
    )
    output.warn(other_warnings(found, found["warnings"]))
    templates.show_differences(output, found["differences"])
    show_near_misses(output, found["interception"])
    _show_curve(output, found["curve"])
    if found["days"]:
        output.console.print()
        columns = ("day", "calls", "kept", "audits")
        output.table(columns, [[day[column] for column in columns] for day in found["days"][-days:]])


def show_near_misses(output: Output, interception: Json) -> None:
    if adopting := interception["adopting"]:
        output.say(
            f"\nUp to {adopting['calls_left']:,} more near misses are saved as this pipeline's calls,",
            f"until their prompt is a variant or until {formats.when(adopting['until'])}.",
        )
    elif missed := interception["near_misses"]:
        output.say(f"\nNot saved lately: {counted(missed, 'call')} that nearly fit the template.")
        if lacking := interception["lacking"]:
            output.table(("calls", "in", "lacked"), [(one["calls"], one["part"], one["text"]) for one in lacking])


def show_audits(output: Output, audits: Sequence[Json], empty: str) -> None:
    output.table(
        ("sample", "question", "the model said", "the version said", "result", "confidence", "would keep"),
        [
            (
                audit["trace_id"],
                one_line(audit["question"], formats.CELL),
                _models_answer(audit),
                formats.said(audit["completion"], audit["tool_calls"], formats.CELL),
                formats.coloured({True: "failed", False: "passed", None: "unscored"}[audit["wrong"]]),
                formats.score(audit["confidence"]),
                "yes" if audit["would_keep"] else "no",
            )
            for audit in audits
        ],
        empty=empty,
    )


def suggest(output: Output, found: Json, slug: str) -> None:
    interception = found["interception"]
    if found["state"] in ("ready", "recovered") and found["mode"] == "shadow":
        output.suggest("Let it answer", "pipelines", "edit", slug, "--mode", "guarded")
    if found["state"] in _FAILING:
        output.suggest("See the audits that it failed", "takeover", slug, "--wrong")
    if found["differences"]:
        output.suggest("See the template", "template", slug)
    if interception["near_misses"] and interception["state"] == "on" and not interception["adopting"]:
        output.suggest("If the near misses are this job's, learn their prompt", "takeover", slug, "--adopt")


def suggest_intercepting(output: Output, model: str, slug: str) -> None:
    output.suggest(f"Let the app keep the name {model}, and add a header", "pipelines", "edit", slug, "--intercept")


def _show_curve(output: Output, curve: Sequence[Json]) -> None:
    if not curve:
        return
    nearest = {min(range(len(curve)), key=lambda at: abs(curve[at]["share"] - share)) for share in _SHARES_SHOWN}
    output.heading("Share against error, on the audits")
    output.table(
        ("keeping the surest", "error", "lowest confidence"),
        [
            (formats.percent(point["share"]), formats.percent(point["error"]), formats.score(point["confidence"]))
            for point in (curve[at] for at in sorted(nearest))
        ],
    )
    output.say("A threshold leaves a margin for chance, so a given --max-error keeps less than this.")


def _models_answer(audit: Json) -> str:
    said = formats.said(audit["model_completion"], audit["model_tool_calls"], formats.CELL)
    corrected = formats.said(audit["correction"], audit["correction_tool_calls"], formats.CELL)
    return f"{said} (corrected to {corrected})" if corrected else said
