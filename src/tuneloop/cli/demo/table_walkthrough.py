"""Runs the loop on questions and right answers, on a real server, and tells what happens."""

import time
from pathlib import Path
from typing import Any

from rich.console import Console

from tuneloop.base.errors import Invalid
from tuneloop.base.settings import Floors
from tuneloop.cli import lookup
from tuneloop.cli.api import Api
from tuneloop.cli.demo import steps
from tuneloop.cli.demo.data import MIN_CONVERSATIONS_TO_SET_ASIDE, DemoData
from tuneloop.cli.import_file import send_rows
from tuneloop.cli.output import plain
from tuneloop.cli.views import trainings
from tuneloop.evaluation.verdict import MIN_ROWS
from tuneloop.installation import Installation
from tuneloop.models import files
from tuneloop.models.encoder import bases
from tuneloop.pipelines import records as pipelines
from tuneloop.takeover import simulation

_SLUG = "demo"


def run(data: DemoData, model: str | None, home: Path | None, port: int, *, stay: bool) -> None:
    """Runs the demo in a new folder. Without `model`, the pipeline chooses one."""
    output, began = steps.new_output(), time.monotonic()
    console = output.console
    floors = Floors(first_train=20, held_back=min(max(len(data.rows) // 5, MIN_ROWS), Floors().held_back))
    with (
        steps.new_folder(home) as folder,
        steps.serving(folder, steps.own_settings(folder, port=port, floors=floors)) as (running, api),
    ):
        pipeline = _import(console, api, data, model)
        _fetch(console, running.installation, pipeline)
        api.put("pipelines", _SLUG, body={"enabled": True})
        detail = steps.follow_training(output, api, _SLUG, step=3)
        items = api.get("evaluations", detail["run"]["evaluation_id"], "items", limit=5)["items"]
        output.heading("4. Held-back questions, which it has never seen")
        trainings.show_answers(output, items)
        untrained = detail["compared_with"] == "original"
        console.print(f'"Before" is {"the untrained model" if untrained else "always giving the commonest answer"}.')
        output.heading(f"5. The verdict, after {time.monotonic() - began:.0f} seconds")
        trainings.show_verdict(output, detail)

        if detail["run"]["version_no"]:
            _show_share(console, running.installation, pipeline["rule_id"], data)
            console.print()
            output.suggest("Find the jobs in your app's logs", "scan", "FILE...")
            asked = {"model": f"loop-{_SLUG}", "temperature": 0, "messages": items[0]["prompt"]}
            steps.finish(
                output, running, asked | ({"tools": items[0]["tools"]} if items[0]["tools"] else {}), stay=stay
            )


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
