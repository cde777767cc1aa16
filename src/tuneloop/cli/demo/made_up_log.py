"""A day in the log of a made-up shop: three jobs and some chat, as requests beside their replies."""

import csv
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from tuneloop.cli.demo import texts

PAID_MODEL = "gpt-4o"
_DATED = {PAID_MODEL: "gpt-4o-2024-08-06", "gpt-4o-mini": "gpt-4o-mini-2024-07-18"}
_LATER_CALLS, _DRAFTS, _SPAM_CHECKS = 140, 280, 140
_CHARS_A_TOKEN = 4
# Of the day's calls, by the hour.
_TRAFFIC = [1] * 7 + [3, 6, 8, 8, 7, 6, 7, 8, 7, 6, 5, 4, 4, 3, 3, 2, 1]


@dataclass(frozen=True)
class MadeUpCall:
    """A Chat Completions request, and what the paid model is made out to have answered."""

    request: dict[str, Any]
    answer: str

    def reply(self, reply_id: str, at: datetime) -> dict[str, Any]:
        asked = sum(len(message["content"]) for message in self.request["messages"]) // _CHARS_A_TOKEN
        said = 1 + len(self.answer) // _CHARS_A_TOKEN
        return {
            "id": reply_id,
            "object": "chat.completion",
            "created": int(at.timestamp()),
            "model": _DATED[self.request["model"]],
            "choices": [
                {"index": 0, "message": {"role": "assistant", "content": self.answer}, "finish_reason": "stop"}
            ],
            "usage": {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said},
        }


def write(path: Path, end: datetime) -> list[MadeUpCall]:
    """Writes the 24 hours before `end`. Returns the ticket calls that come afterwards, which the log does not have."""
    draw = random.Random(0)
    with Path(__file__).with_name("tickets.csv").open(encoding="utf-8", newline="") as file:
        tickets = [(row["question"], row["answer"]) for row in csv.DictReader(file)]
    draw.shuffle(tickets)
    later, logged = tickets[:_LATER_CALLS], tickets[_LATER_CALLS:]
    calls = [*(_routing(*ticket) for ticket in logged), *_other_calls(logged, draw)]
    draw.shuffle(calls)
    hours = sorted(hour + draw.random() for hour in draw.choices(range(24), _TRAFFIC, k=len(calls)))
    with path.open("w", encoding="utf-8") as file:
        for number, (call, hour) in enumerate(zip(calls, hours, strict=True)):
            at = end - timedelta(hours=24 - hour)
            latency = round(draw.lognormvariate(6, 0.3) + 3 * len(call.answer))
            row = {"timestamp": at.isoformat(timespec="seconds"), "latency_ms": latency, "request": call.request}
            file.write(json.dumps(row | {"response": call.reply(f"chatcmpl-made-up-{number}", at)}) + "\n")
    return [_routing(*ticket) for ticket in later]


def _routing(ticket: str, queue: str) -> MadeUpCall:
    return _call(PAID_MODEL, texts.ROUTING, ticket, queue)


def _other_calls(tickets: list[tuple[str, str]], draw: random.Random) -> Iterator[MadeUpCall]:
    for ticket, queue in draw.sample(tickets, _DRAFTS):
        said = [draw.choice(texts.OPENINGS), f'You wrote: "{ticket}"', texts.NEXT_STEPS[queue]]
        yield _call(PAID_MODEL, texts.DRAFTING, ticket, " ".join([*said, *draw.sample(texts.CLOSINGS, 3)]))
    for ticket, _ in draw.sample(tickets, _SPAM_CHECKS):
        yield _call("gpt-4o-mini", texts.SPAM_CHECK, ticket, "ok")
    yield from (_call("gpt-4o-mini", texts.SPAM_CHECK, message, "spam") for message in texts.SPAM)
    yield from (_call(PAID_MODEL, None, question, answer) for question, answer in texts.CHAT.items())


def _call(model: str, system: str | None, question: str, answer: str) -> MadeUpCall:
    messages = [{"role": "system", "content": system}] if system else []
    return MadeUpCall({"model": model, "messages": [*messages, {"role": "user", "content": question}]}, answer)
