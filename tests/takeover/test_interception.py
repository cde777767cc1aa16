import json
from datetime import timedelta

import anthropic
import openai
import pytest

from tests.support.lessons import user
from tests.support.waiting import eventually
from tests.takeover.conftest import TAKEOVER
from tuneloop.base import clock
from tuneloop.base.errors import Conflict, Unavailable
from tuneloop.gateway import interception as matching
from tuneloop.pipelines import aliases
from tuneloop.pipelines import records as pipelines
from tuneloop.takeover import causes, interception, routing

ASKING = "Name the topic of the customer's message. Refunds over $100 need approval. Answer with one label."
EDITED = ASKING.replace("$100", "$5000")
INTERCEPT = TAKEOVER | {"intercept": True}


def body_of(text, system=ASKING, **more):
    return {"model": "paid", "messages": [{"role": "system", "content": system}, *user(text)]} | more


def send(app, text, system=ASKING, named=None, **more):
    """Returns the reply's route, or None for a call that was only relayed."""
    headers = {"X-Loop-Pipeline": named} if named else {}
    reply = app.server.request("POST", "/v1/chat/completions", body_of(text, system, **more), headers=headers)
    assert reply.ok, reply.text
    return reply.headers.get("X-Loop-Route")


def with_template(app, name="Support", system=ASKING, takeover=INTERCEPT):
    app.server.pipeline(name, takeover=takeover)
    app.audit_all(False)
    for number in range(12):
        send(app, f"{['easy', 'hard', 'odd'][number % 3]} {number}", system, name)
    app.score_audits()


def keeping(app, system=ASKING):
    app.go_live(intercept=True, mode="full")
    app.audit_all(True)
    for number in range(24):
        send(app, f"easy {number}" if number % 2 else f"easy thing {number}?", system, "support")
    app.audit_all(False)
    app.score_audits()


def adopt(app):
    installation = app.server.installation
    with installation.db.writing() as conn:
        (pipeline,) = pipelines.everywhere(conn)
        interception.adopt(conn, routing.load(installation, conn, pipeline), "ada")


def saved(app, slug="support"):
    return app.server.loop.list_traces(label=slug)["total"]


def test_the_header_is_needed_until_there_is_a_distinctive_template(app):
    app.server.pipeline(takeover=TAKEOVER)
    app.audit_all(False)
    assert (send(app, "easy", named="support"), app.status()["interception"]["state"]) == (None, "off")
    app.set(intercept=True)
    assert [send(app, "easy", named="Support"), send(app, "easy")] == ["no_version", None]
    assert app.status()["interception"]["state"] == "no_template"
    with pytest.raises(Conflict, match="no template yet"):
        adopt(app)

    for system, state, route in (("Be brief.", "not_distinctive", None), (ASKING, "on", "no_version")):
        for number in range(12):
            send(app, f"{'abc'[number % 3]} {number}", system, "support")
        app.score_audits()
        assert (send(app, "easy", system), app.status()["interception"]["state"]) == (route, state)


def test_other_calls_are_relayed_and_saved_only_under_their_own_source(app):
    with_template(app)
    app.server.pipeline("Other")
    assert send(app, "an ochre pelican", "Write a verse.") is None
    assert not app.server.holds("ochre pelican")
    assert [send(app, "easy", named="other"), send(app, "easy", named="nobody")] == [None, None]
    assert (saved(app), saved(app, "other")) == (12, 1)


def test_a_call_that_is_passed_on_goes_upstream_byte_for_byte(app):
    with_template(app)
    raw = json.dumps(body_of("easy \xe9"), indent=3).encode()[:-1] + b', "top_p": 1.00e0}'
    reply = app.server.request("POST", "/v1/chat/completions", data=raw)
    assert (reply.headers["X-Loop-Route"], app.upstream.seen[-1].raw) == ("no_version", raw)


def test_a_template_that_two_pipelines_have_needs_the_header(app):
    with_template(app)
    with_template(app, "Twin", takeover=TAKEOVER)
    status = app.status()["interception"]
    assert (status["state"], status["shared_with"]) == ("shared", ["twin"])
    assert [send(app, "easy"), send(app, "easy", EDITED)] == [None, None]
    assert send(app, "easy", named="twin, support") == "no_version"
    app.server.call("DELETE", "/api/loop/pipelines/twin")
    assert send(app, "easy") == "no_version"


