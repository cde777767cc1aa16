"""Runs the loop on a real server, through its API, and tells what happens."""

import json
import shlex
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from rich.console import Console

from tuneloop.app import server
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base import settings
from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.base.settings import Floors, Prices
from tuneloop.cli import lookup
from tuneloop.cli.api import Api
from tuneloop.cli.connection import ServerConnection
from tuneloop.cli.demo.data import MIN_CONVERSATIONS_TO_SET_ASIDE, DemoData
from tuneloop.cli.import_file import send_rows
from tuneloop.cli.output import Output, plain
from tuneloop.cli.serve import on_stop_signal
from tuneloop.cli.views import formats, progress, trainings
from tuneloop.evaluation.verdict import MIN_ROWS
from tuneloop.installation import Installation
from tuneloop.models import files
from tuneloop.models.encoder import bases
from tuneloop.pipelines import records as pipelines
from tuneloop.takeover import simulation

_SLUG = "demo"


def run(data: DemoData, model: str | None, home: Path | None, port: int, *, stay: bool) -> None:
    """Runs the demo in a new folder. Without `model`, the pipeline chooses one."""
    existed = home is not None and home.exists()
    folder = (home or Path(tempfile.mkdtemp(prefix="tuneloop-demo-"))).resolve()
    if existed and (folder.is_file() or any(folder.iterdir())):
        raise Invalid(f"{folder} is not an empty folder. Give the demo a new one.")
    try:
        _run(data, model, folder, port, stay=stay)
    except BaseException:
        # Everything in it is the demo's own. A failed one leaves no copy of the rows, and can be run again.
        shutil.rmtree(folder, ignore_errors=True)
        if existed:
            folder.mkdir(exist_ok=True)
        raise


