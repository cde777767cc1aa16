"""Rubrics: what the LLM judge is told, and how often it then agrees with people."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import Response

from tuneloop.api import rubrics, runs
from tuneloop.console import choices
from tuneloop.console.forms import Fields
from tuneloop.console.pages.trainings import PAGE_SIZE, PageNumber
from tuneloop.console.visits import Form, Visitor, done

router = APIRouter()


@router.get("/rubrics")
def rubrics_page(visit: Visitor) -> Response:
    installation, caller = visit.installation, visit.caller
    listed = rubrics.list_rubrics(installation, caller)["judges"]
    return visit.page(
        "scoring/rubrics", listed=[(one, rubrics.get_agreement(installation, caller, one.id)) for one in listed]
    )


@router.get("/new-rubric")
def new_page(visit: Visitor) -> Response:
    return visit.page("scoring/rubric_form", rubric=None, choices=choices.of(visit))


@router.post("/new-rubric")
async def create(visit: Visitor, form: Form) -> Response:
    made = (await visit.api("POST", "loop/judges", _rubric(form)))["judge"]
    return done(
        "The rubric is saved. Score some reviewed samples to see how far to trust it.", f"/rubrics/{made['id']}"
    )


@router.get("/rubrics/{rubric_id}")
def rubric_page(visit: Visitor, rubric_id: str, page: PageNumber = 1) -> Response:
    asked = (visit.installation, visit.caller, rubric_id)
    return visit.page(
        "scoring/rubric",
        rubric=rubrics.get_rubric(*asked)["judge"],
        agreement=rubrics.get_agreement(*asked),
        runs=runs.list_scoring_runs(*asked, PAGE_SIZE, (page - 1) * PAGE_SIZE),
        choices=choices.of(visit),
        page=page,
        page_size=PAGE_SIZE,
    )


@router.get("/rubrics/{rubric_id}/edit")
def edit_page(visit: Visitor, rubric_id: str) -> Response:
    rubric = rubrics.get_rubric(visit.installation, visit.caller, rubric_id)["judge"]
    return visit.page("scoring/rubric_form", rubric=rubric, choices=choices.of(visit))


@router.post("/rubrics/{rubric_id}/edit")
async def edit(visit: Visitor, rubric_id: str, form: Form) -> Response:
    await visit.api("PUT", f"loop/judges/{rubric_id}", _rubric(form) | {"expected_revision": form.number("revision")})
    return done("Saved.", f"/rubrics/{rubric_id}")


@router.post("/rubrics/{rubric_id}/delete")
async def delete(visit: Visitor, rubric_id: str) -> Response:
    await visit.api("DELETE", f"loop/judges/{rubric_id}")
    return done("The rubric is deleted.", "/rubrics")


@router.post("/rubrics/{rubric_id}/runs")
async def start_run(visit: Visitor, rubric_id: str, form: Form) -> Response:
    body = {"samples": form.sample_choice(), "worker": form.get("worker", "server")}
    run = (await visit.api("POST", f"loop/judges/{rubric_id}/runs", body))["run"]
    return done(go=f"/runs/{run['id']}")


def _rubric(form: Fields) -> dict[str, Any]:
    rows = zip(form.getlist("key"), form.getlist("description"), strict=False)
    return {
        "name": form.get("name", ""),
        "instructions": form.get("instructions", ""),
        "model": form.text("model"),
        "dimensions": [{"key": key, "description": description} for key, description in rows],
    }
