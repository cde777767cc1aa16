"""Routes for runs: a rubric scores samples, or a model writes alternatives for them."""

from dataclasses import asdict, replace
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import Field, StrictFloat, StrictInt, StringConstraints

from tuneloop.api.alternatives import Mark
from tuneloop.api.choices import SampleChoice
from tuneloop.api.common import (
    MAX_PAGE,
    Body,
    CurrentInstallation,
    Json,
    Limit,
    Offset,
    Reader,
    Reason,
    SourceName,
    Writer,
)
from tuneloop.api.graders import GraderIds
from tuneloop.base.errors import Invalid
from tuneloop.costs import limits
from tuneloop.costs.meter import spent_by_training
from tuneloop.evaluation import rubrics
from tuneloop.installation import Installation
from tuneloop.pipelines import model_names
from tuneloop.pipelines import records as pipelines
from tuneloop.samples import records
from tuneloop.samples.alternatives import MAX_ALTERNATIVES
from tuneloop.samples.scores import passes
from tuneloop.scoring import grading, rubric_scores, runner, runs, selection
from tuneloop.scoring.runs import ItemResult, ItemStatus, Run, RunSpec
from tuneloop.store.database import Connection
from tuneloop.store.queries import Page, to_json

router = APIRouter(prefix="/api/loop", tags=["runs"])

_SAMPLES = 100
_SHOWN_CHARACTERS = 300


class ScoringBody(Body):
    samples: SampleChoice = SampleChoice()
    worker: Literal["server", "outside"] = "server"


class AlternativesBody(Body):
    samples: SampleChoice = SampleChoice()
    model: Annotated[SourceName | None, Field(description="If absent, those that are there are only scored.")] = None
    count: Annotated[StrictInt, Field(ge=1, le=MAX_ALTERNATIVES)] = 4
    temperature: Annotated[StrictFloat, Field(ge=0, le=2, description="For a local model.")] = 1
    max_tokens: Annotated[StrictInt, Field(ge=1, le=32_000)] = 512
    grader_ids: GraderIds | None = None
    judge_id: Annotated[str | None, Field(description="The rubric, for samples that no grader applies to.")] = None


class VerdictBody(Reason):
    item_id: Annotated[StrictInt, Field(ge=1, le=selection.MAX_SAMPLES)]
    reply: Annotated[str | None, Field(description="The judge's reply to the prompt, as it came.")] = None
    dimensions: Annotated[dict[str, Mark], Field(max_length=rubrics.MAX_DIMENSIONS)] | None = None
    error: Annotated[str, StringConstraints(min_length=1, max_length=1000)] | None = None


class VerdictsBody(Body):
    verdicts: Annotated[list[VerdictBody], Field(min_length=1, max_length=MAX_PAGE, fail_fast=True)]


@router.post("/judges/{judge_id}/runs")
def start_scoring_run(
    installation: CurrentInstallation, caller: Writer, judge_id: str, body: ScoringBody | None = None
) -> Json:
    body, workspace_id = body or ScoringBody(), caller.workspace_id
    with installation.db.reading() as conn:
        rubric_id, rubric = rubrics.find(conn, workspace_id, judge_id)
    task = RunSpec(rubric.pinned(installation.settings), outside=body.worker == "outside")
    if not task.outside:
        model = rubrics.require_model(rubric, installation.settings, ', or start the run with "worker": "outside"')
        model_names.resolve(installation, workspace_id, model)
    return _open(installation, caller, rubric_id, task, body.samples)


@router.get("/judges/{judge_id}/runs")
def list_scoring_runs(
    installation: CurrentInstallation, caller: Reader, judge_id: str, limit: Limit = 50, offset: Offset = 0
) -> Json:
    with installation.db.reading() as conn:
        rubric_id, _ = rubrics.find(conn, caller.workspace_id, judge_id)
        return _runs(
            installation, conn, runs.page(conn, caller.workspace_id, limit, offset, kind="scoring", rubric_id=rubric_id)
        )


