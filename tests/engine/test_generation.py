import json
from collections import Counter
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import jsonschema
import pytest
import torch

from tests.engine.chats import ask, tool
from tests.support.threads import torch_threads
from tests.support.tiny_model import CHATML_WITH_TOOLS, make_tiny_model, plain_greedy, plain_model
from tuneloop.base.errors import Invalid, Unavailable
from tuneloop.engine.decoder.batcher import MAX_ADAPTERS, Batcher
from tuneloop.engine.decoder.generation import Generation, Sampler
from tuneloop.engine.decoder.model import Decoder
from tuneloop.models import files
from tuneloop.models.interface import Sampling, Weights
from tuneloop.models.protocol import Generate
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Answer, tool_call

pytestmark = pytest.mark.slow

TRIP = {
    "properties": {
        "city": {"enum": ["Paris", "東京"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
        "stops": {"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
    },
    "required": ["city", "days"],
}
TOOLS = [tool("book", **TRIP), {"type": "function", "function": {"name": "wait"}}]


def generation(weights, prompt, **sampling):
    return Generation(0, Generate(weights, prompt, Sampling(**sampling), live=True))


def batcher_for(base, hardware, cache_tokens=4096):
    decoder = Decoder(files.full_folder(base), renderer_for(base).architecture, hardware, forward_only=True)
    return Batcher(decoder, cache_tokens, max_batch=8)


def replies(batcher, generations):
    """One joins at each step, as callers do."""
    waiting, found = generations[::-1], {}
    while len(found) < len(generations):
        if waiting:
            batcher.add(waiting.pop())
        for each, logits in batcher.step():
            if reply := each.advance(logits)[1]:
                found[each] = reply
                batcher.remove(each)
    return [found[each] for each in generations]


def assert_equals_plain(batcher, base, adapters, prompts, most):
    renderer, plain = renderer_for(base), {adapter: plain_model(base, adapter) for adapter in adapters}
    asked = [generation(Weights(base, adapter), prompt, max_tokens=most) for prompt in prompts for adapter in adapters]
    for each, reply in zip(asked, replies(batcher, asked), strict=True):
        prompt = each.tokens[: reply.prompt_tokens]
        tokens, logprob = plain_greedy(plain[each.adapter or None], prompt, most, renderer.end_token)
        assert each.tokens == prompt + tokens
        assert (reply.answer.text, reply.completion_tokens) == (renderer.tokenizer.decode(tokens), len(tokens))
        assert reply.logprob == pytest.approx(logprob, abs=1e-3)


@pytest.mark.parametrize("cache_tokens", [4096, 340], ids=["roomy", "full"])
def test_batched_and_cached_answers_are_the_plain_greedy_ones(tiny, cpu, random_adapter, cache_tokens):
    prompts = [ask("sky"), ask("sky"), ask("1", "x" * 290), ask("grass is"), ask("2", "x" * 290), ask("sky")]
    adapters = [None, random_adapter(tiny, 1), random_adapter(tiny, 2)]
    assert_equals_plain(batcher_for(tiny, cpu, cache_tokens), tiny, adapters, prompts, most=10)


@pytest.mark.real_model
def test_the_real_models_answers_are_the_plain_greedy_ones(real, cpu, random_adapter):
    prompts = [ask("The sky?"), ask("The grass in spring?")]
    assert_equals_plain(batcher_for(real, cpu), real, [random_adapter(real, size=0.01)], prompts, most=3)


def test_answers_are_the_plain_ones_while_the_number_of_threads_changes(tiny, cpu, random_adapter, monkeypatch):
    batcher = batcher_for(tiny, cpu)
    step, counts = batcher.step, cycle([2, 1, 3])

    def step_on_other_threads():
        with torch_threads(next(counts)):
            return step()

    monkeypatch.setattr(batcher, "step", step_on_other_threads)
    assert_equals_plain(batcher, tiny, [random_adapter(tiny)], [ask("sky"), ask("1", "x" * 290)], most=6)


def test_bf16_chooses_the_plain_models_best_token_or_one_that_nearly_ties(tiny, cpu, random_adapter):
    adapter = random_adapter(tiny)
    asked = [generation(Weights(tiny, adapter), ask(text), max_tokens=10) for text in ("sky", "grass is", "x" * 290)]
    batcher, plain = batcher_for(tiny, replace(cpu, dtype=torch.bfloat16)), plain_model(tiny, adapter)
    for each, reply in zip(asked, replies(batcher, asked), strict=True):
        tokens = torch.tensor(each.tokens)
        logprobs = plain(tokens[None, :-1]).logits[0, reply.prompt_tokens - 1 :].detach().log_softmax(1)
        chosen = logprobs.gather(1, tokens[reply.prompt_tokens :, None])[:, 0]
        assert (logprobs.max(1).values - chosen).max() < 0.1
        assert reply.logprob == pytest.approx(chosen.sum().item(), rel=0.02)


@pytest.mark.parametrize("unloaded", [True, False], ids=["unloaded", "crowded out"])
def test_an_adapter_leaves_memory(tiny, cpu, random_adapter, unloaded):
    batcher, first = batcher_for(tiny, cpu), random_adapter(tiny)

    def logprob(adapter, question):
        return replies(batcher, [generation(Weights(tiny, adapter), ask(question), max_tokens=2)])[0].logprob

    logprob(first, "sky")
    if unloaded:
        batcher.unload(first)
        random_adapter(tiny, size=0)  # In the same folder: only a fresh load and a fresh cache make it the base.
        assert logprob(first, "sky") == pytest.approx(logprob(None, "sky"), abs=1e-5)
    else:
        for seed in range(1, MAX_ADAPTERS + 1):
            logprob(random_adapter(tiny, seed), "sky")
        (Path(first) / "adapter_config.json").unlink()
        with pytest.raises(Unavailable, match="missing or damaged"):
            logprob(first, "sky")


def test_a_seed_gives_the_same_answer_in_any_batch(tiny, cpu):
    def sampled(*seeds):
        asked = [generation(Weights(tiny), ask("sky"), max_tokens=12, temperature=1, seed=seed) for seed in seeds]
        return [reply.answer.text for reply in replies(batcher_for(tiny, cpu), asked)]

    [alone], [other, together] = sampled(-7), sampled(8, -7)
    assert alone == together != other


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [0.2, 0.5, 0.3]),
        ({"temperature": 0.5}, [4 / 38, 25 / 38, 9 / 38]),
        ({"top_k": 2}, [0, 5 / 8, 3 / 8]),
        ({"top_p": 0.7}, [0, 5 / 8, 3 / 8]),
        ({"top_p": 0}, [0, 1, 0]),
    ],
)
def test_tokens_are_drawn_by_their_chances(settings, shares):
    sampler = Sampler(Sampling(**{"temperature": 1, "seed": 0} | settings))
    drawn = Counter(sampler.choose(torch.tensor([0, 0.2, 0.5, 0.3]).log()) for _ in range(1500))
    assert [drawn[token] / 1500 for token in range(4)] == pytest.approx([0, *shares], abs=0.04)


