"""Runs, and their samples."""

from collections.abc import Sequence

from rich.text import Text

from tuneloop.cli.api import Json
from tuneloop.cli.screen import Screen
from tuneloop.cli.views import words


def show_list(screen: Screen, runs: Sequence[Json]) -> None:
    screen.table(
        ("run", "state", "task", "done", "failed", "score", "started"),
        [
            (
                one["id"],
                words.coloured(one["status"]),
                _task(one),
                f"{one['done']:,}/{one['total']:,}",
                one["failed"],
                words.score(one["mean_score"]),
                words.when(one["created_at"]),
            )
            for one in runs
        ],
        empty="There is no run yet.",
    )


def show(screen: Screen, run: Json) -> None:
    writer, scored = run["generation"], run["mean_score"] is not None
    screen.json({"run": run})
    screen.say(run["id"], style="bold")
    screen.fields(
        {
            "task": _task(run),
            "graders": writer and ", ".join(writer["graders"]),
            "judge": "a program of yours" if run["worker"] == "outside" else run["judge"]["model"],
            "state": words.coloured(run["status"]),
            "started": words.when(run["created_at"]),
            "ended": words.when(run["ended_at"]),
            "passed": f"{run['passed']:,} of {run['done']:,}" if scored else None,
            "mean best score" if writer else "mean score": words.score(run["mean_score"]),
            "since deleted": run["deleted"] or None,
            "spent": words.money(run["spent_cents"]) if run["spent_cents"] else None,
        }
    )
    screen.say(run["message"])
    suggest(screen, run)


def suggest(screen: Screen, run: Json) -> None:
    running = run["status"] == "running"
    if running and run["worker"] == "outside":
        screen.suggest("Take its prompts", "runs", "work", run["id"])
        screen.suggest("Then post the verdicts", "runs", "post", run["id"], "FILE")
    elif running:
        screen.suggest("Follow it", "runs", "watch", run["id"])
    elif run["done"]:
        screen.suggest("Read its scores", "runs", "items", run["id"])
    if run["failed"]:
        screen.suggest("See why some failed", "runs", "items", run["id"], "--only", "failed")
    if run["status"] == "stopped" or (run["status"] == "done" and run["failed"]):
        screen.suggest("Resume it", "runs", "resume", run["id"])
    if run["status"] == "done" and run["done"] and not run["generation"]:
        screen.suggest("See how far it agrees with people", "rubrics", "agreement", run["judge_id"])


def show_items(screen: Screen, run: Json, items: Sequence[Json]) -> None:
    writes = run["generation"] is not None
    screen.table(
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
                str(one["item_id"]),
                one["trace_id"],
                _result(one),
                words.coloured(one["feedback"]),
                words.score(one["score"]),
                one["added"] if writes else words.marks(one["dimensions"]),
                words.said(one["question"], most=words.CELL),
                " ".join((one["error"] or one["reason"] or "").split()),
            )
            for one in items
        ],
        empty="No sample of it matches.",
    )
    if items and writes:
        screen.suggest("Read one's alternatives", "alternatives", "list", items[0]["trace_id"])


def _task(run: Json) -> str:
    writer = run["generation"]
    if not writer:
        return f"score by {run['judge']['name']}"
    return (
        f"{words.counted(writer['count'], 'alternative')} by {writer['model']}"
        if writer["model"]
        else "score alternatives"
    )


def _result(item: Json) -> Text:
    """Here `failed` is a sample that could not be scored, so a low score has another word."""
    return words.coloured(item["status"] if item["passed"] is None else "passed" if item["passed"] else "too low")
