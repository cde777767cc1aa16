"""Runs the loop on a real server, through its API, and tells what happens."""

import json
import shlex
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from tuneloop import server, settings
from tuneloop.cli.connection import Connection
from tuneloop.cli.demo import results
from tuneloop.cli.demo.lesson import Lesson
from tuneloop.cli.import_file import send_rows
from tuneloop.cli.serve import on_stop_signal
from tuneloop.errors import Invalid, Unavailable
from tuneloop.evaluation.verdict import MIN_ROWS
from tuneloop.models import files
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.local_engine import LocalEngine
from tuneloop.settings import Floors, Prices

_SLUG = "demo"
_PIPELINE = f"/api/loop/pipelines/{_SLUG}"
_FEWEST_TO_TRAIN_ON = 20
_STAGES = {"training": "Training, steps", "testing": "Testing, questions"}


def tell(lesson: Lesson, home: Path | None, port: int, *, stay: bool) -> None:
    existed = home is not None and home.exists()
    folder = (home or Path(tempfile.mkdtemp(prefix="tuneloop-demo-"))).resolve()
    if existed and (folder.is_file() or any(folder.iterdir())):
        raise Invalid(f"{folder} is not an empty folder. Give the demo a new one.")
    try:
        _tell(lesson, folder, port, stay=stay)
    except BaseException:
        # Everything in it is the demo's own. A failed one leaves no copy of the rows, and can be run again.
        shutil.rmtree(folder, ignore_errors=True)
        if existed:
            folder.mkdir(exist_ok=True)
        raise


def _tell(lesson: Lesson, folder: Path, port: int, *, stay: bool) -> None:
    console, began = Console(markup=False, highlight=False, emoji=False), time.monotonic()
    held_back = min(max(len(lesson.rows) // 5, MIN_ROWS), Floors().held_back)
    floors = Floors(first_train=_FEWEST_TO_TRAIN_ON, held_back=held_back)
    chosen = settings.load(folder).model_copy(
        update={"port": port, "floors": floors, "api_key": None, "prices": Prices()}
    )

    with server.running(folder, chosen, LocalEngine(chosen.engine)) as running:
        connection = Connection(running.address.url, running.address.key)
        _import(console, connection, lesson)
        console.print(f"\n2. Fetching {DEFAULT_MODEL} (270 MB, the first time only)", style="bold")
        files.full_folder(running.site.catalogue.pin(DEFAULT_MODEL))
        training = _train(console, connection)
        items = connection.call("GET", f"/api/loop/evaluations/{training['evaluation_id']}/items?limit=200")["items"]
        console.print("\n4. Held-back questions, which it has never seen", style="bold")
        results.show_answers(console, items)
        console.print(f"\n5. The verdict, after {time.monotonic() - began:.0f} seconds", style="bold")
        results.show_verdict(console, connection.call("GET", f"/api/loop/training-runs/{training['run_id']}"))

        if training["version"]:
            if not stay:
                restart = ["tuneloop", "serve", "--home", str(folder), "--port", connection.url.rpartition(":")[2]]
                console.print("\nStart its server again:", style="bold")
                console.out(shlex.join(restart))
            console.print("\nAsk it, from another terminal:", style="bold")
            console.out(_curl(connection.url, running.first_key or connection.key, items[0]))
            if stay:
                console.print(f"\nIt is serving from {folder}. Press Ctrl-C to stop.")
                on_stop_signal().wait()


def _import(console: Console, connection: Connection, lesson: Lesson) -> None:
    some = f"{len(lesson.rows):,} of " if len(lesson.rows) < lesson.rows_in_file else ""
    console.print(f"1. Importing {some}{lesson.rows_in_file:,} rows of {lesson.name}", style="bold")
    if some:
        console.print("They are drawn at random; --rows takes more.")
    # Switched off until every row is in and the model is here.
    connection.call("POST", "/api/loop/pipelines", {"name": _SLUG, "model": {"id": DEFAULT_MODEL}, "enabled": False})
    send_rows(connection, _SLUG, lesson.name, lesson.rows, good=True, console=console)
    minimums = connection.call("GET", _PIPELINE)["pipeline"]["minimums"]
    if minimums["short"]:
        raise Invalid(
            f"The demo needs {minimums['needed']} different questions with a right answer, "
            f"and {lesson.name} gives {minimums['have']}."
        )


def _train(console: Console, connection: Connection) -> dict[str, Any]:
    connection.call("PUT", _PIPELINE, {"enabled": True})
    while not (pipeline := connection.call("GET", _PIPELINE)["pipeline"])["attempts"]:
        time.sleep(0.3)
    training: dict[str, Any] = pipeline["attempts"][0]
    rows, held = training["train_rows"], training["holdout_rows"]
    console.print(f"\n3. Fine-tuning on {rows:,} samples, with {held:,} held back for the test", style="bold")

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), "{task.fields[loss]}", TimeElapsedColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal, refresh_per_second=2) as bars:
        tasks = {stage: bars.add_task(title, total=None, loss="", start=False) for stage, title in _STAGES.items()}
        printed = None
        while training["outcome"] == "running":
            if now := training["progress"]:
                loss = "" if now["loss"] is None else f"loss {now['loss']:.3f}"
                bars.start_task(tasks[now["stage"]])
                bars.update(tasks[now["stage"]], completed=now["done"], total=now["of"], loss=loss)
                # A log gets a line for each quarter, in place of the bar.
                if not console.is_terminal and printed != (printed := (now["stage"], 4 * now["done"] // now["of"])):
                    console.print(f"{_STAGES[now['stage']]}: {now['done']}/{now['of']} {loss}".rstrip())
            time.sleep(1)
            training = connection.call("GET", f"{_PIPELINE}/attempts")["attempts"][0]
            # The last steps of a stage are over before they are reported.
            if now and now["stage"] != (training["progress"] or {}).get("stage"):
                bars.update(tasks[now["stage"]], completed=now["of"])
    if not training["tested"]:
        raise Unavailable(f"The training did not finish. {training['reason']}")
    return training


def _curl(url: str, key: str, item: dict[str, Any]) -> str:
    body = {"model": f"loop-{_SLUG}", "temperature": 0, "messages": item["prompt"]}
    if item["tools"]:
        body["tools"] = item["tools"]
    return shlex.join(["curl", "-s", f"{url}/v1/chat/completions", "-H", f"X-API-Key: {key}", "-d", json.dumps(body)])
