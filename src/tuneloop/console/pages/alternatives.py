"""Alternatives: a sample's other answers with their scores, and having a model write them."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import Response

from tuneloop.api import alternatives, runs
from tuneloop.console import choices
from tuneloop.console.forms import Fields
from tuneloop.console.pages.trainings import PAGE_SIZE, PageNumber
from tuneloop.console.visits import Form, Visit, Visitor, done
from tuneloop.models import kinds
from tuneloop.pipelines import model_choice, records
from tuneloop.samples import records as sample_records
from tuneloop.samples.alternatives import MAX_ALTERNATIVES
from tuneloop.trainings import history

router = APIRouter()


@router.get("/alternatives")
def generating_page(visit: Visitor, pipeline: str = "", page: PageNumber = 1) -> Response:
    return visit.page(
        "scoring/generating",
        runs=runs.list_alternatives_runs(visit.installation, visit.caller, PAGE_SIZE, (page - 1) * PAGE_SIZE),
        choices=choices.of(visit),
        model=_writer(visit, pipeline) if pipeline else None,
        most=MAX_ALTERNATIVES,
        page=page,
        page_size=PAGE_SIZE,
    )


def _writer(visit: Visit, slug: str) -> str:
    """The live version, if it is of a kind that writes varied answers, as DPO needs. Otherwise an untrained model."""
    with visit.installation.db.reading() as conn:
        past = history.load(conn, records.get(conn, visit.workspace_id, slug))
    if past.live and not kinds.of(past.live.plan.base).why_not(None, "dpo"):
        return past.pipeline.model_name
    return model_choice.untrained(past.pipeline.settings).id


@router.post("/alternatives")
async def generate_for_many(visit: Visitor, form: Form) -> Response:
    return done(go=f"/runs/{await _generate(visit, form, form.sample_choice())}")


@router.get("/samples/{sample_id}/alternatives")
def alternatives_page(visit: Visitor, sample_id: str, run: str = "") -> Response:
    # The run is read first, so that the reading which finds it finished has all that it wrote.
    watched = run and runs.get_run(visit.installation, visit.caller, run)["run"]
    items = runs.list_run_items(visit.installation, visit.caller, run, limit=1)["items"] if run else []
    with visit.installation.db.reading() as conn:
        sample = sample_records.get(conn, visit.workspace_id, sample_id)
    return visit.page(
        "scoring/alternatives",
        sample=sample,
        pair=alternatives.list_alternatives(visit.installation, visit.caller, sample_id)["pair"],
        run=watched,
        item=next(iter(items), None),
        choices=choices.of(visit),
        most=MAX_ALTERNATIVES,
    )


@router.post("/samples/{sample_id}/alternatives")
async def add(visit: Visitor, sample_id: str, form: Form) -> Response:
    body: dict[str, Any] = {"completion": form.get("completion", ""), "tool_calls": form.tool_calls()}
    body |= {"score": form.number("score"), "reason": form.text("reason")}
    await visit.api("POST", f"loop/traces/{sample_id}/candidates", body)
    return done("The alternative is added.")


@router.post("/samples/{sample_id}/alternatives/{alternative_id}/score")
async def score(visit: Visitor, sample_id: str, alternative_id: str, form: Form) -> Response:
    await visit.api("PUT", f"loop/traces/{sample_id}/candidates/{alternative_id}", {"score": int(form.ticked("good"))})
    return done("Scored.")


@router.post("/samples/{sample_id}/alternatives/{alternative_id}/delete")
async def delete(visit: Visitor, sample_id: str, alternative_id: str) -> Response:
    await visit.api("DELETE", f"loop/traces/{sample_id}/candidates/{alternative_id}")
    return done("The alternative is deleted.")


@router.post("/samples/{sample_id}/generate")
async def generate_for_one(visit: Visitor, sample_id: str, form: Form) -> Response:
    run_id = await _generate(visit, form, {"trace_ids": [sample_id]})
    return done(go=f"/samples/{sample_id}/alternatives?run={run_id}")


@router.post("/samples/{sample_id}/grade")
async def grade(visit: Visitor, sample_id: str) -> Response:
    found = (await visit.api("POST", f"loop/traces/{sample_id}/grade"))["grade"]
    if not found:
        return done("No grader applies to it. Make one under Scoring, and name it in the pipeline's settings.")
    return done(f"Its grade is {found['score']:.2f}.")


async def _generate(visit: Visit, form: Fields, samples: dict[str, Any]) -> str:
    body = {"samples": samples, "grader_ids": form.getlist("graders") or None, "judge_id": form.text("rubric")}
    if not visit.query.ticked("only_score"):
        body |= {"model": form.get("model", ""), **form.numbers("count", "temperature", "max_tokens")}
    return str((await visit.api("POST", "loop/sample-runs", body))["run"]["id"])
