import asyncio
import random

import anthropic
import openai
import pytest

from tests.support.lessons import ask, ids_in, refusal, state_of, trainings, user
from tests.takeover.conftest import TAKEOVER, small_answer
from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.gateway import takeover
from tuneloop.models.interface import Reply
from tuneloop.prompts.conversation import Answer

EASY, HARD = ("v1", "about_easy"), ("paid", "about_hard")


@pytest.mark.slow
def test_from_the_first_day_the_model_answers_and_two_calls_in_five_are_audits(app):
    server = app.server
    server.pipeline(takeover=TAKEOVER)
    assert "loop-support" in [model["id"] for model in server.call("GET", "/v1/models")["data"]]
    assert {app.call("easy") for _ in range(120)} == {("paid", "about_easy")}
    assert {seen.body["model"] for seen in app.upstream.seen} == {"paid"}
    audits = {one["id"] for one in server.call("GET", "/api/loop/traces?route=audit")["traces"]}
    assert (server.loop.list_traces(label="support")["total"], app.status()["audits"]) == (120, len(audits))
    draw = random.Random(0).random  # As the app's.
    assert len(audits) == sum(draw() < 0.4 for _ in range(120))

    server.work()
    (training,) = trainings(server)
    assert training["train_rows"] + training["holdout_rows"] == 120 - len(audits)
    assert not audits & (ids_in(server, training, "train") | ids_in(server, training, "held_back"))
    assert "audit" in state_of(server, min(audits))["reason"]
    app.audit_all(False)
    assert (app.call("easy")[0], app.status()["threshold"]) == ("paid", None)
    app.score_audits()
    assert app.call("easy") == EASY


def test_without_learn_from_model_only_reviewed_calls_count(app):
    app.server.pipeline(takeover={"model": "paid"})
    app.audit_all(False)
    replies = [ask(app.server, f"easy {n}") for n in range(3)]
    app.server.loop.upvote(replies[0].headers["X-Loop-Sample-Id"])
    assert app.server.loop.get_pipeline("support")["minimums"]["have"] == 1


@pytest.mark.slow
def test_guarded_keeps_what_it_is_sure_of_and_shadow_and_full_do_as_they_say(app):
    app.go_live()
    assert [app.call("easy"), app.call("hard")] == [EASY, HARD]
    status = app.status()
    assert [status[name] for name in ("threshold", "expected_share", "audited_error")] == [-0.1, 2 / 3, 0]
    assert (status["share"], status["calls"]["unsure"]) == (1 / 72, 1)
    (hard,) = app.server.call("GET", "/api/loop/traces?route=unsure")["traces"]
    assert (hard["model"], hard["completion"]) == HARD
    wrong = app.server.call("GET", "/api/loop/pipelines/support/takeover/audits?wrong=true")
    assert (wrong["total"], wrong["audits"][0]["completion"], wrong["audits"][0]["would_keep"]) == (
        10,
        "about_easy",
        False,
    )

    app.set(mode="shadow")
    assert (app.call("easy")[0], app.status()["expected_share"]) == ("paid", 2 / 3)
    app.set(mode="full")
    assert app.call("hard") == EASY
    assert app.server.loop.get_pipeline("support")["minimums"]["have"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("model", ["paid", "paid-claude"])
def test_every_api_that_the_model_speaks_is_answered_and_the_others_are_refused(app, model):
    app.go_live()
    app.set(model=model, mode="full")
    url, key = app.server.url, app.server.key
    gpt, claude = openai.OpenAI(base_url=f"{url}/v1", api_key=key), anthropic.Anthropic(base_url=url, api_key=key)
    common = {"model": "loop-support"}

    def streamed(opened, read):
        with opened as stream:
            return read(stream)

    by_openai = [
        lambda asked: gpt.chat.completions.create(messages=asked, **common).choices[0].message.content,
        lambda asked: streamed(
            gpt.chat.completions.stream(messages=asked, **common),
            lambda s: s.get_final_completion().choices[0].message.content,
        ),
        lambda asked: gpt.responses.create(input=asked, **common).output_text,
        lambda asked: streamed(
            gpt.responses.stream(input=asked, **common), lambda s: s.get_final_response().output_text
        ),
    ]
    by_anthropic = [
        lambda asked: claude.messages.create(messages=asked, max_tokens=9, **common).content[0].text,
        lambda asked: streamed(
            claude.messages.stream(messages=asked, max_tokens=9, **common), lambda s: s.get_final_text()
        ),
    ]
    spoken, foreign = (by_openai, by_anthropic) if model == "paid" else (by_anthropic, by_openai)
    for mode, answer in (("full", "about_easy"), ("shadow", "about_hard")):
        app.set(mode=mode)
        assert {call(user("hard one")) for call in spoken} == {answer}
        for call in foreign:
            with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="does not speak"):
                call(user("easy one"))
    assert app.server.loop.list_traces(q="hard one")["total"] == 2 * len(spoken)


