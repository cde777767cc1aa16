"""A run, whether it scores samples or writes alternatives: its progress, its items, stopping and resuming."""

from typing import Literal

from fastapi import APIRouter, Response

from tuneloop.api import runs
from tuneloop.console import choices
from tuneloop.console.context import PAGE_SIZE, Context, PageNumber, done
from tuneloop.scoring.runs import ItemStatus

router = APIRouter(prefix="/runs/{run_id}")


@router.get("")
def run_page(ctx: Context, run_id: str, show: ItemStatus | None = None, page: PageNumber = 1) -> Response:
    run = runs.get_run(ctx, run_id)["run"]
    return ctx.page(
        "scoring/run",
        run=run,
        listed=runs.list_run_items(ctx, run_id, show, PAGE_SIZE, (page - 1) * PAGE_SIZE),
        rubric_exists=run.judge_id in dict(choices.of(ctx)["rubrics"]),
        show=show,
        page=page,
    )


@router.post("/{switch}")
async def stop_or_resume(ctx: Context, run_id: str, switch: Literal["stop", "resume"]) -> Response:
    await ctx.api("POST", f"loop/runs/{run_id}/{switch}")
    return done("Stopped. What is done stays." if switch == "stop" else "It goes on.")
