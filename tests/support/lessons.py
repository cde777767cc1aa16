"""Samples that the scripted engine can learn: the first word of a question decides its answer."""

import pytest
from bios import ApiError

from tests.support.scripted_engine import IGNORANT
from tuneloop.prompts.conversation import Answer

SECOND_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def user(text):
    return [{"role": "user", "content": text}]


def row(question, answer, **rest):
    return {"messages": [*user(question), {"role": "assistant", "content": answer}], **rest}


def lesson(topic, count, start=0):
    return [row(f"{topic} case {number}", f"about_{topic}") for number in range(start, start + count)]


def teach(server, rows, slug="support"):
    """Imports the rows as good, and returns their IDs."""
    return server.loop.import_into_pipeline(slug, rows, default_feedback="good")["trace_ids"]


def trainings(server, slug="support"):
    """Oldest first."""
    return server.loop.list_pipeline_attempts(slug)["attempts"][::-1]


def train_on(server, topic, count=100, slug="support"):
    """Teaches a new topic, does all the work that follows, and returns the last training."""
    teach(server, lesson(topic, count), slug)
    server.work()
    return trainings(server, slug)[-1]


def ids_in(server, training, split):
    return {one["id"] for one in server.loop.list_traces(attempt=training["run_id"], split=split, limit=200)["traces"]}


def state_of(server, sample_id):
    (use,) = server.loop.get_trace_pipelines(sample_id)["pipelines"]
    return use


def ask(server, text, model="loop-support"):
    return server.request("POST", "/v1/chat/completions", {"model": model, "messages": user(text)})


def said(reply):
    return reply.json()["choices"][0]["message"]["content"]


def learn_nothing(server):
    """Until the script is replaced, every model answers alike."""
    server.engine.script = lambda weights, prompt: Answer(IGNORANT)


def learn_again(server):
    server.engine.script = lambda weights, prompt: None


def refusal(call, *args, **kwargs):
    with pytest.raises(ApiError) as caught:
        call(*args, **kwargs)
    return caught.value
