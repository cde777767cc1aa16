import random
from itertools import count

import pytest

from tests.support.lessons import ask, said
from tests.support.upstream import ScriptedUpstream
from tuneloop.gateway import takeover
from tuneloop.models.interface import Reply
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer

TAKEOVER = {"model": "paid", "mode": "guarded", "max_error": 0.2, "learn_from_model": True}


def paid_answer(body):
    last = (body.get("messages") or body["input"])[-1]["content"]
    return f"about_{last.split()[0]}" if isinstance(last, str) else "about_a_picture"


def small_answer(weights, prompt):
    """The version is sure and right about `easy` questions, and unsure and wrong about any other."""
    if weights.adapter:
        easy = prompt.question.startswith("easy")
        return Reply(Answer("about_easy"), "end", 10, 2, logprob=-0.1 if easy else -3.0)
    return None


class App:
    """An app that has changed its model's name."""

    def __init__(self, server, upstream, monkeypatch):
        self.server, self.upstream, self._patch, self._numbers = server, upstream, monkeypatch, count()
        server.engine.script = small_answer
        monkeypatch.setattr(takeover, "draw", random.Random(0).random)

    def call(self, topic):
        reply = ask(self.server, f"{topic} case {next(self._numbers)}")
        return reply.headers["X-Loop-Answered-By"], said(reply)

    def audit_all(self, every):
        self._patch.setattr(takeover, "draw", lambda: 0.0 if every else 0.999)

    def send_audits(self, *topics):
        self.audit_all(True)
        assert {self.call(topic)[0] for topic in topics} == {self.status()["model"]}
        self.audit_all(False)
        self.score_audits()

    def score_audits(self):
        background_tasks.infer_templates(self.server.installation)
        background_tasks.run_audits(self.server.installation)

    def go_live(self, **changes):
        self.server.pipeline(takeover=TAKEOVER | changes)
        self.audit_all(False)
        for _ in range(70):
            self.call("easy")
        self.server.work()
        self.send_audits(*["easy", "easy", "hard"] * 10)
        return self

    def set(self, **changes):
        self.server.call("PUT", "/api/loop/pipelines/support", {"takeover": changes})

    def status(self):
        return self.server.call("GET", "/api/loop/pipelines/support/takeover")


@pytest.fixture
def start(serve, monkeypatch):
    with ScriptedUpstream(paid_answer) as upstream:
        upstreams = [
            {"name": "one", "base_url": upstream.base_url, "models": ["paid"]},
            {"name": "two", "base_url": upstream.base_url, "models": ["paid-claude"], "api": "anthropic"},
        ]
        yield lambda **settings: App(serve(upstreams=upstreams, **settings), upstream, monkeypatch)


@pytest.fixture
def app(start):
    return start()
