"""Open files and threads, which every call shares."""

import errno
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import requests

from tests.support.lessons import lesson, teach, user
from tests.support.samples import capture as capture_by_api
from tests.support.samples import error_of, listed
from tests.support.waiting import eventually
from tuneloop.base.errors import Unavailable
from tuneloop.samples import capture
from tuneloop.store import checksums, scratch_database

pytestmark = pytest.mark.slow


def call(server, text, session=requests):
    headers = {"X-API-Key": server.key, "X-Loop-Pipeline": "support"}
    body = {"model": "teacher", "messages": user(text)}
    return session.post(f"{server.url}/v1/chat/completions", json=body, headers=headers, timeout=120)


def test_the_files_that_registers_hold_open_do_not_grow_with_the_pipelines(server):
    slugs = [f"job-{number}" for number in range(scratch_database.KEPT_OPEN + 8)]
    for slug in slugs:
        server.pipeline(slug, enabled=False)
    for count, topic in ((3, "cards"), (6, "loans")):
        teach(server, lesson(topic, 3), slugs[-1])
        assert [server.loop.get_pipeline(slug)["minimums"]["have"] for slug in slugs][-2:] == [0, count]
    held = [file for file in psutil.Process().open_files() if file.path.startswith(str(server.home / "registers"))]
    assert len(held) <= 3 * scratch_database.KEPT_OPEN


def test_a_server_raises_its_limit_on_files_and_owns_up_when_they_run_out(start, upstream):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft, 512), hard))
    try:
        node = start("home", "serve --no-worker", upstreams=upstream.settings)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    client, process = node.wait().client, psutil.Process(node.process.pid)
    raised = process.rlimit(psutil.RLIMIT_NOFILE)
    assert raised[0] == min(hard, 2**20)

    client.pipeline()  # Its connection stays open for the call.
    process.rlimit(psutil.RLIMIT_NOFILE, (3, hard))
    refused = call(client, "Hello", client.session)
    assert error_of(refused) == (503, "TOO_MANY_OPEN_FILES") and "upstream" not in refused.text
    process.rlimit(psutil.RLIMIT_NOFILE, raised)
    assert call(client, "Hello").ok


def test_weights_that_cannot_be_opened_for_lack_of_files_are_not_called_damaged(tmp_path, monkeypatch):
    def no_more(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    digest = checksums.write(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="run out of open files"):
        patch.setattr(type(tmp_path), "read_bytes", no_more)
        checksums.verify(tmp_path, digest)


@pytest.mark.parametrize("send", [call, capture_by_api])
def test_large_prompts_take_turns_and_hold_up_neither_readiness_nor_smaller_calls(serve, upstream, monkeypatch, send):
    server = serve(upstreams=upstream.settings)
    server.pipeline(enabled=False)
    prepare, go_on, begun = capture.prepare, threading.Event(), []

    def slowly(*given):
        new = given[-1]
        if len(new.prompt.messages[0]["content"]) > 150_000:
            begun.append(new)
            go_on.wait(120)
        return prepare(*given)

    monkeypatch.setattr(capture, "prepare", slowly)
    with ThreadPoolExecutor(12) as pool:
        large = [pool.submit(send, server, f"{number} " + "word " * 31_000) for number in range(12)]
        try:
            eventually(lambda: begun)
            assert requests.get(f"{server.url}/readyz", timeout=60).json()["checks"]["database"] == "ok"
            assert call(server, "Small").ok and call(server, "word " * 10_000).ok and capture_by_api(server)
            assert len(begun) == 1
        finally:
            go_on.set()
    assert all(one.result() for one in large)
    eventually(lambda: len(listed(server)) == 15)
