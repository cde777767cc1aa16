"""What both of the demo's walkthroughs do: make a folder, run a server in it, follow a training, and say goodbye."""

import json
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tuneloop.app import server
from tuneloop.app.server import Running
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base import settings
from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.base.settings import Prices, Settings
from tuneloop.cli import lookup
from tuneloop.cli.api import Api, Json
from tuneloop.cli.connection import ServerConnection
from tuneloop.cli.output import Output
from tuneloop.cli.serve import on_stop_signal
from tuneloop.cli.views import formats, progress

POLL_SECONDS = 0.3
_LOG_WIDTH = 120


@contextmanager
def new_folder(home: Path | None) -> Iterator[Path]:
    existed = home is not None and home.exists()
    folder = (home or Path(tempfile.mkdtemp(prefix="tuneloop-demo-"))).resolve()
    if existed and (folder.is_file() or any(folder.iterdir())):
        raise Invalid(f"{folder} is not an empty folder. Give the demo a new one.")
    try:
        yield folder
    except BaseException:
        # Everything in it is the demo's own. A failed one leaves no copy of the rows, and can be run again.
        shutil.rmtree(folder, ignore_errors=True)
        if existed:
            folder.mkdir(exist_ok=True)
        raise


def new_output() -> Output:
    output = Output(one_stream=True)
    if not output.console.is_terminal:  # Also in a log, this is for reading.
        output.console.width = _LOG_WIDTH
    return output


def own_settings(folder: Path, **changes: object) -> Settings:
    """Whatever the environment says, the demo uses no database, bucket or key but its own."""
    on_its_own = dict.fromkeys(("api_key", "database_url", "artifacts_url"))
    return settings.load(folder).model_copy(update={"prices": Prices()} | on_its_own | changes)


@contextmanager
def serving(folder: Path, chosen: Settings) -> Iterator[tuple[Running, Api]]:
    with server.running(folder, chosen, LocalEngine(chosen.engine)) as running:
        yield running, Api(ServerConnection(running.address.url, running.address.key))


def follow_training(output: Output, api: Api, slug: str, step: int) -> Json:
    """Waits for the pipeline's first training to start, and then to end."""
    while not (pipeline := lookup.pipeline(api, slug))["attempts"]:
        if pipeline["minimums"]["short"]:
            raise Unavailable(f"No training can start. {pipeline['next_reason']}")
        time.sleep(POLL_SECONDS)
    training = pipeline["attempts"][0]
    rows, held = training["train_rows"], training["holdout_rows"]
    output.heading(f"{step}. Training on {rows:,} samples, with {held:,} held back for the test")
    detail = progress.follow(output.console, api, training["run_id"])
    if not detail["run"]["tested"]:
        raise Unavailable(f"The training did not finish. {detail['run']['last_reason']}")
    if tried := [trial for trial in detail["run"]["trials"] if not trial["skipped"]]:
        scores = ", ".join(f"{trial['method']} {formats.percent(trial['score'])}" for trial in tried)
        chosen = next(trial["method"] for trial in tried if trial["chosen"])
        output.say(f"Its candidates' scores, on samples that each had not learned: {scores}. It chose {chosen}.")
    return detail


def finish(output: Output, running: Running, request: Json, *, stay: bool) -> None:
    """Prints a call to try. With `stay`, it serves until it is stopped."""
    url, folder = running.address.url, running.installation.home
    if not stay:
        output.heading("Start its server again:")
        output.console.out(output.command("serve", "--home", folder, "--port", url.rpartition(":")[2]))
    key = f"X-API-Key: {running.first_key or running.address.key}"
    output.heading("Ask it, from another terminal:")
    output.console.out(shlex.join(["curl", "-s", f"{url}/v1/chat/completions", "-H", key, "-d", json.dumps(request)]))
    if stay:
        output.say(f"\nIt is serving from {folder}, with its console at {url}. Press Ctrl-C to stop.")
        on_stop_signal().wait()
