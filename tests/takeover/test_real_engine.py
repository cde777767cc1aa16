"""A takeover on the real engine, with a tiny model, while that engine is overloaded and killed."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import requests

from tests.support.lessons import row, said, teach, trainings, user
from tests.support.tiny_model import make_tiny_model
from tests.support.upstream import ScriptedUpstream
from tests.support.waiting import eventually
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.settings import EngineSettings
from tuneloop.gateway import takeover
from tuneloop.operations import background_tasks

pytestmark = pytest.mark.slow


def test_the_upstream_answers_whatever_the_engine_cannot(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(takeover, "draw", lambda: 0.999)
    models = [{"id": "tiny", "path": make_tiny_model(tmp_path / "tiny").path}]
    others = set(psutil.Process().children())
    with ScriptedUpstream("blue") as upstream:
        engine = LocalEngine(EngineSettings(max_batch=2, max_queue=1, threads=1))
        server = serve(engine=engine, models=models, upstreams=[{"name": "paid", "base_url": upstream.base_url}])
        recipe = {"epochs": 10, "learning_rate": 1e-2}
        server.pipeline(model={"id": "tiny"}, training=recipe, takeover={"model": "paid", "mode": "full"})
        teach(server, [row(f"sky {number}", "blue") for number in range(70)])
        server.work()
        assert trainings(server)[0]["version"] == 1
        background_tasks.infer_templates(server.installation)

        def call(text="sky 7"):
            body = {"model": "loop-support", "messages": user(text)}
            reply = requests.post(f"{server.url}/v1/chat/completions", json=body, headers={"X-API-Key": server.key})
            assert said(reply) == "blue"
            return reply.headers["X-Loop-Answered-By"]

        def passed_on(route):
            return server.call("GET", "/api/loop/pipelines/support/takeover")["calls"].get(route, 0)

        assert [call(), call("sky " * 600), passed_on("unsupported")] == ["v1", "paid", 1]
        (serving_process,) = set(psutil.Process().children()) - others
        serving_process.suspend()
        with ThreadPoolExecutor(8) as callers:
            calls = [callers.submit(call) for _ in range(8)]
            eventually(lambda: passed_on("engine") == 5)  # Three places are taken, and the queue is full.
            serving_process.kill()
            assert {one.result() for one in calls} == {"paid"}
        assert (passed_on("engine"), eventually(lambda: call() == "v1")) == (8, True)
