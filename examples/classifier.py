"""Teaches a small model to route support tickets, puts it live, and gives feedback on its answers.

    tuneloop serve                                  # in another terminal; its first start shows a key
    pip install ./client
    TUNELOOP_API_KEY=... python examples/classifier.py

The pipeline names no model, and chooses an encoder because the answers are labels.
It makes up as many tickets as an encoder's first training needs: 300 by default.
"""

import random
import sys
from contextlib import suppress
from itertools import product

from tuneloop_client import Conflict, Tuneloop, TuneloopError

PIPELINE = "ticket-router"
SYSTEM = {"role": "system", "content": "Route the ticket. Reply with one word: billing, shipping, returns or repairs."}
COMPLAINTS = {
    "billing": ["I was charged twice for the {}", "The invoice for my {} is wrong", "My card was declined for the {}"],
    "shipping": ["My {} has not arrived", "Where is the parcel with my {}", "The courier lost my {}"],
    "returns": ["I want to send the {} back", "Can I exchange the {}", "I need a return label for the {}"],
    "repairs": ["My {} has stopped working", "Can you fix my {}", "The {} makes a strange noise"],
}
THINGS = ["kettle", "lamp", "printer", "blender", "radio", "toaster", "camera", "drill", "fan", "heater"]
OPENINGS, ENDINGS = ["", "Hello. ", "Good morning. ", "Hi team. "], ["", " Thanks.", " Please help.", " It is urgent."]
UNSEEN = {"I was charged too much for a sofa.": "billing", "My bicycle has still not arrived.": "shipping"}


def tickets() -> list[tuple[str, str]]:
    made = [
        (f"{opening}{complaint.format(thing)}.{ending}", team)
        for team, complaints in COMPLAINTS.items()
        for opening, complaint, thing, ending in product(OPENINGS, complaints, THINGS, ENDINGS)
    ]
    return random.Random(0).sample(made, len(made))


def main(client: Tuneloop) -> None:
    with suppress(Conflict):  # It is there from an earlier run.
        client.pipelines.create(PIPELINE)

    needed = client.catalogue()["floors_by_kind"]["encoder"]["first_version_samples"]
    rows = (
        {"messages": [SYSTEM, {"role": "user", "content": text}, {"role": "assistant", "content": team}]}
        for text, team in tickets()[:needed]
    )
    sent = client.import_rows(rows, pipeline=PIPELINE, good=True, import_id="made-up-tickets")
    print(f"Imported {sent.imported:,} tickets; {sent.already_present:,} were there already.")

    # With enough samples a training starts by itself. It goes live only if it beats giving the commonest answer.
    training = client.pipelines.wait(PIPELINE, on_progress=print)
    print(training["explanation"]["detail"])
    if training["run"]["version_no"] is None:
        sys.exit(training["explanation"]["next"])

    for text, team in UNSEEN.items():
        reply = client.chat([SYSTEM, {"role": "user", "content": text}], pipeline=PIPELINE, temperature=0)
        print(f"{text} -> {reply.text} ({reply.answered_by})")
        if reply.text == team:
            client.feedback.good(reply.sample_id)
        else:
            client.feedback.correct(reply.sample_id, team)
    print(client.pipelines.get(PIPELINE)["next_reason"])


if __name__ == "__main__":
    try:
        main(Tuneloop())
    except TuneloopError as error:
        sys.exit(error.message)
