"""What each training method gains over a weak v1 on Banking77, from feedback on v1's own answers."""

import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

from benchmarks import loop, public_data
from benchmarks.loop import Loop
from benchmarks.public_data import Row, intent_of
from tuneloop.evaluation.verdict import sign_test
from tuneloop.models.interface import Method

INTENTS = 15
FIRST_ROWS_OF_AN_INTENT = 2
CALLS = 240

# As few as can be are held back, since the test split does the measuring.
_SETTINGS = "floors = { first_train = 20, new_samples = 10, held_back = 1 }"
_SLUG, _MODEL = "banking", "loop-banking"
_MAX_TOKENS = 32


@dataclass(frozen=True)
class Call:
    sample_id: str
    said: str
    right: str


def run(data: Path) -> dict[str, Any]:
    first, traffic, unseen = _task(data)
    with tempfile.TemporaryDirectory() as folder:
        (home := Path(folder, "v1")).mkdir()
        with loop.serving_from(home, _SETTINGS) as server:
            # Put live by hand, so that a version can be measured whatever its own small test says.
            server.create(_SLUG, promotion={"policy": "manual"})
            server.train(_SLUG, first)
            server.promote(_SLUG)
            server.edit(_SLUG, enabled=False)
            calls, before = _send(server, traffic), server.marks(_MODEL, unseen, _MAX_TOKENS)
        found = {}
        for method in get_args(Method):
            # Each has a copy of the home, so that all continue the same weights and judge the same answers.
            with loop.serving_from(shutil.copytree(home, Path(folder, method)), _SETTINGS) as server:
                training = _learn(server, method, calls)
                found[method] = training | _compare(before, server.marks(_MODEL, unseen, _MAX_TOKENS))
            print(method, found[method], file=sys.stderr)
    gains = {method: each["gain"] for method, each in found.items()}
    return gains | {"v1": round(fmean(before), 4), "tested": len(unseen), "methods": found}


def _task(data: Path) -> tuple[list[Row], list[Row], list[Row]]:
    """The rows that v1 learns, those that it is asked, and those of the test split that measure every version."""
    train, test = (public_data.draw(public_data.banking77(data, split)) for split in ("train", "test"))
    common = sorted(intent for intent, _ in Counter(map(intent_of, train)).most_common(3 * INTENTS))
    intents = random.Random(0).sample(common, min(INTENTS, len(common)))
    first: list[Row] = []
    later: list[Row] = []
    seen: Counter[str] = Counter()
    for row in public_data.among(train, intents):
        seen[intent_of(row)] += 1
        (first if seen[intent_of(row)] <= FIRST_ROWS_OF_AN_INTENT else later).append(row)
    return first, later[:CALLS], public_data.among(test, intents)


def _send(server: Loop, rows: Sequence[Row]) -> list[Call]:
    """Those that were saved. An answer that is cut off is not."""

    def ask(row: Row) -> Call:
        body = {"model": _MODEL, "messages": row["messages"][:-1], "temperature": 0, "max_tokens": _MAX_TOKENS}
        with server.connection.open("POST", "/v1/chat/completions", body, {"X-Loop-Pipeline": _SLUG}) as reply:
            said = json.load(reply)["choices"][0]["message"]["content"]
            return Call(reply.headers["X-Loop-Sample-Id"], said, intent_of(row))

    with ThreadPoolExecutor(loop.CALLERS) as callers:
        return [call for call in callers.map(ask, rows) if call.sample_id]


def _learn(server: Loop, method: Method, calls: Sequence[Call]) -> dict[str, Any]:
    for call in calls:
        server.connection.call("POST", f"/api/loop/traces/{call.sample_id}/signals", _feedback(method, call))
    graders = []
    if method == "grpo":
        rule = {"name": "right intent", "rule": {"kind": "right_answer"}}
        graders.append(server.connection.call("POST", "/api/loop/graders", rule)["grader"]["id"])
    # Without v1's own rows, whose replay would be a gain that no feedback made.
    only_calls = {"origin": "captured"}
    server.edit(_SLUG, training={"method": method}, test={"graders": graders}, conditions=only_calls)
    server.edit(_SLUG, enabled=True)
    training = server.finished(_SLUG, 2)
    server.promote(_SLUG)
    return {name: training[name] for name in ("train_rows", "epochs", "kept_step", "seconds", "cpu_seconds", "peak_gb")}


def _feedback(method: Method, call: Call) -> dict[str, str]:
    """`grpo` is never shown a correction, which only its grader reads."""
    if call.said == call.right:
        return {"verdict": "good"}
    return {"verdict": "bad"} if method == "kto" else {"verdict": "corrected", "correction": call.right}


def _compare(before: Sequence[bool], after: Sequence[bool]) -> dict[str, Any]:
    changes = Counter(new - old for old, new in zip(before, after, strict=True))
    return {
        "accuracy": round(fmean(after), 4),
        "gain": round(fmean(after) - fmean(before), 4),
        "wins": changes[1],
        "losses": changes[-1],
        "p": float(f"{sign_test(changes[1], changes[-1]):.2g}"),
    }
