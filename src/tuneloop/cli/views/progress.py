"""A training or a run under way: bars in a terminal, and lines in a log."""

import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from tuneloop.cli.api import Api, Json
from tuneloop.cli.output import plain

POLL_SECONDS = 1.0
# Every training is queued for a moment, which is not worth a line.
_POLLS_IN_QUEUE = 5

_STAGES = {"training": "Training, steps", "testing": "Testing, questions"}


def follow(console: Console, api: Api, training_id: str) -> Json:
    """Returns all that is known of the training once it has stopped running."""
    detail = api.get("training-runs", training_id)
    if not _is_running(detail):
        return detail
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), "{task.fields[loss]}", TimeElapsedColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=2) as bars:
        tasks = {stage: bars.add_task(title, total=None, loss="", start=False) for stage, title in _STAGES.items()}
        printed, queued = None, 0
        while _is_running(detail):
            queued = queued + 1 if detail["run"]["state"] == "built" else 0
            if queued == _POLLS_IN_QUEUE:
                console.print(plain(f"{detail['explanation']['headline']}. {detail['explanation']['next']}"))
            if now := detail["run"]["progress"]:
                loss = "" if now["loss"] is None else f"loss {now['loss']:.3f}"
                bars.start_task(tasks[now["stage"]])
                bars.update(tasks[now["stage"]], completed=now["done"], total=now["of"], loss=loss)
                # A log gets a line for each quarter, in place of the bar.
                quarter = (now["stage"], 4 * now["done"] // max(now["of"], 1))
                if not console.is_terminal and printed != (printed := quarter):
                    console.print(line(now))
            time.sleep(POLL_SECONDS)
            detail = api.get("training-runs", training_id)
            # The last steps of a stage are over before they are reported.
            has_moved_on = now and now["stage"] != (detail["run"]["progress"] or {}).get("stage")
            if has_moved_on and (_is_running(detail) or detail["run"]["tested"]):
                bars.update(tasks[now["stage"]], completed=now["of"])
        for task in bars.tasks:  # A stage can pass between two looks, or never come.
            bars.update(task.id, visible=task.started)
    return detail


def follow_run(console: Console, api: Api, run: Json) -> Json:
    """Returns the run once it has stopped running."""
    columns = ("Samples", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal, transient=True) as bars:
        task, printed = bars.add_task("", total=None), None
        while run["status"] == "running":
            done, of = run["total"] - run["pending"], run["total"]
            bars.update(task, completed=done, total=of)
            # After the count, its message says what it waits for.
            waiting = run["message"].partition(". ")[2]
            now = (waiting, 0 if console.is_terminal else 4 * done // of)
            if printed != (printed := now) and (waiting or not console.is_terminal):
                console.print(plain(run["message"]))
            time.sleep(POLL_SECONDS)
            run = api.get("runs", run["id"])["run"]
    return run


def line(now: Json) -> str:
    loss = "" if now["loss"] is None else f" loss {now['loss']:.3f}"
    return f"{_STAGES[now['stage']]}: {now['done']}/{now['of']}{loss}"


def _is_running(detail: Json) -> bool:
    return bool(detail["promotion"]["outcome"] == "running")