@pytest.mark.parametrize(
    ("penalty", "tokens"), [("presence_penalty", [0, 1, 0, 0]), ("frequency_penalty", [0, 1, 0, 1])]
)
def test_penalties_discourage_repeats(penalty, tokens):
    sampler = Sampler(Sampling(**{penalty: 1.5}))
    assert [sampler.choose(torch.tensor([1.0, 0.0])) for _ in range(4)] == tokens


def spoken(base, prompt, answer, **sampling):
    """The pieces and the reply, from a model that wants to give `answer`."""
    each, pieces = generation(Weights(base), prompt, **sampling), []
    for token in each.renderer.answer_tokens(answer):
        logits = torch.zeros(each.renderer.architecture.vocab_size).index_fill(0, torch.tensor(token), 9)
        text, reply = each.advance(logits)
        pieces.append(text)
        if reply:
            break
    return pieces, reply


@pytest.mark.parametrize("text", ["naïve 🙂 Ελλάδα", "ends in \ufffd", "a <call>b {} without tools", "<|im_end|>!"])
def test_text_is_streamed_in_whole_characters(tiny, text):
    pieces, reply = spoken(tiny, ask("?"), Answer(text))
    assert ("".join(pieces), reply.answer, reply.finish) == (text, Answer(text), "end")


def test_an_answer_ends_at_a_stop_sequence_or_at_its_length(tiny):
    pieces, reply = spoken(tiny, ask("?"), Answer("a-b--c"), stop=("--", "c"))
    assert ("".join(pieces), reply.answer.text) == ("a-b", "a-b")
    assert (reply.finish, reply.stop_sequence) == ("stop_sequence", "--")
    pieces, reply = spoken(tiny, ask("?"), Answer("1-2--3"), stop=("--",), max_tokens=2)
    assert ("".join(pieces), reply.finish, reply.completion_tokens) == ("1-", "length", 2)
    _, reply = spoken(tiny, ask("?"), Answer("1" * 600))
    assert (reply.finish, reply.prompt_tokens + reply.completion_tokens) == ("length", 512)


@pytest.fixture(scope="module", params=["compact", "tagged"])
def caller(request, tiny, tmp_path_factory):
    if request.param == "compact":
        return tiny
    return make_tiny_model(tmp_path_factory.mktemp("tagged"), template=CHATML_WITH_TOOLS, max_position_embeddings=1024)


