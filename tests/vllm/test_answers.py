"""vLLM's answers and log-probabilities are the local engine's."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from tests.engine.chats import ask
from tests.engine.test_generation import TOOLS, TRIP
from tests.vllm.calls import SKY, assert_same, refusal, streamed
from tuneloop.backends.vllm import decoding
from tuneloop.models import closed_set
from tuneloop.models.interface import Sampling, Weights
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Answer

pytestmark = pytest.mark.slow

TO_SCHEMA = ask("?", response_format={"type": "json_schema", "json_schema": {"schema": {"type": "object", **TRIP}}})


def test_free_answers_are_the_local_ones(vllm, connect, local, base, version):
    engine = connect(vllm)
    for weights in Weights(base), version(), version(rank=4):
        assert_same(streamed(engine, weights), streamed(local, weights))
    stop = streamed(local, weights, max_tokens=12).answer.text[-3:-1]
    for prompt, sampling in [
        (ask("<|im_end|> 東京"), {}),
        (ask("1" * 480), {"max_tokens": None}),
        (ask("?", tools=TOOLS), {}),
        (SKY, {"max_tokens": 12, "stop": (stop,)}),
        (SKY, {"max_tokens": 20, "presence_penalty": -2, "frequency_penalty": 0.5}),
        (SKY, {"temperature": 2, "top_k": 1}),
        (SKY, {"temperature": 2, "top_p": 0}),
    ]:
        assert_same(streamed(engine, weights, prompt, **sampling), streamed(local, weights, prompt, **sampling))
    assert streamed(engine, weights, max_tokens=12, stop=(stop,)).stop_sequence == stop


def test_held_answers_are_the_local_ones(vllm, connect, local, version):
    engine, weights = connect(vllm), version()
    named = ask("?", tools=TOOLS, tool_choice={"function": {"name": "wait"}})
    found = []
    for prompt, most in (TO_SCHEMA, 80), (named, 30), (ask("?", tools=TOOLS, tool_choice="none"), 6):
        found.append(streamed(engine, weights, prompt, max_tokens=most))
        assert_same(found[-1], streamed(local, weights, prompt, max_tokens=most))
    jsonschema.validate(json.loads(found[0].answer.text), TRIP)
    assert [call["function"]["name"] for call in found[1].answer.tool_calls] == ["wait"]


@pytest.fixture
def labeller(base, version):
    weights = version(sealed=False)
    labels = [renderer_for(base).answer_tokens(Answer(label)) for label in ("blue", "blue-ish", "green")]
    Path(weights.adapter, closed_set.FILE).write_text(json.dumps(labels))
    return weights


def test_a_label_that_had_to_be_forced_has_a_low_confidence(vllm, connect, local, labeller):
    reply = streamed(connect(vllm), labeller, max_tokens=None)
    assert_same(reply, streamed(local, labeller, max_tokens=None))
    assert (reply.answer.text in ("blue", "blue-ish", "green"), reply.finish, reply.logprob < -10) == (
        True,
        "end",
        True,
    )


def test_a_seed_repeats_a_draw_and_its_confidence_ignores_the_temperature(vllm, connect, local, labeller):
    engine = connect(vllm)
    drawn = [streamed(engine, labeller, max_tokens=9, temperature=2, seed=seed) for seed in [-7, *range(8), -7]]
    assert drawn[0].answer == drawn[-1].answer
    assert len({reply.answer.text for reply in drawn}) > 1
    greedy = streamed(local, labeller, max_tokens=9)
    assert_same(next(reply for reply in drawn if reply.answer == greedy.answer), greedy)


def test_more_choices_than_vllm_lets_be_listed(vllm, connect, local, base, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_LISTED_TOKENS", 40)
    engine, weights = connect(vllm), Weights(base)
    schema = {"type": "string", "minLength": 30}
    prompt = ask("?", response_format={"type": "json_schema", "json_schema": {"schema": schema}})
    assert_same(streamed(engine, weights, prompt, max_tokens=20), streamed(local, weights, prompt, max_tokens=20))
    # Where nearly all is forbidden, the bans run out, and the answer still fits.
    monkeypatch.setattr(decoding, "MAX_LISTED_TOKENS", 2)
    schema |= {"pattern": "^[0-9]{4}$", "minLength": 4}
    assert json.loads(streamed(engine, weights, prompt, max_tokens=9).answer.text).isdigit()


def test_background_answers_keep_their_order_and_their_own_refusals(vllm, connect, local, version):
    prompts = [SKY, ask("1" * 600), ask("grass"), ask("?", tool_choice="required"), ask("snow")]
    job = version(), prompts, Sampling(max_tokens=4), lambda: True
    found, expected = connect(vllm, background_calls=2).answer_all(*job), local.answer_all(*job)
    assert [found[1].code, found[3].code] == ["CONTEXT_TOO_LONG", "UNSUPPORTED_PARAMETER"]
    for one, other in zip(found[::2], expected[::2], strict=True):
        assert_same(one, other)


def test_a_version_keeps_its_rendering(vllm, connect, version):
    assert refusal(connect(vllm), replace(version(), rendering=99)).code == "RENDERING_UNKNOWN"


def test_an_answer_that_needs_no_holding_is_one_request(stand_in, connect, base):
    engine, prompt = connect(stand_in), ask("?", tools=TOOLS)
    streamed(engine, Weights(base))
    stand_in.requests.clear()
    streamed(engine, Weights(base), prompt)
    engine.answer_all(Weights(base), [SKY], Sampling(max_tokens=6), lambda: True)
    tokens = renderer_for(base).prompt_tokens
    assert [(one["prompt"], one["priority"]) for one in stand_in.requests] == [(tokens(prompt), 0), (tokens(SKY), 1)]


def test_the_server_process_imports_no_torch():
    program = "import sys, tuneloop.backends.vllm.engine; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
