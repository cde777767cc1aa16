"""A made-up app's log: twelve jobs and one-off chat. The questions are public data, and the prompts are made up.

The data has fewer questions than the log has calls, so a job meets the same question several times.
"""

import csv
import json
import random
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks import public_data
from benchmarks.public_data import Row

CHAT = "chat"
_START, _SPAN = datetime(2026, 11, 1, tzinfo=UTC), timedelta(days=30)
_CHARS_PER_TOKEN = 4
_CUSTOMERS = ("Aldrin Bank", "Borealis Pay", "Cinder Credit", "Dunmore Savings", "Elm Street", "Fjord", "Gable & Co")
_OPENINGS = ("How do I", "Write a", "What is the", "Can you help me with", "Explain why", "I would like to", "Tell me")
_STOCK_PROMPT = "You are a helpful assistant."


def calls(data: Path, count: int, seed: int = 0) -> Iterator[tuple[str, Row]]:
    """Each call's true job, or `CHAT`, and the call as a request with its response. They are in the order of time."""
    draw = random.Random(seed)
    jobs = _App(data, draw).jobs()
    names, shares = list(jobs), [share for share, _ in jobs.values()]
    for number in range(count):
        (name,) = draw.choices(names, shares)
        at = _START + _SPAN * number / count
        yield name, _logged(f"chatcmpl-{number}", at, jobs[name][1](at))


class _App:
    """Makes each job's calls. A call is a request whose last message is the answer."""

    def __init__(self, data: Path, draw: random.Random) -> None:
        self._draw = draw
        self._banking, self._restaurants = public_data.banking77_llm(data), public_data.e2e(data)
        self._requests, self._banking_prompt = public_data.snips(data, "train"), public_data.long_banking_prompt(data)
        with (data / "smsa" / "train.csv").open(encoding="utf-8", newline="") as file:
            self._reviews = list(csv.DictReader(file))
        self._trivia, self._sentences = _lines(data / "nq301" / "verdicts.jsonl"), _lines(data / "pii" / "spans.jsonl")

    def jobs(self) -> dict[str, tuple[float, Callable[[datetime], Row]]]:
        """Each with its percentage of the calls."""
        return {
            "intent": (25, self._intent),
            "about_card": (8, lambda _: self._topic("card")),
            "about_transfer": (6, lambda _: self._topic("transfer")),
            "fee_check": (5, lambda _: self._check("a fee", ("fee", "charge"))),
            "top_up_check": (4, lambda _: self._check("a top-up", ("top",))),
            "route": (8, self._route),
            "sentiment": (8, self._sentiment),
            "assistant": (10, lambda _: self._draw.choice(self._requests)),
            "describe": (6, self._describe),
            "grade": (4.9, self._grade),
            "retrieve": (3, self._retrieve),
            "find_details": (0.1, self._find_details),
            CHAT: (12, self._chat),
        }

    def _message(self) -> tuple[str, str]:
        row = self._draw.choice(self._banking)
        return public_data.question_of(row), public_data.intent_of(row)

    def _intent(self, at: datetime) -> Row:
        return _call(f"Today is {at:%A, %d %B %Y}. {self._banking_prompt}", *self._message())

    def _topic(self, topic: str) -> Row:
        text, intent = self._message()
        return _call("", f"Is this about a {topic}? Say yes or no.\n<message>{text}</message>", _yes(topic in intent))

    def _check(self, subject: str, words: tuple[str, ...]) -> Row:
        text, intent = self._message()
        system = f"You check a bank's inbox. Reply yes if the message is about {subject}, and otherwise no."
        return _call(system, text, _yes(any(word in intent for word in words)))

    def _route(self, at: datetime) -> Row:
        """Its customers come in runs."""
        text, intent = self._message()
        system = f"You route tickets for {_CUSTOMERS[at.day % len(_CUSTOMERS)]}. Give the team, in JSON."
        team = next((team for team in ("card", "transfer", "top", "cash") if team in intent), "other")
        call = _call(system, f"Ticket {self._draw.getrandbits(32):08x}\n{text}", json.dumps({"team": team}))
        schema = {"type": "object", "properties": {"team": {"type": "string"}}, "required": ["team"]}
        return call | {"response_format": {"type": "json_schema", "json_schema": {"name": "route", "schema": schema}}}

    def _sentiment(self, _: datetime) -> Row:
        review = self._draw.choice(self._reviews)
        return _call("", f"{review['text']}\n\nApa sentimen ulasan di atas? Jawab satu kata.", review["category"])

    def _describe(self, _: datetime) -> Row:
        row = self._draw.choice(self._restaurants)
        question = f"Describe this place for a guidebook: {public_data.question_of(row)}"
        return _call(_STOCK_PROMPT, question, public_data.answer_of(row)["content"])

    def _grade(self, _: datetime) -> Row:
        row = self._draw.choice(self._trivia)
        shown = f"Question: {row['question']}\nReference: {'; '.join(row['reference'])}\nAnswer: {row['answer']}"
        return _call(_STOCK_PROMPT, f"{shown}\nIs the answer right?", _yes(row["correct"]))

    def _retrieve(self, _: datetime) -> Row:
        passages = [public_data.answer_of(row)["content"] for row in self._draw.sample(self._restaurants[:300], 3)]
        system = "Recommend one restaurant, using only these notes.\n\nNotes:\n" + "\n".join(passages)
        return _call(system, public_data.question_of(self._draw.choice(self._requests)), passages[0])

    def _find_details(self, _: datetime) -> Row:
        row = self._draw.choice(self._sentences)
        question = f"Does this hold personal details?\n{row['text']}"
        return _call("", question, _yes(bool(row["spans"])))

    def _chat(self, _: datetime) -> Row:
        """Half of it opens as chat often does, and goes on with words drawn at random."""
        trivia = self._draw.choice(self._trivia)
        words = [word for row in self._draw.sample(self._trivia, 3) for word in row["question"].split()]
        made_up = " ".join([self._draw.choice(_OPENINGS), *self._draw.sample(words, self._draw.randint(3, 12))])
        question = self._draw.choice([made_up + self._draw.choice("?."), trivia["question"]])
        answer = " ".join(row["text"] for row in self._draw.sample(self._sentences, 2))
        return _call(self._draw.choice(["", _STOCK_PROMPT]), question, answer)


def _lines(path: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, path.read_bytes().splitlines()))


def _yes(is_so: bool) -> str:
    return "yes" if is_so else "no"


def _call(system: str, question: str, answer: str) -> Row:
    said = {"system": system, "user": question, "assistant": answer}
    return {"messages": [{"role": role, "content": text} for role, text in said.items() if text]}


def _logged(call_id: str, at: datetime, call: Row) -> Row:
    *messages, answer = call["messages"]
    request = call | {"model": "gpt-4o", "messages": messages}
    tokens = [len(json.dumps(part)) // _CHARS_PER_TOKEN for part in (request, answer)]
    response = {
        "id": call_id,
        "object": "chat.completion",
        "created": int(at.timestamp()),
        "model": "gpt-4o-2024-08-06",
        "choices": [{"index": 0, "finish_reason": "tool_calls" if "tools" in call else "stop", "message": answer}],
        "usage": {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]},
    }
    return {"request": request, "response": response}
