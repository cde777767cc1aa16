"""Graders: rules that score an answer, and a preview of one on real samples."""

from typing import Any

from fastapi import APIRouter, Response

from tuneloop.api import graders
from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.console import choices
from tuneloop.console.context import Context, Form, done
from tuneloop.console.forms import Fields

router = APIRouter()

_TYPED_INTO = {
    "phrases": ("required", "forbidden"),
    "pattern": ("pattern",),
    "json_schema": ("schema",),
    "tool_called": ("tool",),
}


@router.get("/graders")
def graders_page(ctx: Context) -> Response:
    return ctx.page("scoring/graders", **graders.list_graders(ctx))


@router.get("/new-grader")
def new_page(ctx: Context) -> Response:
    return ctx.page("scoring/grader", grader=None, choices=choices.of(ctx))


@router.post("/new-grader")
async def create(ctx: Context, form: Form) -> Response:
    await ctx.api("POST", "loop/graders", _grader(form) | {"name": form.get("name", "")})
    return done("The grader is saved. Name it in a pipeline's settings to test with it.", "/graders")


@router.post("/grader-preview")
async def preview(ctx: Context, form: Form) -> Response:
    body = None if _is_unwritten(form) else _grader(form) | {"samples": form.sample_choice()}
    found = body and await ctx.api("POST", "loop/graders/preview", body)
    return done(html=ctx.html("scoring/_preview", found=found))


@router.get("/graders/{grader_id}")
def grader_page(ctx: Context, grader_id: str) -> Response:
    found = graders.get_grader(ctx, grader_id)
    return ctx.page("scoring/grader", choices=choices.of(ctx), **found)


@router.post("/graders/{grader_id}")
async def edit(ctx: Context, grader_id: str, form: Form) -> Response:
    body = _grader(form) | {"name": form.get("name", ""), "expected_revision": form.number("revision")}
    await ctx.api("PUT", f"loop/graders/{grader_id}", body)
    return done("Saved.", "/graders")


@router.post("/graders/{grader_id}/delete")
async def delete(ctx: Context, grader_id: str) -> Response:
    await ctx.api("DELETE", f"loop/graders/{grader_id}")
    return done("The grader is deleted. The grades that it gave stay.", "/graders")


def _is_unwritten(form: Fields) -> bool:
    names = _TYPED_INTO.get(form.get("kind", ""), ())
    return bool(names) and not any(map(form.text, names))


def _grader(form: Fields) -> dict[str, Any]:
    if _is_unwritten(form):
        raise Invalid(f"{_TYPED_INTO[form['kind']][0]} is empty. Fill in the rule first.")
    rule = {"kind": form.text("kind"), **_rule(form)}
    return {"rule": rule, "when": form.get("when") or None, "tags": form.words("tags"), "weight": form.number("weight")}


def _rule(form: Fields) -> dict[str, Any]:
    match form.text("kind"):
        case "phrases":
            return {name: form.lines(name) for name in ("required", "forbidden")}
        case "pattern":
            how = {"must_match": form.get("must_match") != "no", "ignore_case": form.ticked("ignore_case")}
            return {"pattern": form["pattern"], **how}
        case "json_schema":
            return {"schema": strict_json.parse(form["schema"], "schema")}
        case "number":
            return form.numbers("expected", "tolerance", "tolerance_percent")
        case "tool_called":
            schema = form.text("arguments_schema")
            return {"name": form["tool"], "arguments_schema": schema and strict_json.parse(schema, "arguments_schema")}
    return {}