@router.post("/sample-runs")
def start_alternatives_run(installation: CurrentInstallation, caller: Writer, body: AlternativesBody) -> Json:
    """With samples.pipeline_id, the graders and the rubric are that pipeline's unless they are given."""
    workspace_id, grader_ids, rubric_name = caller.workspace_id, body.grader_ids, body.judge_id
    if body.model is None and body.model_fields_set & {"count", "temperature", "max_tokens"}:
        raise Invalid("count, temperature and max_tokens are for generating. Send model too.")
    with installation.db.reading() as conn:
        if body.samples.pipeline_id:
            test = pipelines.get(conn, workspace_id, body.samples.pipeline_id).settings.test
            grader_ids, rubric_name = test.graders if grader_ids is None else grader_ids, rubric_name or test.rubric
        chosen = grading.choose_graders(conn, workspace_id, grader_ids)
        rubric_id, rubric = rubrics.find(conn, workspace_id, rubric_name or rubrics.DEFAULT_ID)
    if body.judge_id:
        rubrics.require_model(rubric, installation.settings)
    if body.model:
        model_names.resolve(installation, workspace_id, body.model)
    writer = runs.GenerationSpec(body.model, body.count, body.temperature, body.max_tokens, chosen)
    return _open(
        installation, caller, rubric_id, RunSpec(rubric.pinned(installation.settings), writer=writer), body.samples
    )


@router.get("/sample-runs")
def list_alternatives_runs(
    installation: CurrentInstallation, caller: Reader, limit: Limit = 50, offset: Offset = 0
) -> Json:
    with installation.db.reading() as conn:
        return _runs(installation, conn, runs.page(conn, caller.workspace_id, limit, offset, kind="alternatives"))


@router.get("/runs")
def list_runs(installation: CurrentInstallation, caller: Reader, limit: Limit = 50, offset: Offset = 0) -> Json:
    with installation.db.reading() as conn:
        return _runs(installation, conn, runs.page(conn, caller.workspace_id, limit, offset))


@router.get("/runs/{scoring_run_id}")
def get_run(installation: CurrentInstallation, caller: Reader, scoring_run_id: str) -> Json:
    with installation.db.reading() as conn:
        return {"run": _run(installation, conn, runs.get(conn, caller.workspace_id, scoring_run_id))}


