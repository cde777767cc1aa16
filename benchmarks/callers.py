"""Asks rows through the gateway from several callers. Each keeps its connection open, so that asking costs little."""

import json
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any

from benchmarks.public_data import Row, answer_of
from tuneloop.cli.connection import ServerConnection

_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Asked:
    """What became of one call."""

    answered: bool  # False where it was refused.
    right: bool = False  # The row's own text or tool calls, with nothing normalised.
    answered_by: str | None = None
    sample_id: str | None = None


def ask(server: ServerConnection, model: str, rows: Sequence[Row], callers: int, **parameters: Any) -> list[Asked]:
    """Sends each row without its answer. The results are in the rows' order."""
    headers, own = {"X-API-Key": server.key, "Content-Type": "application/json"}, threading.local()

    def connect() -> None:
        own.http = HTTPConnection(server.url.removeprefix("http://"), timeout=_TIMEOUT_SECONDS)
        connections.enter_context(closing(own.http))

    def one(row: Row) -> Asked:
        body = row | {"model": model, "messages": row["messages"][:-1]} | parameters
        own.http.request("POST", "/v1/chat/completions", json.dumps(body).encode(), headers)
        reply = own.http.getresponse()
        text = reply.read()
        if reply.status != 200:
            print(f"{model} answered {reply.status}: {text[:300]!r}", file=sys.stderr)
            return Asked(answered=False)
        right = _content(json.loads(text)["choices"][0]["message"]) == _content(answer_of(row))
        return Asked(True, right, reply.headers["X-Loop-Answered-By"], reply.headers["X-Loop-Sample-Id"])

    with ExitStack() as connections, ThreadPoolExecutor(callers, initializer=connect) as pool:
        return list(pool.map(one, rows))


def _content(message: dict[str, Any]) -> object:
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    try:
        return message.get("content") or "", [(one["name"], json.loads(one["arguments"])) for one in functions]
    except ValueError:  # The arguments were cut off.
        return None