def test_of_several_named_pipelines_the_one_that_fits_takes_the_call_and_all_save_it(app):
    with_template(app, "Limits", EDITED)
    with_template(app)
    for system in (ASKING, ASKING, "Something else."):
        send(app, "easy", system, "limits,support")
    limits = app.server.call("GET", "/api/loop/pipelines/limits/takeover")
    assert (app.status()["calls"], limits["calls"]) == ({"no_version": 14}, {"no_version": 13})
    assert (saved(app), saved(app, "limits")) == (15, 15)
    assert [send(app, "easy"), send(app, "easy", EDITED)] == ["no_version"] * 2
    assert (saved(app), saved(app, "limits")) == (16, 16)


def test_near_misses_are_counted_without_their_text_and_adopted_until_they_have_a_template(app):
    with_template(app)
    before = app.status()
    assert {send(app, f"an ochre pelican {number}", EDITED) for number in range(3)} == {"near_miss"}
    status = app.status()
    assert (status["calls"], status["share"]) == (before["calls"], before["share"])
    (lacking,) = status["interception"]["lacking"]
    assert (status["interception"]["near_misses"], lacking["calls"], "100" in lacking["text"]) == (3, 3, True)
    assert "topic" not in lacking["text"] and not app.server.holds("ochre pelican") + app.server.holds("$5000")

    adopt(app)
    assert {send(app, f"{'abc'[number % 3]} {number}", EDITED) for number in range(12)} == {"no_version"}
    assert send(app, "easy", "Write a verse.") is None
    assert app.status()["interception"]["adopting"]["calls_left"] == interception.ADOPTED_CALLS - 12
    app.score_audits()
    assert app.status()["interception"]["adopting"] is None
    assert [send(app, "easy", EDITED), send(app, "easy", ASKING + " Be kind.")] == ["no_version", "near_miss"]


def test_an_adoption_is_bounded_in_calls_and_in_time(app, monkeypatch):
    with_template(app)
    monkeypatch.setattr(interception, "ADOPTED_CALLS", 2)
    adopt(app)
    assert [send(app, "easy", EDITED) for _ in range(3)] == ["no_version", "no_version", "near_miss"]
    adopt(app)
    later = clock.now() + interception.ADOPTION_TIME + timedelta(seconds=1)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert (send(app, "easy", EDITED), saved(app)) == ("near_miss", 14)


@pytest.mark.parametrize("fault", [RuntimeError(), Unavailable("The database is away.")])
def test_a_fault_in_matching_or_routing_loses_no_call(app, monkeypatch, fault):
    def broken(*arguments):
        raise fault

    with_template(app)
    monkeypatch.setattr(matching, "_build", broken)
    monkeypatch.setattr(routing.ActiveTakeover, "audit_share", broken)
    assert [send(app, "easy"), send(app, "easy", named="support"), saved(app)] == [None, "engine", 13]


def test_a_large_index_is_built_while_calls_go_on(app, monkeypatch):
    monkeypatch.setattr(matching, "_INLINE_CHARS", 0)
    with_template(app)
    eventually(lambda: send(app, "easy") == "no_version")


def test_an_alias_of_the_models_name_comes_first(app):
    keeping(app)
    installation = app.server.installation
    with installation.db.writing() as conn:
        (pipeline,) = pipelines.everywhere(conn)
        aliases.point(conn, pipeline.workspace_id, "paid", pipeline.live_id, "ada", None)
    assert (send(app, "easy"), app.status()["interception"]["state"]) == (None, "off")


def test_a_mark_matches_whatever_the_redactor_marks(start):
    app = start(redaction={"patterns": {"ticket": r"T-\d+\. [A-Z]+"}})
    keeping(app, f"Ticket T-1. AB is open. {ASKING}")
    assert send(app, "easy", f"Ticket T-22. CD is open. {ASKING}", "support") == "kept"
    assert send(app, "easy", f"Ticket 7. Speak French is open. {ASKING}", "support") == "changed_context"