@pytest.mark.parametrize(("choice", "text"), [("auto", "One moment."), ("auto", ""), ("required", "")])
def test_calls_come_back_as_they_were_taught_in_any_order_of_fields(caller, choice, text):
    calls = [tool_call("book", {"days": 2, "stops": [True, False], "city": "Paris"}, "a"), tool_call("wait", {}, "b")]
    pieces, reply = spoken(caller, ask("?", tools=TOOLS, tool_choice=choice), Answer(text, calls))
    assert "".join(pieces) == reply.answer.text == text
    assert [call["function"] for call in reply.answer.tool_calls] == [call["function"] for call in calls]


def test_tool_choice_none_is_honoured_by_a_model_that_wants_to_call(caller):
    pieces, reply = spoken(caller, ask("?", tools=TOOLS, tool_choice="none"), Answer("", [tool_call("wait", {}, "a")]))
    assert renderer_for(caller).call_form.marker not in "".join(pieces)
    assert not reply.answer.tool_calls
    assert spoken(caller, ask("?", tools=TOOLS, tool_choice="none"), Answer("1 < 2\né"))[1].answer.text == "1 < 2\né"


@pytest.mark.parametrize("prose", ["", "One moment, é <"])
def test_a_call_is_held_to_the_tools_wherever_it_begins(caller, cpu, prose):
    renderer = renderer_for(caller)
    marker = renderer.answer_tokens(Answer(prose, [tool_call("wait", {}, "a")]))
    while renderer.call_form.marker in renderer.tokenizer.decode(marker[:-1], skip_special_tokens=False):
        marker.pop()
    for seed in range(3):
        each = generation(Weights(caller), ask("?", tools=TOOLS[:1]), temperature=1.5, seed=seed)
        for token in marker:
            each.advance(torch.zeros(renderer.architecture.vocab_size).index_fill(0, torch.tensor(token), 99))
        [reply] = replies(batcher_for(caller, cpu), [each])
        jsonschema.validate(json.loads(reply.answer.tool_calls[0]["function"]["arguments"]), TRIP)


def test_a_free_choice_of_tools_allows_prose_and_a_schema_that_cannot_be_compiled(caller):
    prompt = ask("?", tools=[tool("odd", properties={"a": {"type": "colour"}})])
    assert spoken(caller, prompt, Answer("<c is not a call"))[1].answer == Answer("<c is not a call")
    [call] = spoken(caller, prompt, Answer("", [tool_call("odd", {"a": 1}, "a")]))[1].answer.tool_calls
    assert call["function"] == {"name": "odd", "arguments": '{"a":1}'}


def babbled(base, hardware, prompt):
    asked = [generation(Weights(base), prompt, temperature=1.5, seed=seed) for seed in range(5)]
    return [reply.answer for reply in replies(batcher_for(base, hardware), asked)]


def test_a_random_model_is_held_to_a_named_tool(caller, cpu):
    for answer in babbled(caller, cpu, ask("?", tools=TOOLS, tool_choice={"function": {"name": "book"}})):
        [call] = answer.tool_calls
        assert call["function"]["name"] == "book"
        jsonschema.validate(json.loads(call["function"]["arguments"]), TRIP)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", **TRIP},
        {"type": "object", "properties": {'a"\\🙂': {"type": "object", **TRIP}}, "required": ['a"\\🙂']},
        {"$defs": {"n": {"enum": [1, 2]}}, "type": "array", "items": {"$ref": "#/$defs/n"}, "maxItems": 3},
    ],
)
def test_a_random_model_is_held_to_a_schema(tiny, cpu, schema):
    for answer in babbled(
        tiny, cpu, ask("?", response_format={"type": "json_schema", "json_schema": {"schema": schema}})
    ):
        jsonschema.validate(json.loads(answer.text), schema)


def test_json_object_allows_any_object_and_nothing_else(tiny):
    prompt, text = ask("?", response_format={"type": "json_object"}), '{\n  "a": [1, {"b": null}]\n}'
    assert spoken(tiny, prompt, Answer(text))[1].answer.text == text
    assert spoken(tiny, prompt, Answer("[1]"), max_tokens=1)[1].answer.text.startswith("{")


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "fly"}}},
        {"tool_choice": "required"},
        {"tools": TOOLS, "tool_choice": "sometimes"},
        {"tools": [{"type": "web_search"}]},
        {"tools": [tool("odd", properties={"a": {"type": "colour"}})], "tool_choice": "required"},
        {"response_format": {"type": "yaml"}},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": {"$ref": "#/nowhere"}}}},
    ],
)
def test_what_cannot_be_honoured_is_refused(tiny, fields):
    with pytest.raises(Invalid) as refused:
        generation(Weights(tiny), ask("?", **fields))
    assert refused.value.code == "UNSUPPORTED_PARAMETER"
