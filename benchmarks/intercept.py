"""What `takeover.intercept` costs a call with 200 pipelines, and what keeping them cached costs. It needs no data."""

import importlib
import json
import random
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from time import process_time
from timeit import Timer
from typing import Any

from tuneloop.access import workspaces
from tuneloop.base.settings import Settings
from tuneloop.gateway.call import Call
from tuneloop.gateway.interception import Intercepted, Interceptor
from tuneloop.installation import Installation
from tuneloop.pipelines import actions, model_names
from tuneloop.pipelines import records as pipelines
from tuneloop.pipelines.declared import Takeover
from tuneloop.pipelines.settings import PipelineSettings
from tuneloop.prompts.conversation import Answer, Message, Prompt
from tuneloop.prompts.templates import PARTS, Pattern, Slot, Template
from tuneloop.providers.formats.apis import CHAT
from tuneloop.samples import capture
from tuneloop.store import tables
from tuneloop.store.queries import to_json
from tuneloop.takeover import routing
from tuneloop.takeover.daily_totals import NearMiss
from tuneloop.takeover.directory import Directory

PIPELINES, MODEL, SENTENCES = 200, "paid", 24
_WORDS = ["".join(random.Random(number).choices("etaoinshrdlucm", k=2 + number % 8)) for number in range(2000)]


def _sentences(seed: str, count: int = SENTENCES) -> list[str]:
    draw = random.Random(seed)
    return [" ".join(draw.choices(_WORDS, k=12)).capitalize() + "." for _ in range(count)]


def _one_word_apart(number: int) -> list[str]:
    common = _sentences("common")
    return [*common[:12], f"You work for team {number} only.", *common[12:]]


def _mixed_options(number: int) -> list[str]:
    """Each of 8 sentences has two forms, so that no excerpt is rare."""
    forms = _sentences("common"), _sentences("other")
    return [forms[place % 3 == 0 and number >> place // 3 & 1][place] for place in range(SENTENCES)]


# Each gives the sentences of a pipeline's system prompt, about 2 KB.
FAMILIES: dict[str, Callable[[int], list[str]]] = {
    "distinct": lambda number: _sentences(str(number)),
    "one_word_apart": _one_word_apart,
    "mixed_options": _mixed_options,
}


def run(data: Path) -> dict[str, Any]:
    result: dict[str, Any] = {"pipelines": PIPELINES}
    for name, family in FAMILIES.items():
        engine = importlib.import_module("tests.support.scripted_engine").ScriptedEngine()  # It is never asked.
        with tempfile.TemporaryDirectory() as home, closing(Installation.open(Path(home), Settings(), engine)) as own:
            result[name] = _measure(own, _fill(own, family), family)
    result["slowest_us"] = max(call["us"] for name in FAMILIES for call in result[name]["calls"].values())
    return result


def _fill(installation: Installation, family: Callable[[int], list[str]]) -> str:
    """Returns the workspace's ID."""
    with installation.db.writing() as conn:
        workspace_id = workspaces.ensure(conn, workspaces.DEFAULT)
        new = capture.NewSample(workspace_id, "app", Prompt([Message(role="user", content="Hello")]), Answer("Hi"))
        (sample_id,) = capture.insert(conn, [capture.prepare(installation.redactor, installation.secret, new)])
        for number in range(PIPELINES):
            settings = PipelineSettings(name=f"job-{number}", takeover=Takeover(model=MODEL, intercept=True))
            pipeline = actions.create(conn, workspace_id, settings, "benchmark")
            system = Pattern(("Today is ", ". " + " ".join(family(number))), (Slot("date"),))
            parts = dict.fromkeys(PARTS, Pattern(("",)))
            parts["system"], parts["user"] = system, Pattern(("", ""), (Slot("text"),))
            row = {"pipeline_id": pipeline.id, "key": "k", "sample_id": sample_id, "position": 0}
            conn.execute(tables.templates.insert(), row | {"content": to_json(Template(parts))})
    return workspace_id


def _measure(installation: Installation, workspace_id: str, family: Callable[[int], list[str]]) -> dict[str, Any]:
    directory = Directory(installation)
    interceptor, began = Interceptor(installation.db, directory), process_time()
    interceptor.prepare(workspace_id, MODEL)
    build_ms, listing, own = (process_time() - began) * 1000, directory.listing(workspace_id), family(117)

    def timed(sentences: list[str], outcome: type) -> dict[str, float]:
        messages = [
            {"role": "system", "content": "Today is 2026-03-04. " + " ".join(sentences)},
            {"role": "user", "content": " ".join(_sentences("question", 2))},
        ]
        raw = json.dumps({"model": MODEL, "messages": messages}).encode()
        call = Call(workspace_id, CHAT, {}, "", raw)
        if not isinstance(interceptor.match(listing, call), outcome):
            raise SystemExit(f"A call was not matched as {outcome.__name__}.")
        matching = _seconds(lambda: interceptor.match(listing, call), 200)
        parsing = _seconds(lambda: Call(workspace_id, CHAT, {}, "", raw).prompt(), 200)
        return {"bytes": len(raw), "us": round(matching * 1e6, 1), "to_parsing": round(matching / parsing, 1)}

    calls = {
        "fits": timed(own, Intercepted),
        "near_miss": timed([*own[:4], "Be kind.", *own[5:]], NearMiss),
        "unrelated": timed(_sentences("unrelated"), type(None)),
        "unrelated_20_kb": timed(_sentences("unrelated", 10 * SENTENCES), type(None)),
    }
    return {"calls": calls, "build_ms": round(build_ms), "reload_ms": _reloads(installation, directory, workspace_id)}


def _reloads(installation: Installation, directory: Directory, workspace_id: str) -> dict[str, float]:
    """What is read again each second: the first three once, and `one_takeover` for each that is being called."""
    listed = next(iter(directory.listing(workspace_id).by_id.values()))
    reads: dict[str, tuple[tuple[str, ...], Callable[[], object]]] = {
        "takeovers": (("takeovers", workspace_id), lambda: directory.listing(workspace_id)),
        "templates": (("templates", workspace_id, MODEL), lambda: directory.templates(workspace_id, MODEL)),
        "model_names": (("routes", workspace_id), lambda: model_names.version_named(installation, workspace_id, MODEL)),
        "one_takeover": (("takeover", listed.id), lambda: directory.active(listed)),
    }

    def afresh(key: tuple[str, ...], read: Callable[[], object]) -> float:
        return _seconds(lambda: (installation.db.forget(key), read()), 10)  # type: ignore[func-returns-value]

    seconds = {name: afresh(*read) for name, read in reads.items()}
    with installation.db.reading() as conn:
        pipeline = pipelines.by_id(conn, listed.id)
        seconds["one_changed_takeover"] = _seconds(lambda: routing.load(installation, conn, pipeline), 10)
    return {name: round(taken * 1000, 2) for name, taken in seconds.items()}


def _seconds(work: Callable[[], object], times: int) -> float:
    """Processor time for one, in the best of five rounds."""
    return min(Timer(work, timer=process_time).repeat(5, times)) / times
