"""The public data sets, as rows that tuneloop imports."""

import csv
import json
import random
from pathlib import Path
from typing import Any

from tuneloop.prompts.conversation import tool_call
from tuneloop.samples.hashes import fold

Row = dict[str, Any]

BANKING_SYSTEM = "Name the intent of the customer's message."
E2E_SYSTEM = "Describe the restaurant from these facts."


def banking77(data: Path, split: str, system: str = BANKING_SYSTEM) -> list[Row]:
    with (data / "banking77" / f"{split}.csv").open(encoding="utf-8", newline="") as file:
        return [_chat(system, row["text"], row["category"]) for row in csv.DictReader(file)]


def banking77_llm(data: Path) -> list[Row]:
    """Both splits, with a real LLM's answers in place of the people's labels."""
    with (data / "banking77-llm" / "answers.csv").open(encoding="utf-8", newline="") as file:
        return [_chat(BANKING_SYSTEM, row["text"], row["answer"]) for row in csv.DictReader(file)]


def long_banking_prompt(data: Path) -> str:
    """About 600 tokens."""
    intents = sorted({intent_of(row) for row in banking77(data, "train")})
    return f"{BANKING_SYSTEM} Reply with one of these and nothing else: {', '.join(intents)}."


def e2e(data: Path) -> list[Row]:
    with (data / "e2e" / "devset.csv").open(encoding="utf-8", newline="") as file:
        return [_chat(E2E_SYSTEM, row["mr"], row["ref"]) for row in csv.DictReader(file)]


def snips(data: Path, split: str) -> list[Row]:
    tools = json.loads((data / "snips" / "tools.json").read_bytes())
    requests = map(json.loads, (data / "snips" / f"{split}.jsonl").read_bytes().splitlines())
    return [
        {
            "messages": [
                {"role": "user", "content": request["text"]},
                {"role": "assistant", "tool_calls": [tool_call(request["tool"], request["arguments"], "call_0")]},
            ],
            "tools": tools,
        }
        for request in requests
    ]


def draw(rows: list[Row], count: int | None = None) -> list[Row]:
    """Distinct questions, in a random order that is the same every time."""
    shuffled = random.Random(0).sample(rows, len(rows))
    return list({_question_key(row): row for row in shuffled}.values())[:count]


def without(rows: list[Row], seen: list[Row]) -> list[Row]:
    """The rows whose question is not among those seen."""
    questions = set(map(_question_key, seen))
    return [row for row in rows if _question_key(row) not in questions]


def question_of(row: Row) -> str:
    return str(row["messages"][-2]["content"])


def answer_of(row: Row) -> dict[str, Any]:
    return dict(row["messages"][-1])


def intent_of(row: Row) -> str:
    return str(answer_of(row)["content"])


def among(rows: list[Row], intents: list[str]) -> list[Row]:
    return [row for row in rows if intent_of(row) in intents]


def _question_key(row: Row) -> str:
    return " ".join(fold(question_of(row)).split())


def _chat(*texts: str) -> Row:
    roles = ("system", "user", "assistant")
    return {"messages": [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]}