def _run(data: DemoData, model: str | None, folder: Path, port: int, *, stay: bool) -> None:
    output, began = Output(), time.monotonic()
    console = output.console
    console.width = Console().width  # Also in a log, this is for reading.
    held_back = min(max(len(data.rows) // 5, MIN_ROWS), Floors().held_back)
    floors = Floors(first_train=20, held_back=held_back)
    on_its_own = dict.fromkeys(("api_key", "database_url", "artifacts_url"))
    chosen = settings.load(folder).model_copy(update={"port": port, "floors": floors, "prices": Prices()} | on_its_own)

    with server.running(folder, chosen, LocalEngine(chosen.engine)) as running:
        connection = ServerConnection(running.address.url, running.address.key)
        api = Api(connection)
        pipeline = _import(console, api, data, model)
        _fetch(console, running.installation, pipeline)
        detail = _train(console, api)
        items = api.get("evaluations", detail["run"]["evaluation_id"], "items", limit=5)["items"]
        console.print("\n4. Held-back questions, which it has never seen", style="bold")
        trainings.show_answers(output, items)
        untrained = detail["compared_with"] == "original"
        console.print(f'"Before" is {"the untrained model" if untrained else "always giving the commonest answer"}.')
        console.print(f"\n5. The verdict, after {time.monotonic() - began:.0f} seconds", style="bold")
        trainings.show_verdict(output, detail)

        if detail["run"]["version_no"]:
            _show_share(console, running.installation, pipeline["rule_id"], data)
            _show_takeover_steps(console)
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


def _import(console: Console, api: Api, data: DemoData, model: str | None) -> dict[str, Any]:
    # Switched off until every row is in and the model is here.
    named = {"model": {"id": model}} if model is not None else {}
    api.post("pipelines", body={"name": _SLUG, "enabled": False} | named)
    some = f"{len(data.rows):,} of " if len(data.rows) < data.rows_in_file else ""
    console.print(f"1. Importing {some}{data.rows_in_file:,} rows of {plain(data.name)}", style="bold")
    if aside := data.rows_drawn - len(data.rows):
        console.print(f"Another {aside:,} are set aside, to play the calls that come later.")
    if data.rows_drawn < data.rows_in_file:
        console.print("They are drawn at random; --rows takes more.")
    send_rows(api.connection, _SLUG, data.name, data.rows, good=True, console=console)
    pipeline = lookup.pipeline(api, _SLUG)
    minimums = pipeline["minimums"]
    if minimums["short"]:
        raise Invalid(
            f"The demo needs {minimums['needed']} different questions with a right answer, "
            f"and {data.name} gives {minimums['have']}."
        )
    return pipeline


def _fetch(console: Console, installation: Installation, pipeline: dict[str, Any]) -> None:
    base = installation.catalogue.pin(pipeline["base_model_id"])
    # The automatic one has no files of its own, and starts with the English encoder.
    base = bases.ENGLISH if base == bases.AUTOMATIC else base
    console.print(f"\n2. Fetching {plain(base.id)}, the first time only", style="bold")
    if pipeline["model_automatic"]:
        console.print(plain(pipeline["model_reason"]))
    files.full_folder(base)


def _train(console: Console, api: Api) -> dict[str, Any]:
    api.put("pipelines", _SLUG, body={"enabled": True})
    while not (pipeline := lookup.pipeline(api, _SLUG))["attempts"]:
        time.sleep(0.3)
    training = pipeline["attempts"][0]
    rows, held = training["train_rows"], training["holdout_rows"]
    console.print(f"\n3. Training on {rows:,} samples, with {held:,} held back for the test", style="bold")
    detail = progress.follow(console, api, training["run_id"])
    if not detail["run"]["tested"]:
        raise Unavailable(f"The training did not finish. {detail['run']['last_reason']}")
    if tried := [trial for trial in detail["run"]["trials"] if not trial["skipped"]]:
        scores = ", ".join(f"{trial['method']} {formats.percent(trial['score'])}" for trial in tried)
        chosen = next(trial["method"] for trial in tried if trial["chosen"])
        console.print(f"Its candidates' scores, on samples that each had not learned: {scores}. It chose {chosen}.")
    return detail


def _show_share(console: Console, installation: Installation, pipeline_id: str, data: DemoData) -> None:
    console.print("\n6. The share of calls that it could take from a paid model", style="bold")
    if not data.calls:
        console.print(f"Measuring that takes {MIN_CONVERSATIONS_TO_SET_ASIDE} different questions with a right answer.")
        return
    with installation.db.reading() as conn:
        pipeline = pipelines.by_id(conn, pipeline_id)
    played, calls = simulation.simulate(installation, pipeline, data.audits, data.calls), len(data.calls)
    audits, bound = f"{len(data.audits):,} of the rows set aside", f"its error within {played.max_error:.0%}"
    if played.threshold is None:
        console.print(f"None yet. On {audits}, no confidence threshold was shown to keep {bound}.")
        console.print(f"It gets {played.right:,} of the other {calls:,} right. More rows may change that.")
        return
    console.print(f"It keeps a call only when it is sure enough to hold {bound}, going by {audits}.")
    error = (
        f", and gets {played.kept_wrong:,} of those wrong ({played.kept_wrong / played.kept:.1%})"
        if played.kept
        else ""
    )
    console.print(
        f"Of {calls:,} other calls, it keeps {played.kept:,} ({played.kept / calls:.0%}){error}.", style="bold"
    )


def _show_takeover_steps(console: Console) -> None:
    console.print("\nFor your own app, add its provider to tuneloop.toml, and then:", style="bold")
    console.out("tuneloop pipelines create triage --takeover MODEL --intercept --learn-from-model")
    console.print(
        "The app keeps its model's name. It changes its base URL and key, and adds the header X-Loop-Pipeline: triage. "
        "The header can go once the pipeline knows the prompt."
    )


def _curl(url: str, key: str, item: dict[str, Any]) -> str:
    body = {"model": f"loop-{_SLUG}", "temperature": 0, "messages": item["prompt"]}
    if item["tools"]:
        body["tools"] = item["tools"]
    return shlex.join(["curl", "-s", f"{url}/v1/chat/completions", "-H", f"X-API-Key: {key}", "-d", json.dumps(body)])
