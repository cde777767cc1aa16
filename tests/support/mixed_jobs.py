"""An app whose calls are three jobs, and whose log imports as samples."""

import random

from tests.support.templated import prompted
from tuneloop.operations import background_tasks

ROUTING = "Route the ticket to the right team of our bank. Choose among cards, loans and accounts."
MOOD = "Judge how the reviewer feels about the product they bought. Say happy, angry or neutral."
SUMMARY = "Condense this meeting transcript into a single sentence that an executive could skim."
ANSWERS = {ROUTING: ["cards", "loans", "accounts"], MOOD: ["happy", "angry", "neutral"], SUMMARY: None}
WORDS = """apple bridge candle desert engine forest garden harbour island jungle kettle ladder meadow needle ocean
quarry river saddle tunnel valley window yarn zebra anchor basket copper dragon ember falcon""".split()  # noqa: SIM905


def calls(count, systems=tuple(ANSWERS), seed=0):
    """The jobs take turns. A question's first word decides its label, so that the scripted engine can learn it."""
    draw = random.Random(seed)
    for number in range(count):
        system = systems[number % len(systems)]
        words = draw.sample(WORDS, 6)
        question = " ".join([label := draw.choice(ANSWERS.get(system) or WORDS), *words])
        yield system, question, label if ANSWERS.get(system) else f"They spoke of {' and '.join(words)}."


def store(server, source, some, model="paid", **more):
    """Captures the calls, and returns their IDs."""
    usage = {"model": model, "prompt_tokens": 1000, "completion_tokens": 10}
    bodies = ({"messages": prompted(question, system), "completion": answer} for system, question, answer in some)
    sent = ({"deployment_id": source, **usage, **body, **more} for body in bodies)
    return [server.call("POST", "/api/loop/traces", body)["trace_id"] for body in sent]


def rows(some):
    return [{"messages": [*prompted(q, system), {"role": "assistant", "content": a}]} for system, q, a in some]


def scanned(server, **scope):
    server.call("POST", "/api/loop/jobs/scan", scope)
    background_tasks.work_on_scans(server.installation)
    return server.call("GET", "/api/loop/jobs")


def job_with(found, system):
    (job,) = [job for job in found["jobs"] if job["template"]["system"] == system]
    return job
