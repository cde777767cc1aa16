"""Trained encoders behind a real server, called with the providers' own clients."""

import json
import math
from types import SimpleNamespace

import anthropic
import openai
import pytest

from tests.encoder.engines import TUNED, TrainingHere, added
from tests.engine.processes import children
from tests.gateway.apis import CHAT, MESSAGES, RESPONSES, both_ways, each_api
from tests.support import errands
from tests.support.errands import TOOLS, TRIAGE, TRIAGE_FORMAT, WEATHER, as_rows, question
from tests.support.lessons import ask, said, teach, trainings, user
from tests.support.samples import error_of
from tests.support.server import serving
from tests.support.upstream import ScriptedUpstream
from tuneloop.backends.vllm.engine import VllmEngine
from tuneloop.base.settings import VllmServer
from tuneloop.gateway import takeover
from tuneloop.models.encoder.runtime import scope
from tuneloop.operations import background_tasks

OTHER_TOOL = [{"type": "function", "function": {"name": "pay", "parameters": {"type": "object"}}}]
LOAN = question("loan", 999)


def paid_answer(body):
    words = body["messages"][-1]["content"].split()
    return next((f"about_{topic}" for topic in errands.TOPICS if topic in words), "about_something_else")


@pytest.fixture(scope="module")
def upstream():
    with ScriptedUpstream(paid_answer) as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory, tiny, upstream):
    """vLLM is set up for the encoder's own name, at an address that is no vLLM, and must never be asked."""
    engine = VllmEngine(TrainingHere(), [VllmServer(model="tiny", base_url=upstream.base_url)])
    settings = {
        "models": added(tiny),
        "upstreams": [{"name": "paid", "base_url": upstream.base_url, "models": ["paid"]}],
    }
    jobs = {
        "labels": (errands.labelled(120), {}),
        "triage": (errands.triaged(150), {"test": {"fields": {"why": "ignore"}}}),
        "tools": (errands.called(160), {"training": TUNED}),
    }
    with serving(tmp_path_factory.mktemp("home"), engine, **settings) as running:
        for name, (examples, own) in jobs.items():
            running.pipeline(name, model={"id": "tiny"}, **own)
            teach(running, as_rows(examples), name)
        running.work()
        for name in jobs:
            assert trainings(running, name)[0]["version"] == 1, trainings(running, name)
        yield running


@pytest.fixture(scope="module")
def clients(server):
    options = {"api_key": server.key, "max_retries": 0}
    with (
        openai.OpenAI(base_url=f"{server.url}/v1", **options) as one,
        anthropic.Anthropic(base_url=server.url, **options) as other,
    ):
        yield SimpleNamespace(openai=one, anthropic=other)


def saying(api, text):
    return {"input": text} if api is RESPONSES else {"messages": user(text)}


def post(server, slug, api=CHAT, text=LOAN, **body):
    return server.request("POST", f"/v1/{api.path}", api.body | saying(api, text) | {"model": f"loop-{slug}"} | body)


@pytest.mark.slow
@each_api
@both_ways
def test_a_label(clients, api, streamed):
    heard = api.ask(clients, streamed, model="loop-labels", **saying(api, LOAN))
    assert (heard.text, heard.calls, heard.finish) == ("about_loan", [], api.finishes["end"]) and min(heard.usage) > 0


@each_api
@both_ways
def test_json_whose_ignored_field_is_empty_though_the_schema_wants_a_letter(clients, api, streamed):
    request = saying(api, question("urgent loan", 999)) | api.requiring_schema(TRIAGE)
    heard = api.ask(clients, streamed, model="loop-triage", **request)
    assert json.loads(heard.text) == {"topic": "loan", "urgent": True, "why": ""}


@each_api
@both_ways
def test_a_tool_call(clients, api, streamed):
    request = saying(api, question("weather in HAGB", 999)) | api.requiring_tool("weather", WEATHER)
    heard = api.ask(clients, streamed, model="loop-tools", **request)
    assert (heard.text, heard.calls, heard.finish) == ("", [("weather", {"city": "HAGB"})], api.finishes["tools"])


def test_the_tool_is_chosen_among_those_that_the_call_allows(server):
    def called(**body):
        reply = post(server, "tools", text=question("stop", 999), **body)
        (call,) = reply.json()["choices"][0]["message"]["tool_calls"]
        return call["function"]["name"], float(reply.headers["X-Loop-Logprob"]) > math.log(0.5)

    assert called(tools=TOOLS) == called(tools=TOOLS + OTHER_TOOL, tool_choice="required") == ("stop", True)
    assert called(tools=TOOLS, tool_choice={"type": "function", "function": {"name": "weather"}}) == ("weather", False)


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_the_next_best_tool_is_not_called_in_place_of_one_that_is_missing(server, choice):
    reply = post(server, "tools", text=question("stop", 999), tools=TOOLS[:1], tool_choice=choice)
    assert error_of(reply) == (400, "OUTSIDE_TASK")


@each_api
@both_ways
def test_every_answer_has_its_log_probability_in_a_header(server, api, streamed):
    sure, unsure = (
        float(post(server, "labels", api, text, stream=streamed).headers["X-Loop-Logprob"])
        for text in (LOAN, "card loan refund")
    )
    assert -math.inf < unsure < sure < 0


