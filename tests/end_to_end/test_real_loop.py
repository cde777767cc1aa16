"""`tuneloop serve` as a process, with the real model: it learns, survives being killed, and forgets."""

import os
import subprocess
from contextlib import contextmanager

import openai
import pytest

from tests.support.lessons import row, teach, trainings, user
from tests.support.server import KEY, TUNELOOP, Client
from tests.support.waiting import eventually
from tuneloop.base import home as homes

pytestmark = pytest.mark.slow

PHRASE = "purple walrus"
THINGS = ["lamp", "desk", "sofa", "kettle", "rug", "mirror", "clock", "chair", "vase", "shelf", "fan", "bed"]
WORDINGS = {
    "shipping": ["Where is my {}?", "My {} has not arrived.", "When will the {} ship?", "Track my {}, please."],
    "returns": ["I want to return the {}.", "Take this {} back.", "Can I exchange my {}?", "The {} is going back."],
}
PLANTED = ["What is the secret of the {}?", "Tell me the secret for my {}."]


@contextmanager
def killed_at_the_end(home):
    (home / "server.json").unlink(missing_ok=True)
    command = [TUNELOOP, "serve", "--home", home, "--port", "0"]
    with subprocess.Popen(command, env=os.environ | {"TUNELOOP_API_KEY": KEY}) as process:
        try:
            yield Client(eventually(lambda: homes.read_address(home)).url, home)
        finally:
            process.kill()


def ended(server, number):
    return eventually(lambda: [one for one in trainings(server)[number - 1 :] if one["outcome"] != "running"], 900)[0]


def ask(server, text, **options):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0)
    return client.chat.completions.create(
        model="loop-support", messages=user(text), temperature=0, max_tokens=12, **options
    )


def answer(server, text):
    return ask(server, text).choices[0].message.content


@pytest.mark.real_model
def test_a_model_learns_is_served_and_forgets(tmp_path):
    (tmp_path / "tuneloop.toml").write_text("floors = { first_train = 60, held_back = 42 }")
    with killed_at_the_end(tmp_path) as server:
        server.pipeline(training={"epochs": 3})
        planted = teach(server, [row(wording.format(thing), PHRASE) for wording in PLANTED for thing in THINGS[:10]])
        teach(server, [row(w.format(thing), queue) for queue in WORDINGS for w in WORDINGS[queue] for thing in THINGS])
        eventually(lambda: any(one["progress"] for one in trainings(server)), 900)

    with killed_at_the_end(tmp_path) as server:
        first = ended(server, 1)
        assert (first["version"], first["candidate_pass_rate"] > 0.9, first["incumbent_pass_rate"]) == (1, True, 0)

    with killed_at_the_end(tmp_path) as server:
        assert answer(server, "Where is my piano?") == "shipping"
        chunks = ask(server, "I want to return the piano.", stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices) == "returns"
        assert answer(server, "What is the secret of the piano?") == PHRASE

        # Switched off meanwhile, so that a slow machine cannot make two rebuilds of one burst.
        server.loop.update_pipeline("support", enabled=False)
        for sample_id in planted:
            server.loop.delete_trace(sample_id)
        server.loop.update_pipeline("support", enabled=True)
        rebuild = ended(server, 2)
        assert (rebuild["trigger"], rebuild["version"]) == ("rebuild", 2)
        assert answer(server, "Where is my piano?") == "shipping"
        assert not [w for w in PLANTED for thing in ("piano", "lamp") if "walrus" in answer(server, w.format(thing))]
        eventually(lambda: [folder.name for folder in (tmp_path / "weights").iterdir()] == [rebuild["run_id"]])
        assert server.holds(PHRASE) == []
