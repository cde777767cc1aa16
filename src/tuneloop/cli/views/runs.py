"""Runs, and their samples."""

from collections.abc import Sequence

from rich.text import Text

from tuneloop.base.wording import counted
from tuneloop.cli.api import Json
from tuneloop.cli.output import Output
from tuneloop.cli.views import formats


def show_list(output: Output, runs: Sequence[Json]) -> None:
    output.table(
        ("run", "state", "task", "done", "failed", "score", "started"),
        [
            (
                run["id"],
                formats.coloured(run["status"]),
                _task(run),
                f"{run['done']:,}/{run['total']:,}",
                run["failed"],
                formats.score(run["mean_score"]),
                formats.when(run["created_at"]),
            )
            for run in runs
        ],
        empty="There is no run yet.",
    )


def show(output: Output, run: Json) -> None:
    writer, scored = run["generation"], run["mean_score"] is not None
    output.json({"run": run})
    output.say(run["id"], style="bold")
    output.fields(
        {
            "task": _task(run),
            "graders": writer and ", ".join(writer["graders"]),
            "judge": "a program of yours" if run["worker"] == "outside" else run["judge"]["model"],
            "state": formats.coloured(run["status"]),
            "started": formats.when(run["created_at"]),
            "ended": formats.when(run["ended_at"]),
            "passed": f"{run['passed']:,} of {run['done']:,}" if scored else None,
            "mean best score" if writer else "mean score": formats.score(run["mean_score"]),
            "since deleted": run["deleted"] or None,
            "spent": formats.spent(run, "spent_cents"),
        }
    )
    output.say(run["message"])
    suggest(output, run)


def suggest(output: Output, run: Json) -> None:
    running = run["status"] == "running"
    if running and run["worker"] == "outside":
        output.suggest("Take its prompts", "runs", "work", run["id"])
        output.suggest("Then post the verdicts", "runs", "post", run["id"], "FILE")
    elif running:
        output.suggest("Follow it", "runs", "watch", run["id"])
    elif run["done"]:
        output.suggest("Read its scores", "runs", "items", run["id"])
    if run["failed"]:
        output.suggest("See why some failed", "runs", "items", run["id"], "--only", "failed")
    if run["status"] == "stopped" or (run["status"] == "done" and run["failed"]):
        output.suggest("Resume it", "runs", "resume", run["id"])
    if run["status"] == "done" and run["done"] and not run["generation"]:
        output.suggest("See how far it agrees with people", "rubrics", "agreement", run["judge_id"])


def show_items(output: Output, run: Json, items: Sequence[Json]) -> None:
    writes = run["generation"] is not None
    output.table(
        (
            "item",
            "sample",
            "result",
            "feedback",
            *(("best", "added") if writes else ("score", "marks")),
            "question",
            "why",
        ),
        [
            (
                str(item["item_id"]),
                item["trace_id"],
                _result(item),
                formats.coloured(item["feedback"]),
                formats.score(item["score"]),
                item["added"] if writes else formats.marks(item["dimensions"]),
                formats.said(item["question"], max_chars=formats.CELL),
                " ".join((item["error"] or item["reason"] or "").split()),
            )
            for item in items
        ],
        empty="No sample of it matches.",
    )
    if items and writes:
        output.suggest("Read one's alternatives", "alternatives", "list", items[0]["trace_id"])


def _task(run: Json) -> str:
    writer = run["generation"]
    if not writer:
        return f"score by {run['judge']['name']}"
    return (
        f"{counted(writer['count'], 'alternative')} by {writer['model']}" if writer["model"] else "score alternatives"
    )


def _result(item: Json) -> Text:
    """Here `failed` is a sample that could not be scored, so a low score has another word."""
    return formats.coloured(item["status"] if item["passed"] is None else "passed" if item["passed"] else "too low")