@both_ways
def test_logprobs_list_the_answer_as_one_token(server, clients, streamed):
    chat = {"model": "loop-labels", "messages": user(LOAN), "logprobs": True}
    responses = {"model": "loop-labels", "input": LOAN, "include": ["message.output_text.logprobs"]}
    if streamed:
        with (
            clients.openai.chat.completions.stream(**chat) as one,
            clients.openai.responses.stream(**responses) as other,
        ):
            completion, response = one.get_final_completion(), other.get_final_response()
    else:
        completion, response = (
            clients.openai.chat.completions.create(**chat),
            clients.openai.responses.create(**responses),
        )
    expected = [("about_loan", float(post(server, "labels").headers["X-Loop-Logprob"]))]
    for tokens in (completion.choices[0].logprobs.content, response.output[0].content[0].logprobs):
        assert [(one.token, one.logprob) for one in tokens] == expected
    assert post(server, "labels").json()["choices"][0]["logprobs"] is None


@pytest.mark.parametrize("body", [{"max_tokens": 1}, {"stop": "_"}, {"temperature": 2, "seed": 1}, {"n": 1}], ids=str)
def test_the_answer_is_whole_whatever_the_sampling(server, body):
    (choice,) = post(server, "labels", **body).json()["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("about_loan", "stop")


@pytest.mark.parametrize("body", [{"n": 2}, {"logprobs": True, "top_logprobs": 3}], ids=str)
def test_several_answers_are_refused_by_name(server, body):
    assert error_of(post(server, "labels", **body)) == (400, "UNSUPPORTED_PARAMETER")


OUTSIDE = {
    "JSON from labels": ("labels", {"response_format": {"type": "json_object"}}),
    "a schema from labels": ("labels", {"response_format": TRIAGE_FORMAT}),
    "tools for labels": ("labels", {"tools": TOOLS}),
    "a tool from JSON": ("triage", {"tools": TOOLS, "tool_choice": "required"}),
    "another schema": ("triage", CHAT.requiring_schema(WEATHER)),
    "a narrower schema": ("triage", CHAT.requiring_schema({"properties": {"topic": {"enum": ["pets"]}}})),
    "no schema at all": ("triage", CHAT.requiring_schema({"type": 7})),
    "text from tools": ("tools", {}),
    "tools forbidden": ("tools", {"tools": TOOLS, "tool_choice": "none"}),
    "other tools": ("tools", {"tools": OTHER_TOOL}),
    "another tool required": ("tools", CHAT.requiring_tool("pay", {}) | {"tools": TOOLS + OTHER_TOOL}),
    "other arguments": ("tools", CHAT.requiring_tool("weather", TRIAGE)),
}


@both_ways
@pytest.mark.parametrize("name", OUTSIDE)
def test_a_call_outside_the_task_is_refused_by_name(server, name, streamed):
    slug, body = OUTSIDE[name]
    assert error_of(post(server, slug, stream=streamed, **body)) == (400, "OUTSIDE_TASK")


def test_a_refusal_reaches_the_anthropic_client(clients):
    with pytest.raises(anthropic.BadRequestError) as caught:
        MESSAGES.ask(clients, True, model="loop-tools")
    assert caught.value.body["error"]["code"] == "OUTSIDE_TASK"


def test_a_prompt_is_read_up_to_the_limit_and_refused_past_it(server):
    longest = "loan".rjust(scope.MAX_CHARACTERS)
    assert said(post(server, "labels", text=longest)) == "about_loan"
    assert said(post(server, "labels", messages=user("loan") * scope.MAX_TURNS)) == "about_loan"
    for messages in (user(f"{longest}."), user("loan") * (scope.MAX_TURNS + 1)):
        assert error_of(post(server, "labels", messages=messages)) == (400, "CONTEXT_TOO_LONG")


def test_the_serving_process_has_no_torch(server):
    assert said(post(server, "labels", text="loan \ud800\x00")) == "about_loan"
    loaded = {mapped.path for process in children("serve-encoders") for mapped in process.memory_maps()}
    assert any("onnxruntime" in path for path in loaded) and not [path for path in loaded if "torch" in path]
    assert not children("serve")


@pytest.mark.slow
def test_a_takeover_keeps_sure_calls_and_passes_on_the_others(server, monkeypatch):
    def answered_by(text=LOAN, **body):
        return post(server, "front", text=text, **body).headers["X-Loop-Answered-By"]

    def take_over(mode):
        server.call("PUT", "/api/loop/pipelines/front", {"takeover": {"model": "paid", "mode": mode, "max_error": 0.2}})

    server.pipeline("Front", model={"id": "tiny"})
    teach(server, as_rows(errands.labelled(120)), "front")
    server.work()
    take_over("guarded")
    monkeypatch.setattr(takeover, "draw", lambda: 0.0)
    for number in range(1000, 1060):
        ask(server, question(errands.TOPICS[number % 3] if number % 4 else "music", number), "loop-front")
    background_tasks.infer_templates(server.installation)
    background_tasks.run_audits(server.installation)
    monkeypatch.setattr(takeover, "draw", lambda: 0.999)
    assert [answered_by(), answered_by(question("music", 999))] == ["v1", "paid"]

    take_over("full")
    too_long = {"text": "loan " * scope.MAX_CHARACTERS}
    passed_on = [{"response_format": {"type": "json_object"}}, {"tools": TOOLS}, {"logprobs": True}, too_long]
    assert [answered_by(**body) for body in ({}, *passed_on)] == ["v1", *["paid"] * 4]
    calls = server.call("GET", "/api/loop/pipelines/front/takeover")["calls"]
    assert (calls["changed_context"], calls["unsupported"]) == (2, 2)
