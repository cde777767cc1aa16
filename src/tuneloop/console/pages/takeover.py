"""A pipeline's takeover: how it is going, and its setting."""

from datetime import timedelta

from fastapi import APIRouter, Response

from tuneloop.console import charts, formats
from tuneloop.console.charts import Chart, Series
from tuneloop.console.context import Context, Form, done
from tuneloop.pipelines import model_names
from tuneloop.pipelines.declarations import nest
from tuneloop.pipelines.declared import DECLARED
from tuneloop.takeover import status
from tuneloop.takeover.status import Status

router = APIRouter(prefix="/pipelines/{slug}/takeover")

_DAYS_CHARTED = 60
_DECLARED = {place: setting for place, setting in DECLARED.items() if setting.path[0] == "takeover"}


@router.get("")
def takeover_page(ctx: Context, slug: str) -> Response:
    pipeline, installation, going = ctx.pipeline(slug), ctx.installation, None
    if pipeline.settings.takeover:
        with installation.db.reading() as conn:
            going = status.of(installation, conn, status.require_takeover(installation, conn, pipeline))
    names = model_names.model_names(installation, ctx.workspace_id)
    return ctx.page(
        "pipeline/takeover",
        pipeline=pipeline,
        status=going,
        charts=_over_time(going) if going and going.days else [],
        declared=_DECLARED,
        models=[
            name for name in names if installation.settings.upstream_for(name) or installation.catalogue.find(name)
        ],
    )


@router.post("")
async def set_takeover(ctx: Context, slug: str, form: Form) -> Response:
    body = nest(form.settings(_DECLARED.values())) | {"expected_revision": form.number("revision")}
    await ctx.api("PUT", f"loop/pipelines/{slug}", body)
    return done("Saved.")


@router.post("/end")
async def end_takeover(ctx: Context, slug: str, form: Form) -> Response:
    await ctx.api("PUT", f"loop/pipelines/{slug}", {"takeover": None, "expected_revision": form.number("revision")})
    return done("The takeover has ended.")


def _over_time(going: Status) -> list[Chart]:
    known, last = {day.day: day for day in going.days}, going.days[-1].day
    span = min(_DAYS_CHARTED, (last - going.days[0].day).days + 1)
    dates = [last - timedelta(days=back) for back in reversed(range(span))]
    labels, days = [f"{day:%b} {day.day}" for day in dates], [known.get(day) for day in dates]
    shares = [day.kept / (day.calls - day.audits) if day and day.calls > day.audits else None for day in days]
    errors = [day.audited_error if day else None for day in days]
    saved = [day.saved_cents if day else None for day in days]
    return [
        charts.chart("Share kept", labels, [Series("Kept", "dots", "main", shares)], formats.percent, top=1),
        charts.chart(
            "Audited error",
            labels,
            [Series("Error", "dots", "second", errors)],
            formats.percent,
            top=going.max_error * 1.5,
            limit=(going.max_error, f"bound {formats.percent(going.max_error)}"),
        ),
        charts.chart("Saved each day", labels, [Series("Saved", "columns", "main", saved)], formats.money, top=4),
    ]