@router.get("/runs/{scoring_run_id}/items")
def list_run_items(
    installation: CurrentInstallation,
    caller: Reader,
    scoring_run_id: str,
    status: ItemStatus | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Json:
    with installation.db.reading() as conn:
        page = runs.items(conn, runs.get(conn, caller.workspace_id, scoring_run_id), status, limit, offset)
        samples = records.by_ids(conn, [item.sample_id for item in page.items])
    items = [
        {
            "item_id": item.position,
            "trace_id": item.sample_id,
            "question": samples[item.sample_id].prompt.question[:_SHOWN_CHARACTERS],
            "feedback": samples[item.sample_id].standing,
            "status": item.status,
            "score": item.score,
            "passed": None if item.score is None else passes(item.score),
            **asdict(item.outcome or ItemResult()),
        }
        for item in page.items
    ]
    return {"items": items, "total": page.total}


@router.get("/runs/{scoring_run_id}/work")
def list_run_work(
    installation: CurrentInstallation, caller: Reader, scoring_run_id: str, limit: Limit = 20, offset: Offset = 0
) -> Json:
    with installation.db.reading() as conn:
        run = runs.get(conn, caller.workspace_id, scoring_run_id)
        page = rubric_scores.work(conn, run, limit, offset)
    items = [
        {"item_id": item.position, "trace_id": item.sample_id, "messages": prompt.messages}
        for item, prompt in page.items
    ]
    return {"items": items, "total": page.total, "model": run.task.rubric.model, "status": run.state}


@router.post("/runs/{scoring_run_id}/verdicts")
def post_verdicts(installation: CurrentInstallation, caller: Writer, scoring_run_id: str, body: VerdictsBody) -> Json:
    posted = [rubric_scores.PostedScore(**dict(one)) for one in body.verdicts]
    taken = rubric_scores.post(installation, caller.workspace_id, scoring_run_id, posted)
    return asdict(taken) | get_run(installation, caller, scoring_run_id)


@router.post("/runs/{scoring_run_id}/stop")
def stop_run(installation: CurrentInstallation, caller: Writer, scoring_run_id: str) -> Json:
    with installation.db.writing() as conn:
        runs.stop(conn, runs.get(conn, caller.workspace_id, scoring_run_id))
    return get_run(installation, caller, scoring_run_id)


@router.post("/runs/{scoring_run_id}/resume")
def resume_run(installation: CurrentInstallation, caller: Writer, scoring_run_id: str) -> Json:
    with installation.db.writing() as conn:
        runs.resume(conn, runs.get(conn, caller.workspace_id, scoring_run_id))
    return get_run(installation, caller, scoring_run_id)


def _open(installation: Installation, caller: Writer, rubric_id: str, task: RunSpec, samples: SampleChoice) -> Json:
    needs = [selection.TEXT_ONLY] if task.writer else [selection.TEXT_ONLY, selection.HAS_ANSWER]
    with installation.db.reading() as conn:
        chosen = selection.newest_ids(conn, caller.workspace_id, samples.read(_SAMPLES), *needs)
        if samples.pipeline_id:
            task = replace(
                task, fields=pipelines.get(conn, caller.workspace_id, samples.pipeline_id).settings.test.fields
            )
    with installation.db.writing() as conn:
        run = runs.open_run(conn, caller.workspace_id, rubric_id, task, selection.existing(conn, chosen), caller.name)
        return {"run": _run(installation, conn, run)}


def _runs(installation: Installation, conn: Connection, page: Page[Run]) -> Json:
    return {"runs": [_run(installation, conn, run) for run in page.items], "total": page.total}


def _run(installation: Installation, conn: Connection, run: Run) -> Json:
    tally, writer, held = runs.stats(conn, run), run.task.writer, runner.is_held(installation, conn, run)
    return {
        "id": run.id,
        "kind": run.kind,
        "status": "held" if held else run.state,
        "message": _message(run, tally, held),
        "held_until": limits.next_month() if held else None,
        "worker": "outside" if run.task.outside else "server",
        "judge_id": run.rubric_id,
        "judge": to_json(run.task.rubric),
        "generation": writer and vars(writer) | {"graders": [grader.name for grader in writer.graders]},
        "total": run.size,
        **{status: tally.by_status[status] for status in ("pending", "done", "failed")},
        "deleted": run.size - tally.by_status.total(),
        "passed": tally.passed,
        "mean_score": tally.mean_score,
        "spent_cents": round(sum(spent_by_training(conn, run.id)[None].cents.values()), 2),
        "created_by": run.created_by,
        "created_at": run.created_at,
        "ended_at": run.ended_at,
    }


def _message(run: Run, tally: runs.RunStats, held: bool) -> str:
    done = f"{tally.by_status['done']:,} of {run.size:,} {'sample is' if run.size == 1 else 'samples are'} done."
    if held:
        return f"{done} The monthly limit is reached, so it goes on by itself on {limits.next_month():%Y-%m-%d}."
    if run.state == "stopped":
        return f"{done} It is stopped; resume it to go on."
    if run.state == "done":
        failed = tally.by_status["failed"]
        return f"{done} {failed:,} failed; resume it to try them again. {tally.why_failed}" if failed else done
    if run.task.outside:
        return f"{done} It waits for a program to take its work and post verdicts."
    return f"{done} It will try again shortly. {run.fault}" if run.fault else done
