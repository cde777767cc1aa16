"""From a made-up log to calls that are taken over: the real scan, server, training and gateway."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tuneloop.base import clock
from tuneloop.base.errors import Unavailable
from tuneloop.base.settings import Floors, Settings
from tuneloop.base.wording import money
from tuneloop.cli.adopt import adopt_job
from tuneloop.cli.api import Api, Json
from tuneloop.cli.demo import made_up_log, stand_in, steps
from tuneloop.cli.demo.made_up_log import PAID_MODEL, MadeUpCall
from tuneloop.cli.output import Output
from tuneloop.cli.scan import run as scanning
from tuneloop.cli.scan import table
from tuneloop.cli.views import takeovers
from tuneloop.jobs.report_json import FoundJob
from tuneloop.jobs.scan import Scanner
from tuneloop.models import files
from tuneloop.models.encoder import bases

_ALIAS = "small-model"
_SHADOW_CALLS = 10
_PATIENCE_SECONDS = 120


def run(home: Path | None, port: int, *, stay: bool) -> None:
    output, began = steps.new_output(), time.monotonic()
    with steps.new_folder(home) as folder:
        folder.mkdir(parents=True, exist_ok=True)
        log, report = folder / "made-up-log.jsonl", folder / scanning.DEFAULT_REPORT
        later = made_up_log.write(log, clock.now())
        with stand_in.serving(later) as provider:
            chosen = steps.own_settings(folder, port=port, floors=Floors(), upstreams=[provider])
            job = _scan(output, chosen, log, report)
            with steps.serving(folder, chosen) as (running, api):
                output.heading(f"2. Adopting the job: {output.command('adopt', job['name'], log.name)}")
                slug = adopt_job(api, output, chosen, job["key"], [log])["own_tag"]
                detail = steps.follow_training(output, api, slug, step=3)
                output.say(f"{detail['explanation']['headline']}.", detail["explanation"]["detail"])
                if not detail["run"]["version_no"]:
                    return
                if _shadow(output, api, slug, later[:_SHADOW_CALLS]):
                    _take_over(output, api, slug, later[_SHADOW_CALLS:], job)
                output.heading(f"That took {time.monotonic() - began:.0f} seconds. The scan's report is {report}.")
                output.suggest("Scan the log again", "scan", log)
                output.suggest("Scan your own", "scan", "FILE...")
                # The stand-in knows no other questions, and ends with the demo. An alias needs no provider.
                api.put("/api/inference/aliases", _ALIAS, body={"target_inference_id": detail["run"]["id"]})
                asked = {"model": _ALIAS, "messages": later[0].request["messages"][-1:]}
                steps.finish(output, running, asked, stay=stay)


def _scan(output: Output, chosen: Settings, log: Path, report: Path) -> FoundJob:
    output.say(f"1. Scanning a day's log of a made-up shop: {output.command('scan', log.name)}", style="bold")
    output.remark(f"Fetching {bases.ENGLISH.id}, the first time only...")
    files.full_folder(bases.ENGLISH)
    found, rows = scanning.scan_files([log], chosen, Scanner.max_error, output.console)
    table.show(output, found)
    scanning.write_page(report, found, rows)
    if not (worth := [job for job in found["jobs"] if job["recommendation"] == "worth_it"]):
        raise Unavailable("The scan found no job to adopt. The lines above say why.")
    return worth[0]


def _shadow(output: Output, api: Api, slug: str, calls: Sequence[MadeUpCall]) -> bool:
    """Returns whether the version has a threshold."""
    output.heading(f"4. In shadow: {output.command('takeover', slug)}")
    output.say(
        f"The shop now calls {PAID_MODEL} through the gateway, with no header.",
        "Its provider is a stand-in on this machine, which replays made-up answers.",
    )
    for call in calls:
        _send(api, call)
    status = _wait_for(lambda: api.get("pipelines", slug, "takeover"), _is_fitted)
    takeovers.say_state(output, status)
    return bool(status["state"] == "ready")


def _is_fitted(status: Json) -> bool:
    has_failed = status["audits_missing"] and status["expected_share"] is not None
    return has_failed or status["state"] not in ("no_version", "too_few_audits")


def _take_over(output: Output, api: Api, slug: str, calls: Sequence[MadeUpCall], job: FoundJob) -> None:
    output.heading(f"5. Taking calls over: {output.command('pipelines', 'edit', slug, '--mode', 'guarded')}")
    api.put("pipelines", slug, body={"takeover": {"mode": "guarded"}})
    answered = [(*_send(api, call), call.answer) for call in calls]
    kept = [said == right for route, said, right in answered if route == "kept"]
    audited, wrong = sum(route == "audit" for route, *_ in answered), kept.count(False)
    share = len(kept) / max(1, len(calls) - audited)
    output.say(f"Of {len(calls)} new tickets, {audited} go to {PAID_MODEL} as audits. Those thin out as they add up.")
    output.say(
        f"Of the other {len(calls) - audited}, the small model keeps {len(kept)} ({share:.0%}),",
        f"and gets {wrong} of those wrong ({wrong / max(1, len(kept)):.1%}).",
        style="bold",
    )
    status = _wait_for(
        lambda: api.get("pipelines", slug, "takeover"), lambda now: now["calls"].get("kept", 0) >= len(kept)
    )
    if status["saved_cents"] is not None and (spend := job["monthly_spend_cents"]):
        output.say(
            f"That saved {money(status['saved_cents'])} at the prices of {PAID_MODEL}.",
            f"Before audits, that share of a month is {money(share * spend)} of this job's {money(spend)}.",
        )


def _send(api: Api, call: MadeUpCall) -> tuple[str, str]:
    """The call's route, and the answer that the app gets."""
    with api.connection.open("POST", "/v1/chat/completions", call.request) as reply:
        return reply.headers.get("X-Loop-Route", ""), json.load(reply)["choices"][0]["message"]["content"]


def _wait_for(read: Callable[[], Json], is_done: Callable[[Json], object]) -> Json:
    """What was read last, done or not."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not is_done(found := read()) and time.monotonic() < deadline:
        time.sleep(steps.POLL_SECONDS)
    return found
