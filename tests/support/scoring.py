"""Short ways to make graders, rubrics and alternatives, and a judge that likes one word."""

import json

from tests.support.samples import capture

LOOP = "/api/loop"
DIMENSIONS = [{"key": "tone", "description": "It is kind."}, {"key": "clarity", "description": "It is plain."}]


def grader(client, name="polite", rule=None, **fields):
    rule = rule or {"kind": "phrases", "required": ["gladly"]}
    return client.call("POST", f"{LOOP}/graders", {"name": name, "rule": rule, **fields})["grader"]


def rubric(client, name="manners", **fields):
    body = {"name": name, "instructions": "Our customers like warmth.", "dimensions": DIMENSIONS} | fields
    return client.call("POST", f"{LOOP}/judges", body)["judge"]


def alternative(client, sample_id, completion, **fields):
    return client.call("POST", f"{LOOP}/traces/{sample_id}/candidates", {"completion": completion, **fields})[
        "candidate"
    ]


def answered(client, question, completion, verdict=None, correction=None, **fields):
    client.loop.set_config(fields.get("source", "support"), enabled=True)
    if verdict:
        fields["feedback"] = {"verdict": verdict} | ({"correction": correction} if correction else {})
    return capture(client, question, completion=completion, **fields)


def likes_gladly(body):
    """For a scripted upstream. It marks the dimensions of the stock rubric and of `DIMENSIONS`."""
    material = json.loads(body["messages"][-1]["content"])
    if "answer_a" in material:
        return json.dumps({"reason": "Kinder.", "winner": "a" if "gladly" in material["answer_a"] else "b"})
    if "garbled" in material["answer"]:
        return "I would rather not say."
    marks = dict.fromkeys(("correctness", "completeness", "style", "tone", "clarity"), 3)
    return json.dumps(
        {"reason": "As it reads."} | (dict.fromkeys(marks, 9) if "gladly" in material["answer"] else marks)
    )
