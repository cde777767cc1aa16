"""SmolLM2, really trained, answers in each format's consumer as it does on the server."""

import copy
import shutil
from dataclasses import replace

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from tests.export.llama_cpp import llama_server, needs_llama_cpp
from tests.export.versions import FLOORS, export, new_pipeline, put_live, user
from tests.support.scripted_engine import ScriptedEngine
from tests.support.server import serving
from tests.support.threads import torch_threads
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.settings import EngineSettings
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.interface import Example
from tuneloop.models.tool_call_formats import COMPACT, arguments_of
from tuneloop.prompts.conversation import Answer, Prompt, tool_call

pytestmark = [pytest.mark.slow, pytest.mark.real_model]

MOST_TOKENS = 14
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Forecast", "parameters": CITY}}]
SYSTEM = {"role": "system", "content": "Route it."}


def weather(city):
    return [tool_call("weather", {"city": city}, "call_1")]


EXAMPLES = [
    *(Example(Prompt([user(f"Rain in {it}?")], TOOLS), Answer("", weather(it))) for it in ("Rome", "Bern")),
    *(Example(Prompt([SYSTEM, user(f"I lost my {it}")]), Answer(f"desk: {it}")) for it in ("card", "key")),
]
PROMPTS = [
    {"messages": [SYSTEM, user("I lost my wallet")]},
    {"messages": [user("Rain in Paris?")], "tools": TOOLS},
    {"messages": [user("Café 東京 costs  12345.6!\n\n7 too?")]},
    {
        "messages": [
            user("Rain in Oslo?"),
            {"role": "assistant", "content": "", "tool_calls": weather("Oslo")},
            {"role": "tool", "tool_call_id": "call_1", "content": "no"},
        ],
        "tools": TOOLS,
    },
]


class RealButUntested(ScriptedEngine):
    """Trains on EXAMPLES, the same way every time, and serves. The training's test, which is slow, is scripted."""

    def __init__(self):
        super().__init__()
        self.real = LocalEngine(EngineSettings(device="cpu", precision="fp32", threads=1))
        self.stream, self.close = self.real.stream, self.real.close
        self.script = lambda weights, prompt: Answer("yes")

    def train(self, job, on_step, keep_going):
        return self.real.train(replace(job, rows=EXAMPLES, validation=[]), on_step, keep_going)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("home"), RealButUntested(), floors=FLOORS) as server:
        put_live(server, new_pipeline(server, DEFAULT_MODEL, training={"epochs": 8, "learning_rate": 2e-3, "seed": 1}))
        yield server


@pytest.fixture(scope="module")
def served(trained):
    return [of_reply(ask(trained, "loop-support", prompt)) for prompt in PROMPTS]


@pytest.fixture
def out(tmp_path):
    yield tmp_path / "out"
    shutil.rmtree(tmp_path / "out", ignore_errors=True)  # Half a gigabyte, which pytest would keep.


def ask(server, model, prompt):
    return server.call("POST", "/v1/chat/completions", {"model": model, "max_tokens": MOST_TOKENS, **prompt})


def outcome(text, calls, prompt_tokens, answer_tokens):
    """transformers leaves a compact call in the text, so it is read out here."""
    answer = COMPACT.split(text or "")
    made = [(call["function"]["name"], arguments_of(call)) for call in calls or answer.tool_calls]
    return answer.text, made, prompt_tokens, answer_tokens


def of_reply(reply):
    message, usage = reply["choices"][0]["message"], reply["usage"]
    return outcome(message["content"], message.get("tool_calls"), usage["prompt_tokens"], usage["completion_tokens"])


def generated(model, folder, prompt):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    messages = copy.deepcopy(prompt["messages"])
    for call in (call for message in messages for call in message.get("tool_calls", [])):
        call["function"]["arguments"] = arguments_of(call)  # transformers takes an object.
    inputs = tokenizer.apply_chat_template(messages, tools=prompt.get("tools"), add_generation_prompt=True)
    tokens = inputs["input_ids"]
    answer = model.generate(torch.tensor([tokens]), max_new_tokens=MOST_TOKENS)[0, len(tokens) :]
    return outcome(tokenizer.decode(answer, skip_special_tokens=True), None, len(tokens), len(answer))


@pytest.fixture(autouse=True)
def one_thread():
    """Several threads crawl on a machine that is busy."""
    with torch_threads(1):
        yield


def test_the_version_has_learned_what_the_base_does_not_do(trained, served):
    assert served[0][0].startswith("desk")
    assert served[0][-1] < MOST_TOKENS
    assert served[1][1] == [("weather", {"city": "Paris"})]
    assert not of_reply(ask(trained, DEFAULT_MODEL, PROMPTS[0]))[0].startswith("desk")


def test_peft_answers_as_the_server(trained, served, out):
    export(trained, "adapter", out)
    model = AutoPeftModelForCausalLM.from_pretrained(out, dtype="float32")
    assert model.peft_config["default"].revision == trained.installation.catalogue.pin(DEFAULT_MODEL).revision
    model.generation_config = GenerationConfig.from_pretrained(out)
    assert [generated(model, out, prompt) for prompt in PROMPTS] == served


def test_transformers_answers_as_the_server(trained, served, out):
    model = AutoModelForCausalLM.from_pretrained(export(trained, "merged", out))
    assert [generated(model, out, prompt) for prompt in PROMPTS] == served


@needs_llama_cpp
def test_llama_cpp_answers_as_the_server(trained, served, out):
    with llama_server(export(trained, "gguf", out)) as post:
        replies = [post("/v1/chat/completions", max_tokens=MOST_TOKENS, **prompt) for prompt in PROMPTS]
    assert list(map(of_reply, replies)) == served
