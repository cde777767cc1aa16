"""A run, whether it scores samples or writes alternatives: its progress, its items, stopping and resuming."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import Response

from tuneloop.api import runs
from tuneloop.console import choices
from tuneloop.console.pages.trainings import PAGE_SIZE, PageNumber
from tuneloop.console.visits import Visitor, done
from tuneloop.scoring.runs import ItemStatus

router = APIRouter(prefix="/runs/{run_id}")


@router.get("")
def run_page(visit: Visitor, run_id: str, show: ItemStatus | None = None, page: PageNumber = 1) -> Response:
    asked = (visit.installation, visit.caller, run_id)
    run = runs.get_run(*asked)["run"]
    return visit.page(
        "scoring/run",
        run=run,
        listed=runs.list_run_items(*asked, show, PAGE_SIZE, (page - 1) * PAGE_SIZE),
        rubric_exists=run.judge_id in dict(choices.of(visit).rubrics),
        show=show,
        page=page,
        page_size=PAGE_SIZE,
    )


@router.post("/{switch}")
async def stop_or_resume(visit: Visitor, run_id: str, switch: Literal["stop", "resume"]) -> Response:
    await visit.api("POST", f"loop/runs/{run_id}/{switch}")
    return done("Stopped. What is done stays." if switch == "stop" else "It goes on.")
