"""A scan's report as one HTML page that loads nothing and runs no script."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jinja2

from tuneloop.base.wording import counted, money
from tuneloop.jobs import report_text
from tuneloop.jobs.report_json import FoundJob, JobsFound
from tuneloop.prompts.templates import PART_NAMES

_MAX_BARS = 15
_MAX_TEMPLATE_CHARS = 4000


@dataclass(frozen=True)
class SpendBar:
    """One job's bar. Widths are percents of the longest."""

    name: str
    label: str
    width: float
    saved_width: float


@dataclass(frozen=True)
class Curve:
    """Error against share, in percents of the plot from its top left."""

    points: str
    top_error: float
    bound_y: float
    kept: tuple[float, float] | None


def render(found: JobsFound, rows: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tuneloop.cli.scan", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = {"wording": report_text, "money": money, "counted": counted, "curve": _curve, "parts": _template_parts}
    return environment.get_template("page.html").render(found=found, rows=rows, bars=_bars(found), **helpers)


def _bars(found: JobsFound) -> list[SpendBar]:
    """Of spend, or of calls where nothing has a price."""
    is_priced = bool(found["totals"]["spend_cents"])
    named = [(job["name"], job, _saved_share(job)) for job in found["jobs"][:_MAX_BARS]]
    every = [*named, *([("Calls in no job", found["other"], 0.0)] if found["other"]["calls"] else [])]
    sizes = [(report_text.spend_cents(found, calls) or 0) if is_priced else calls["calls"] for _, calls, _ in every]
    longest = max(sizes, default=0) or 1
    return [
        SpendBar(
            name,
            report_text.spend(found, calls) if is_priced else counted(calls["calls"], "call"),
            round(100 * size / longest, 2),
            round(100 * size * saved / longest, 2),
        )
        for (name, calls, saved), size in zip(every, sizes, strict=True)
    ]


def _saved_share(job: FoundJob) -> float:
    if job["recommendation"] != "worth_it":
        return 0
    return (job["saving_cents"] or 0) / job["spend_cents"] if job["spend_cents"] else job["expected_share"] or 0


def _curve(job: FoundJob, max_error: float) -> Curve | None:
    points, error = job["forecast"]["curve"], job["forecast"]["error"]
    if len(points) < 2:
        return None
    top = min(1, 1.15 * max(2 * max_error, error or 0, *(point["error"] for point in points)))

    def height(value: float) -> float:
        return round(100 * (1 - value / top), 2)

    line = " ".join(f"{100 * point['share']:.2f},{height(point['error'])}" for point in points)
    kept = (
        (round(100 * job["expected_share"], 2), height(error)) if job["expected_share"] and error is not None else None
    )
    return Curve(line, top, height(max_error), kept)


def _template_parts(job: FoundJob) -> list[tuple[str, str]]:
    return [
        (PART_NAMES[part], text if len(text) <= _MAX_TEMPLATE_CHARS else f"{text[:_MAX_TEMPLATE_CHARS]}…")
        for part, text in job["template"].items()
    ]
