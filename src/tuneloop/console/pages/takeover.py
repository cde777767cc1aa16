"""A pipeline's takeover: how it is going, its audits, and its setting."""

from datetime import timedelta

from fastapi import APIRouter, Response

from tuneloop.base.wording import money
from tuneloop.console import charts, formats
from tuneloop.console.charts import Chart, Series
from tuneloop.console.context import PAGE_SIZE, Context, Form, PageNumber, done
from tuneloop.operations import template_report
from tuneloop.pipelines import model_names
from tuneloop.pipelines.declarations import nest
from tuneloop.pipelines.declared import DECLARED
from tuneloop.takeover import audit_list, routing, status
from tuneloop.takeover.status import Status

router = APIRouter(prefix="/pipelines/{slug}/takeover")

_DAYS_CHARTED = 60
_DECLARED = {place: setting for place, setting in DECLARED.items() if setting.path[0] == "takeover"}
_NEW = {"takeover": {setting.name: setting.default for setting in _DECLARED.values()} | {"intercept": True}}


@router.get("")
def takeover_page(ctx: Context, slug: str) -> Response:
    pipeline, installation = ctx.pipeline(slug), ctx.installation
    with installation.db.reading() as conn:
        active = routing.load(installation, conn, pipeline)
        going = status.of(installation, conn, active) if active else None
        report = template_report.of(installation, conn, pipeline) if active else None
    names = model_names.model_names(installation, ctx.workspace_id)
    return ctx.page(
        "pipeline/takeover",
        pipeline=pipeline,
        status=going,
        charts=_over_time(going) if going and going.days else [],
        curve=_curve(going) if going and going.curve else None,
        report=report,
        values=pipeline.settings.model_dump() if active else _NEW,
        declared=_DECLARED,
        models=[
            name for name in names if installation.settings.upstream_for(name) or installation.catalogue.find(name)
        ],
    )


@router.get("/audits")
def audits_page(ctx: Context, slug: str, show: str = "", page: PageNumber = 1) -> Response:
    pipeline, wrong, audits = ctx.pipeline(slug), True if show == "failed" else None, None
    with ctx.installation.db.reading() as conn:
        if active := routing.load(ctx.installation, conn, pipeline):
            audits = audit_list.page(conn, active, wrong, PAGE_SIZE, (page - 1) * PAGE_SIZE)
    return ctx.page("pipeline/audits", pipeline=pipeline, audits=audits, only_failed=bool(wrong), page=page)


@router.post("/adopt")
async def adopt(ctx: Context, slug: str) -> Response:
    await ctx.api("POST", f"loop/pipelines/{slug}/takeover/adoption")
    return done("The next near misses are saved.")


@router.post("/stop-adopting")
async def stop_adopting(ctx: Context, slug: str) -> Response:
    await ctx.api("DELETE", f"loop/pipelines/{slug}/takeover/adoption")
    return done("Near misses are no longer saved.")


@router.post("")
async def set_takeover(ctx: Context, slug: str, form: Form) -> Response:
    body = nest(form.settings(_DECLARED.values())) | {"expected_revision": form.number("revision")}
    await ctx.api("PUT", f"loop/pipelines/{slug}", body)
    return done("Saved.")


@router.post("/end")
async def end_takeover(ctx: Context, slug: str, form: Form) -> Response:
    await ctx.api("PUT", f"loop/pipelines/{slug}", {"takeover": None, "expected_revision": form.number("revision")})
    return done("The takeover has ended.")


def _curve(going: Status) -> Chart:
    points, threshold = going.curve, going.threshold
    drawn = charts.chart(
        "Share against error",
        [f"Keeping {formats.percent(point.share)}" for point in points],
        [Series("Error", "dots", "second", [point.error for point in points])],
        formats.percent,
        top=going.max_error * 1.5,
        limit=(going.max_error, f"bound {formats.percent(going.max_error)}"),
        positions=[point.share for point in points],
    )
    at = next((point.share for point in points if point.confidence == threshold), None)
    return charts.by_share(drawn, at, "threshold")


def _over_time(going: Status) -> list[Chart]:
    known, last = {day.day: day for day in going.days}, going.days[-1].day
    span = min(_DAYS_CHARTED, (last - going.days[0].day).days + 1)
    dates = [last - timedelta(days=back) for back in reversed(range(span))]
    labels, days = [f"{day:%b} {day.day}" for day in dates], [known.get(day) for day in dates]
    shares = [day.kept / (day.calls - day.audits) if day and day.calls > day.audits else None for day in days]
    errors = [day.audited_error if day else None for day in days]
    saved = [day.saved_cents if day else None for day in days]
    found = [
        charts.chart("Share kept", labels, [Series("Kept", "dots", "main", shares)], formats.percent, top=1),
        charts.chart(
            "Audited error",
            labels,
            [Series("Error", "dots", "second", errors)],
            formats.percent,
            top=going.max_error * 1.5,
            limit=(going.max_error, f"bound {formats.percent(going.max_error)}"),
        ),
    ]
    if any(cents is not None for cents in saved):
        found.append(charts.chart("Saved each day", labels, [Series("Saved", "columns", "main", saved)], money, top=4))
    return found
