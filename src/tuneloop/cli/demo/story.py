"""Runs the loop on a real server, through its API, and tells what happens."""

import json
import shlex
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from rich.console import Console

from tuneloop import server, settings
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.cli.api import Api
from tuneloop.cli.connection import Connection
from tuneloop.cli.demo.lesson import Lesson
from tuneloop.cli.import_file import send_rows
from tuneloop.cli.screen import Screen, plain
from tuneloop.cli.serve import on_stop_signal
from tuneloop.cli.views import progress, trainings
from tuneloop.errors import Invalid, Unavailable
from tuneloop.evaluation.verdict import MIN_ROWS
from tuneloop.models import files
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.settings import Floors, Prices

_SLUG = "demo"
_PIPELINE = f"/api/loop/pipelines/{_SLUG}"
_FEWEST_TO_TRAIN_ON = 20
_ANSWERS_SHOWN = 5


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
    screen, began = Screen(), time.monotonic()
    console = screen.console
    console.width = Console().width  # Also in a log, the story is for reading.
    held_back = min(max(len(lesson.rows) // 5, MIN_ROWS), Floors().held_back)
    floors = Floors(first_train=_FEWEST_TO_TRAIN_ON, held_back=held_back)
    on_its_own = dict.fromkeys(("api_key", "database_url", "artifacts_url"))
    chosen = settings.load(folder).model_copy(update={"port": port, "floors": floors, "prices": Prices()} | on_its_own)

    with server.running(folder, chosen, LocalEngine(chosen.engine)) as running:
        connection = Connection(running.address.url, running.address.key)
        _import(console, connection, lesson)
        console.print(f"\n2. Fetching {DEFAULT_MODEL} (270 MB, the first time only)", style="bold")
        files.full_folder(running.site.catalogue.pin(DEFAULT_MODEL))
        api = Api(connection)
        detail = _train(console, api)
        items = api.get("evaluations", detail["run"]["evaluation_id"], "items", limit=_ANSWERS_SHOWN)["items"]
        console.print("\n4. Held-back questions, which it has never seen", style="bold")
        trainings.show_answers(screen, items)
        console.print(f"\n5. The verdict, after {time.monotonic() - began:.0f} seconds", style="bold")
        trainings.show_verdict(screen, detail)

        if detail["run"]["version_no"]:
            if not stay:
                restart = ["tuneloop", "serve", "--home", str(folder), "--port", connection.url.rpartition(":")[2]]
                console.print("\nStart its server again:", style="bold")
                console.out(shlex.join(restart))
            console.print("\nAsk it, from another terminal:", style="bold")
            console.out(_curl(connection.url, running.first_key or connection.key, items[0]))
            if stay:
                console.print(
                    f"\nIt is serving from {folder}, with its console at {connection.url}. Press Ctrl-C to stop."
                )
                on_stop_signal().wait()


def _import(console: Console, connection: Connection, lesson: Lesson) -> None:
    some = f"{len(lesson.rows):,} of " if len(lesson.rows) < lesson.rows_in_file else ""
    console.print(f"1. Importing {some}{lesson.rows_in_file:,} rows of {plain(lesson.name)}", style="bold")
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


def _train(console: Console, api: Api) -> dict[str, Any]:
    api.put("pipelines", _SLUG, body={"enabled": True})
    while not (pipeline := api.get("pipelines", _SLUG)["pipeline"])["attempts"]:
        time.sleep(0.3)
    training = pipeline["attempts"][0]
    rows, held = training["train_rows"], training["holdout_rows"]
    console.print(f"\n3. Fine-tuning on {rows:,} samples, with {held:,} held back for the test", style="bold")
    detail = progress.follow(console, api, training["run_id"])
    if not detail["run"]["tested"]:
        raise Unavailable(f"The training did not finish. {detail['run']['last_reason']}")
    return detail


def _curl(url: str, key: str, item: dict[str, Any]) -> str:
    body = {"model": f"loop-{_SLUG}", "temperature": 0, "messages": item["prompt"]}
    if item["tools"]:
        body["tools"] = item["tools"]
    return shlex.join(["curl", "-s", f"{url}/v1/chat/completions", "-H", f"X-API-Key: {key}", "-d", json.dumps(body)])