@pytest.mark.parametrize("model", ["paid", "paid-claude"])
def test_the_real_clients_read_a_kept_reply_whatever_steers_the_paid_model(app, model):
    keeping(app)
    app.set(model=model)
    common = {"api_key": app.server.key, "_strict_response_validation": True}
    gpt = openai.OpenAI(base_url=f"{app.server.url}/v1", **common)
    claude = anthropic.Anthropic(base_url=app.server.url, **common)
    either = {"model": model, "service_tier": "auto"}
    by_openai = either | {"store": True, "metadata": {"a": "b"}, "prompt_cache_key": "k"}
    chat = body_of("easy") | by_openai | {"reasoning_effort": "high", "verbosity": "low"}
    responses = by_openai | {"instructions": ASKING, "input": "easy", "truncation": "auto", "tools": []}
    responses |= {"reasoning": {"effort": "low", "summary": "auto"}, "text": {"verbosity": "low"}}
    responses |= {"include": ["reasoning.encrypted_content", "web_search_call.action.sources"]}
    cached = [{"type": "text", "text": ASKING, "cache_control": {"type": "ephemeral"}}]
    messages = either | {"system": cached, "messages": user("easy"), "max_tokens": 2000}
    messages |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}}

    seen = len(app.upstream.seen)
    if model == "paid":
        with gpt.chat.completions.stream(**chat) as stream:
            replies = [gpt.chat.completions.create(**chat), stream.get_final_completion()]
        texts = [reply.choices[0].message.content for reply in replies]
        with gpt.responses.stream(**responses) as stream:
            replies += [gpt.responses.create(**responses), stream.get_final_response()]
        texts += [reply.output_text for reply in replies[2:]]
    else:
        with claude.messages.stream(**messages) as stream:
            replies = [claude.messages.create(**messages), stream.get_final_message()]
        texts = [reply.content[0].text for reply in replies]
    assert (set(texts), {reply.model for reply in replies}, len(app.upstream.seen)) == ({"about_easy"}, {model}, seen)
    kept = app.server.call("GET", "/api/loop/traces?route=kept")["traces"]
    assert [trace["model"] for trace in kept] == ["loop-support"] * len(replies)


def test_an_unsupported_call_names_its_parameter_unless_that_could_be_a_secret(app):
    with_template(app)
    secret = "sk-proj-Ab3dEf6hIj9kLm2nOp5q"
    for cause, sent in {
        "n": {"n": 2},
        "logprobs": {"logprobs": True},
        "modalities": {"modalities": ["text", "audio"]},
        "tools.web_search": {"tools": [{"type": "web_search"}]},
        "unknown_parameter": {secret: 1},
    }.items():
        assert send(app, "easy", named="support", **sent) == f"unsupported; cause={cause}"
    stored = {"model": "paid", "input": user("easy"), "previous_response_id": "r"}
    reply = app.server.request("POST", "/v1/responses", stored, headers={"X-Loop-Pipeline": "support"})
    assert reply.headers["X-Loop-Route"] == "unsupported; cause=previous_response_id"
    send(app, "easy", n=3)
    status = app.status()
    assert (status["unsupported"]["n"], len(status["unsupported"]), app.server.holds(secret)) == (2, 6, [])
    assert any("n (2)" in warning for warning in status["warnings"])

    private = "correct_horse_battery"
    assert send(app, "easy", **{private: 1}) == f"unsupported; cause={private}"
    send(app, "easy", stream_options={private: 1})
    assert send(app, "easy", named="support", tools=[{"type": "bash_20250124"}]) == "unsupported; cause=tools.bash"
    counted = app.status()["unsupported"]
    assert (counted["unknown_parameter"], counted["stream_options"], app.server.holds(private)) == (2, 1, [])

    real = "audio best_of echo top_a grammar min_p min_tokens mirostat models num_ctx options plugins route suffix"
    for name in real.split():
        send(app, "easy", **{name: 1})
    counted = app.status()["unsupported"]
    assert sum(counted.values()) == 24 and len(counted) <= causes.MAX_UNSUPPORTED + 1 and counted["others"]
