"""Creating, editing and deleting a pipeline."""

from typing import Any

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from tuneloop.console import choices
from tuneloop.console.context import Context, Form, done
from tuneloop.console.forms import Fields
from tuneloop.pipelines import records
from tuneloop.pipelines.declarations import nest
from tuneloop.pipelines.declared import DECLARED
from tuneloop.trainings import history
from tuneloop.trainings.planning import scheduler

router = APIRouter()

# The takeover has a page of its own.
_DECLARED = {place: setting for place, setting in DECLARED.items() if setting.path[0] != "takeover"}


@router.get("/new-pipeline")
def new_page(ctx: Context) -> Response:
    return ctx.page("pipeline/new")


@router.post("/new-pipeline")
async def create(ctx: Context, form: Form) -> Response:
    slug = (await ctx.api("POST", "loop/pipelines", _basics(form)))["pipeline"]["own_tag"]
    return done("The pipeline is ready for samples.", f"/pipelines/{slug}")


@router.get("/pipelines/{slug}/settings")
def settings_page(ctx: Context, slug: str) -> Response:
    with ctx.installation.db.reading() as conn:
        pipeline = records.get(conn, ctx.workspace_id, slug)
        task = scheduler.readiness_of(ctx.installation, conn, history.load(conn, pipeline)).task
    # A rule stays on the page, and so is saved again, though no field has its name.
    answer_fields = dict.fromkeys(
        [*(field.name for field in (task.fields if task else ())), *pipeline.settings.test.fields]
    )
    shown = {"choices": choices.of(ctx), "declared": _DECLARED, "answer_fields": list(answer_fields)}
    return ctx.page("pipeline/settings", pipeline=pipeline, **shown)


@router.post("/pipelines/{slug}/settings")
async def edit(ctx: Context, slug: str, form: Form) -> Response:
    second, every = form.text("second_model"), form.text("every")
    weekday = form.number("weekday") if every == "week" else None
    schedule = every and {"every": every, "weekday": weekday, "hour_utc": form.number("hour") or 0}
    body = _basics(form) | {
        "expected_revision": form.number("revision"),
        "challenger_model": second and {"id": second},
        "tags": form.words("tags"),
        "datasets": form.getlist("datasets"),
        "conditions": form.conditions(),
        "train_when": {"schedule": schedule},
        "promotion": {"policy": form.text("policy"), "k": form.number("k") if form.get("policy") == "k_of_n" else None},
        "holdout": {"percent": form.number("held_back_percent")},
        "auto_scoring": {"enabled": form.ticked("auto_scoring")},
        "test.graders": form.getlist("graders"),
        "test.rubric": form.text("rubric"),
        "test.fields": form.field_rules(),
    }
    await ctx.api("PUT", f"loop/pipelines/{slug}", nest(body | form.settings(_DECLARED.values())))
    return done("Saved.")


@router.post("/pipelines/{slug}/field-rules")
async def add_field_rules(ctx: Context, slug: str, form: Form) -> Response:
    """Takes the advice about a field, and keeps the rules for the others."""
    rules = (await run_in_threadpool(ctx.pipeline, slug)).settings.test.fields | form.field_rules()
    body = {"test": {"fields": rules}, "expected_revision": form.number("revision")}
    await ctx.api("PUT", f"loop/pipelines/{slug}", body)
    return done("Saved.")


@router.post("/pipelines/{slug}/delete")
async def delete(ctx: Context, slug: str) -> Response:
    await ctx.api("DELETE", f"loop/pipelines/{slug}")
    return done("The pipeline is deleted. Its samples stay.", "/")


def _basics(form: Fields) -> dict[str, Any]:
    model = form.text("model")
    return {"name": form.get("name", ""), "use_case": form.text("use_case"), "model": model and {"id": model}}
