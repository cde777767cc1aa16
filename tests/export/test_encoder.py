"""Really trained encoders answer in their exports, without tuneloop or torch, as they do on the server."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.export.versions import FLOORS, export, new_pipeline, put_live, user
from tests.support.scripted_engine import ScriptedEngine
from tests.support.server import serving
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import EngineSettings
from tuneloop.cli.connection import ServerConnection
from tuneloop.models.encoder import bases
from tuneloop.models.encoder.runtime import model, scope
from tuneloop.models.interface import Example, Reply, Sampling
from tuneloop.prompts.conversation import Answer, Prompt, read_prompt, tool_call
from tuneloop.prompts.inference import infer
from tuneloop.trainings import records, weights

pytestmark = [pytest.mark.slow, pytest.mark.real_model]

# Runs a script in an interpreter that can import only the standard library, requirements.txt and what is beside it.
CLEAN = """
import os, runpy, sys

sys.argv.pop(0)
folder = os.path.dirname(sys.argv[0])
sys.path.insert(0, folder)
allowed = {*sys.stdlib_module_names, "numpy", "onnxruntime", "tokenizers", "predict", "tuneloop_encoder"}

class Blocker:
    def find_spec(name, *_):
        if name.partition(".")[0] not in allowed:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Blocker)
runpy.run_path(sys.argv[0], run_name="__main__")
"""

PLACE = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": PLACE}} for name in ("weather", "hotel")]
CITIES = ["Rome", "Bern", "Oslo", "Lima", "Cairo", "Quito", "Seoul", "Delhi", "Paris", "Kyoto", "Accra", "Hanoi"]
ASKED = [
    (name, city, text.format(city))
    for name, text in [("weather", "Rain in {}?"), ("hotel", "Book a {} room")]
    for city in CITIES
]
EXAMPLES = {
    "label": [Example(Prompt([user(text)]), Answer(name)) for name, _, text in ASKED],
    "tool": [
        Example(Prompt([user(text)], TOOLS), Answer("", [tool_call(name, {"city": city}, "a")]))
        for name, city, text in ASKED
    ],
}
EARLIER = [
    {"role": "developer", "content": "Be brief."},
    user("Rain in Oslo?"),
    {"role": "assistant", "content": None, "tool_calls": [tool_call("weather", {"city": "Oslo"}, "a")]},
    {"role": "tool", "tool_call_id": "a", "content": "no"},
]
CALLS = [
    {"messages": [user("Rain in Zürich?")]},
    {"messages": [user("")]},
    {"messages": [*EARLIER, user([{"type": "text", "text": "Then"}, {"type": "text", "text": "book a 東京 room"}])]},
    {"messages": [user("It is a long story. " * 60 + "Book a Riga room")]},
    {"messages": [user("Rain in Riga?")], "tools": TOOLS[1:]},
    {"messages": [user("Rain in Riga?")], "tools": TOOLS, "tool_choice": "none"},
    {"messages": [user([{"type": "image_url", "image_url": {"url": "data:,"}}])]},
    {"messages": [user("a" * (scope.MAX_CHARACTERS + 1))]},
]


class RealEncoders(ScriptedEngine):
    """Each training learns the next of EXAMPLES. The training's test is scripted."""

    def __init__(self):
        super().__init__()
        self.real = LocalEngine(EngineSettings(device="cpu", threads=1))
        self.script = lambda weights, prompt: Answer("yes")

    def train(self, job, on_step, keep_going):
        rows = list(EXAMPLES.values())[len(self.jobs)]
        self.jobs.append(job)
        task = infer([(row.prompt, row.answer) for row in rows])
        recipe = replace(job.recipe, epochs=2 if task.kind == "fields" else None)
        return self.real.train(replace(job, rows=rows, validation=[], task=task, recipe=recipe), on_step, keep_going)

    def close(self):
        self.real.close()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("home"), engine=RealEncoders(), floors=FLOORS) as server:
        server.trained = {slug: put_live(server, new_pipeline(server, bases.AUTOMATIC.id, slug)) for slug in EXAMPLES}
        yield server


def run_clean(script, *words, lines=()):
    command = [sys.executable, "-I", "-B", "-c", CLEAN, script, *words]
    return subprocess.run(command, input="\n".join(lines), capture_output=True, encoding="utf-8", cwd="/")


def served(server, slug, calls):
    with server.installation.db.reading() as conn:
        version = weights.of(server.installation, records.by_id(conn, server.trained[slug]))
    prompts = [read_prompt({"tools": TOOLS if slug == "tool" else None} | call) for call in calls]
    for reply in server.engine.real.answer_all(version, prompts, Sampling(), lambda: True):
        if not isinstance(reply, Reply):
            yield {"error": reply.message}
        elif reply.answer.tool_calls:
            function = reply.answer.tool_calls[0]["function"]
            yield {"tool": function["name"], "arguments": json.loads(function["arguments"]), "logprob": reply.logprob}
        else:
            yield {"label": reply.answer.text, "logprob": reply.logprob}


@pytest.mark.parametrize("slug", EXAMPLES)
def test_it_answers_and_refuses_as_the_server_does(server, slug, tmp_path):
    folder = export(server, None, tmp_path / "out", slug)
    done = run_clean(folder / "predict.py", lines=[*map(json.dumps, CALLS), "", "not JSON", '"Rain in Zürich?"'])
    *answers, unreadable, asked_again = map(json.loads, done.stdout.splitlines())
    assert answers == list(served(server, slug, CALLS))
    assert (answers[0][slug], asked_again) == ("weather", answers[0])
    assert (done.returncode, done.stderr, "not valid JSON" in unreadable["error"]) == (1, "", True)
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        assert str(server.home).encode() not in file.read_bytes(), file.name


def test_the_command_writes_a_folder_that_takes_a_question(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = server.cli("export", "label", PYTHONPROFILEIMPORTTIME="1")
    assert (done.stdout, " torch\n" in done.stderr) == ("Wrote label-v1-onnx.\n", False)
    folder = tmp_path / "label-v1-onnx"
    one = run_clean(folder / "predict.py", "Book a Riga room")
    assert (one.returncode, json.loads(one.stdout)["label"]) == (0, "hotel")

    (folder / "app.py").write_text("from predict import predict\nprint(predict('Book a Riga room'))\nimport torch")
    used = run_clean(folder / "app.py")
    assert used.stdout == f"{json.loads(one.stdout)}\n"
    assert used.stderr.endswith("ModuleNotFoundError: torch\n")


def test_a_decoders_format_is_refused_by_name(server, tmp_path):
    with pytest.raises(RequestError, match="label-v1 cannot be written as gguf; use --format onnx") as refused:
        export(server, "gguf", tmp_path / "out", "label")
    assert (refused.value.code, list(tmp_path.iterdir())) == ("FORMAT_UNSUPPORTED", [])


def test_an_encoder_that_this_release_cannot_run_leaves_nothing(server, tmp_path, monkeypatch):
    listed = server.call("GET", "/api/loop/pipelines/label/export")["export"]
    del listed["files"][model.HEAD]
    monkeypatch.setattr(ServerConnection, "call", lambda *_: {"export": listed})
    with pytest.raises(RequestError, match="cannot be loaded"):
        export(server, "onnx", tmp_path / "out", "label")
    monkeypatch.setattr(model, "FORMAT", model.FORMAT + 1)
    with pytest.raises(RequestError, match="same release"):
        export(server, "onnx", tmp_path / "out", "label")
    assert not list(tmp_path.iterdir())
