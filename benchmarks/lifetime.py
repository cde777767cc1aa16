"""A job's first 9,000 calls, from an empty pipeline with default settings: the share that it keeps, and its error."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks import callers, loop, public_data, takeover
from benchmarks.callers import Asked
from benchmarks.loop import Loop
from benchmarks.public_data import Row
from benchmarks.takeover import PAID

CALLS = 9000
_SLUG = "banking"
_STATUS = f"/api/loop/pipelines/{_SLUG}/takeover"
_CALLS_AT_A_TIME, _CALLERS = 50, 4
_TICK_SECONDS = 1.0  # How often a server looks for trainings and audits that are due.
_PATIENCE_SECONDS = 45


def run(data: Path) -> dict[str, Any]:
    of_llm, of_people = with_llm(data), with_people(data)
    headline = {"share": of_llm["share"], "error": of_llm["error"]}
    headline |= {"share_people": of_people["share"], "error_people": of_people["error"]}
    return headline | {"llm": of_llm, "people": of_people}


def with_llm(data: Path) -> dict[str, Any]:
    return life(public_data.draw(public_data.banking77_llm(data), CALLS))


def with_people(data: Path) -> dict[str, Any]:
    return life(public_data.draw([*public_data.banking77(data, "train"), *public_data.banking77(data, "test")], CALLS))


def life(traffic: Sequence[Row]) -> dict[str, Any]:
    """The rows' answers are the paid model's. `share` is of all calls, audits included."""
    replies: list[Asked] = []
    began_at: dict[int, int] = {}  # The calls before each training, by its number.
    with takeover.paid_model(traffic) as upstream, loop.serving(upstream) as server:
        server.create(_SLUG, model=None, takeover={"model": PAID, "mode": "guarded", "learn_from_model": True})
        for start in range(0, len(traffic), _CALLS_AT_A_TIME):
            batch = traffic[start : start + _CALLS_AT_A_TIME]
            replies += callers.ask(server.connection, f"loop-{_SLUG}", batch, _CALLERS)
            if len(replies) == len(traffic):
                break
            for training in _settle(server, len(replies)):
                if began_at.setdefault(training["attempt"], len(replies)) == len(replies):
                    print(_describe(training, len(replies), replies), _so_far(server, replies), file=sys.stderr)
        status, trainings = server.connection.call("GET", _STATUS), server.pipeline(_SLUG)["attempts"]
    ended = sorted((one for one in trainings if one["attempt"] in began_at), key=lambda one: one["attempt"])
    return _share_and_error(replies) | {
        "audits": status["audits"],
        "routes": status["calls"],
        "mode": status["mode"],
        "trainings": [_describe(one, began_at[one["attempt"]], replies) for one in ended],
    }


def _settle(server: Loop, calls: int) -> list[dict[str, Any]]:
    """Waits as traffic that is slow beside a training would, even on a busy machine. Returns the trainings."""
    _wait_until(lambda: server.connection.call("GET", "/api/loop/traces?limit=1")["total"] >= calls)
    time.sleep(_TICK_SECONDS)
    pipeline = server.pipeline(_SLUG)
    if pipeline["status"] == "running" or not pipeline["minimums"]["short"]:
        _wait_until(lambda: (now := server.pipeline(_SLUG))["status"] == "running" or now["minimums"]["short"])
        _wait_until(lambda: server.pipeline(_SLUG)["status"] != "running", loop.TRAINING_SECONDS)
        pipeline = server.pipeline(_SLUG)
        if pipeline["live_version"]:
            _wait_until(lambda: _has_been_audited(server, pipeline["live_version"]))
    return list(pipeline["attempts"])


def _has_been_audited(server: Loop, version: int) -> bool:
    """Whether a new version has a threshold, or is known to have none. Behind an older one, that does not show."""
    status = server.connection.call("GET", _STATUS)
    if status["threshold"] is None:
        return bool(status["audits_missing"]) or status["state"] == "too_weak"
    return str(status["reason"]).startswith(f"v{version} ")


def _wait_until(done: Callable[[], object], most_seconds: float = _PATIENCE_SECONDS) -> None:
    began = time.monotonic()
    while not done() and (waited := time.monotonic() - began) < most_seconds:
        time.sleep(min(3, 0.1 + waited / 4))


def _describe(training: dict[str, Any], after_calls: int, replies: Sequence[Asked]) -> dict[str, Any]:
    """A version's `share` is of the calls from the first that it kept to the last."""
    named = ("attempt", "train_rows", "holdout_rows", "outcome", "candidate_mean", "incumbent_mean", "version")
    own = [place for place, reply in enumerate(replies) if reply.answered_by == f"v{training['version']}"]
    served = {"keeps_from": own[0] + 1} | _share_and_error(replies[own[0] : own[-1] + 1]) if own else {}
    return {"after_calls": after_calls} | {name: training[name] for name in named} | served


def _so_far(server: Loop, replies: Sequence[Asked]) -> str:
    status, kept = server.connection.call("GET", _STATUS), Counter(reply.answered_by for reply in replies)
    return f"{status['audits']} audits. {status['reason']} Answered so far: {dict(kept)}"


def _share_and_error(replies: Sequence[Asked]) -> dict[str, Any]:
    kept = [reply.right for reply in replies if reply.answered and reply.answered_by != PAID]
    return takeover.share_and_error(kept, len(replies))
