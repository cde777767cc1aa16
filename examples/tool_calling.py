"""Teaches a small model to call a shop's tools, puts it live, and runs the calls that it makes.

    tuneloop serve                                  # in another terminal; its first start shows a key
    pip install ./client
    TUNELOOP_API_KEY=... python examples/tool_calling.py

The pipeline names no model, and chooses an encoder because the answers only pick a tool and copy a number.
It makes up as many requests as an encoder's first training needs: 300 by default.
"""

import json
import random
import sys
from contextlib import suppress
from typing import Any

from tuneloop_client import Conflict, Tuneloop, TuneloopError

PIPELINE = "shop-assistant"
# Each tool takes an order's number. Here is how customers ask for it, and what it then does.
ASKED_AS = {
    "track_order": ["Where is order {}?", "Has order {} shipped yet?", "When will order {} arrive?"],
    "cancel_order": ["Please cancel order {}.", "I no longer want order {}.", "Stop order {}, it was a mistake."],
    "send_invoice": ["Send me the invoice for order {}.", "I need a receipt for {}.", "Can I get the bill for {}?"],
}
RESULTS = {"track_order": "arrives on Monday", "cancel_order": "is cancelled", "send_invoice": "has been invoiced"}
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in ASKED_AS]
UNSEEN = [("Where has my order 9120 got to?", "track_order", 9120), ("Cancel 9307, please.", "cancel_order", 9307)]


def requests(count: int) -> list[tuple[str, str, int]]:
    dice = random.Random(0)
    wordings = [(wording, tool) for tool, some in ASKED_AS.items() for wording in some]
    drawn = [(*dice.choice(wordings), order) for order in dice.sample(range(1000, 9000), 8000)[:count]]
    return [(wording.format(order), tool, order) for wording, tool, order in drawn]


def calling(tool: str, order: int) -> dict[str, Any]:
    call = {"id": "call_1", "type": "function", "function": {"name": tool, "arguments": json.dumps({"order": order})}}
    return {"role": "assistant", "tool_calls": [call]}


def main(client: Tuneloop) -> None:
    with suppress(Conflict):  # It is there from an earlier run.
        client.pipelines.create(PIPELINE)

    needed = client.catalogue()["floors_by_kind"]["encoder"]["first_version_samples"]
    rows = (
        {"messages": [{"role": "user", "content": text}, calling(tool, order)], "tools": TOOLS}
        for text, tool, order in requests(needed)
    )
    sent = client.import_rows(rows, pipeline=PIPELINE, good=True, import_id="made-up-requests")
    print(f"Imported {sent.imported:,} requests; {sent.already_present:,} were there already.")

    # With enough samples a training starts by itself. Its test compares each call's name and arguments.
    training = client.pipelines.wait(PIPELINE, on_progress=print)
    print(training["explanation"]["detail"])
    if training["run"]["version_no"] is None:
        sys.exit(training["explanation"]["next"])

    for text, tool, order in UNSEEN:
        # A required tool holds the model to a known name and to its schema.
        reply = client.chat(text, pipeline=PIPELINE, tools=TOOLS, tool_choice="required", temperature=0)
        made = [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in reply.tool_calls]
        for name, arguments in made:
            print(f"{text} -> {name}({arguments}) -> Order {arguments['order']} {RESULTS[name]}.")
        if made == [(tool, {"order": order})]:
            client.feedback.good(reply.sample_id)
        else:
            client.feedback.correct(reply.sample_id, calling(tool, order))
    print(client.pipelines.get(PIPELINE)["next_reason"])


if __name__ == "__main__":
    try:
        main(Tuneloop())
    except TuneloopError as error:
        sys.exit(error.message)
