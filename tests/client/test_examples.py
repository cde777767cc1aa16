"""Runs each example as a user does, against a server with its own background work and the default floors."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tuneloop.prompts.conversation import Answer, tool_call

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def right_answers(name):
    """With the last of the unseen questions answered wrongly."""
    example = runpy.run_path(str(EXAMPLES / name))
    if name == "classifier.py":
        answers = {text: Answer(team) for text, team in [*example["tickets"](), *example["UNSEEN"].items()]}
    else:
        asked = [*example["requests"](300), *example["UNSEEN"]]
        answers = {text: Answer(tool_calls=[tool_call(tool, {"order": order}, "c")]) for text, tool, order in asked}
    *_, (_, other), (last, _) = answers.items()
    return answers | {last: other}


def run(server, name, **env):
    command = [sys.executable, EXAMPLES / name]
    return subprocess.run(command, env=server.env | env, capture_output=True, encoding="utf-8", timeout=300)


@pytest.mark.parametrize(
    "name, shown", [("classifier.py", "-> billing (v1)"), ("tool_calling.py", "-> Order 9120 arrives on Monday.")]
)
def test_an_example_ends_with_a_live_version_and_can_be_run_again(serve, name, shown):
    server, answers = serve(floors={}, background=True), right_answers(name)
    server.engine.script = lambda weights, prompt: answers[prompt.question] if weights.adapter else None
    for imported in ("300", "0"):
        done = run(server, name)
        assert (done.returncode, done.stderr) == (0, "")
        assert all(words in done.stdout for words in (f"Imported {imported} ", "Went live as v1", shown)), done.stdout
    assert server.loop.stats()["feedback"] == {"good": 302, "corrected": 2, "bad": 0, "unreviewed": 0}

    refused = run(server, name, TUNELOOP_API_KEY="wrong")
    sentence = server.request("GET", "/api/loop/stats", key="wrong").json()["error"]["message"]
    assert (refused.returncode, refused.stderr) == (1, sentence + "\n")