@pytest.mark.slow
def test_no_call_fails_because_of_the_small_model(app, monkeypatch):
    app.go_live(mode="full")

    def broken(weights, prompt):
        raise RuntimeError

    async def endless(*asked):
        await asyncio.sleep(60)
        yield ""

    for fault in (
        Unavailable("It died.", "ENGINE_FAULT"),
        Unavailable("The queue is full.", "ENGINE_BUSY"),
        Invalid("Too long.", "CONTEXT_TOO_LONG"),
        Reply(Answer("about_"), "length", 1, 1, logprob=0.0),
        Reply(Answer(""), "end", 1, 1, logprob=0.0),
    ):
        app.server.engine.script = lambda weights, prompt, fault=fault: fault
        assert app.call("hard") == HARD
    app.server.engine.script = broken
    assert app.call("hard") == HARD
    monkeypatch.setattr(takeover, "TIMEOUT_SECONDS", 0.05)
    app.server.engine.stream = endless
    assert app.call("hard") == HARD
    del app.server.engine.stream
    app.server.engine.script = small_answer
    assert app.call("hard") == HARD  # After a time-out the engine is left alone for a while.
    picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    for body in ({"messages": picture}, {"messages": user("easy"), "n": 2}):
        reply = app.server.request("POST", "/v1/chat/completions", {"model": "loop-support"} | body)
        assert (reply.status_code, reply.headers["X-Loop-Answered-By"]) == (200, "paid")
    calls = app.status()["calls"]
    assert [calls[route] for route in ("engine", "unsupported", "cut_off", "malformed")] == [5, 3, 1, 1]
    assert "busy, broken or slow" in app.status()["warnings"][0]


@pytest.mark.slow
def test_a_changed_prompt_is_passed_on_until_it_has_audits_of_its_own(app):
    app.go_live()

    def with_new_prompt():
        body = {"model": "loop-support", "messages": [{"role": "system", "content": "Be brief."}, *user("easy")]}
        return app.server.request("POST", "/v1/chat/completions", body).headers["X-Loop-Answered-By"]

    for audits, answered_by in ((0, "paid"), (10, "paid"), (1, "v1")):
        app.audit_all(True)
        for _ in range(audits):
            with_new_prompt()
        app.score_audits()
        app.audit_all(False)
        assert (with_new_prompt(), app.call("easy")) == (answered_by, EASY)
    assert "did not fit the job's template" in app.server.loop.get_pipeline("support")["warnings"][0]


def test_rolling_back_the_first_version_gives_the_calls_back_to_the_model(app):
    app.go_live()
    app.server.loop.rollback_training_run(trainings(app.server)[0]["run_id"])
    assert app.call("easy")[0] == "paid"


@pytest.mark.parametrize(
    "change, named",
    [
        ({"model": "nobody"}, "takeover.model"),
        ({"model": "loop-support"}, "names a pipeline"),
        ({"model": None}, "takeover.model"),
        ({"mode": "bold"}, "takeover.mode"),
        ({"max_error": 0}, "takeover.max_error"),
        ({"max_error": 0.5}, "takeover.max_error"),
        ({"audit_percent": 0}, "takeover.audit_percent"),
        ({"audit_rate": 2}, "takeover.audit_rate"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_name(app, change, named):
    revision = app.server.pipeline(takeover={"model": "paid"})["revision"]
    reply = app.server.request("PUT", "/api/loop/pipelines/support", {"takeover": change})
    assert (reply.status_code in (400, 422), named in reply.json()["error"]["message"]) == (True, True)
    assert app.server.loop.get_pipeline("support")["revision"] == revision


def test_without_a_takeover_the_name_is_the_versions_alone(app):
    app.server.pipeline(takeover={"model": "paid"})
    app.server.call("PUT", "/api/loop/pipelines/support", {"takeover": None})
    assert ask(app.server, "easy").status_code == 404
    assert refusal(app.server.sdk.loop._http.get, "/api/loop/pipelines/support/takeover").code == "NO_TAKEOVER"
