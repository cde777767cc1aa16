"""Calls, feedback, deletions and imports, with a record of each that was acknowledged."""

import json
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPException
from itertools import cycle
from random import Random
from string import ascii_lowercase

from benchmarks import public_data
from benchmarks.faults.sites import MODEL, UPSTREAM_MODEL, CurrentInstallation
from benchmarks.public_data import Row
from tuneloop.base.errors import RequestError
from tuneloop.cli.connection import ServerConnection

SLUG = "traffic"
_CALLERS = 2
_PAUSE_SECONDS = 0.25
_ROWS_OF_AN_INTENT = 75


@dataclass
class Ledger:
    samples: dict[str, str] = field(default_factory=dict)  # Each one's question, which no other has.
    corrections: dict[str, str] = field(default_factory=dict)
    deleted: set[str] = field(default_factory=set)
    in_doubt: set[str] = field(default_factory=set)  # A deletion was sent, and no answer came.
    unsaved: list[str] = field(default_factory=list)  # The questions that were answered without a sample's ID.
    denied: list[str] = field(default_factory=list)  # The IDs that were announced, and then not found.
    batches: Counter[str] = field(default_factory=Counter)  # Each is enough for one training of its pipeline.
    errors: Counter[str] = field(default_factory=Counter)

    def totals(self) -> dict[str, object]:
        counts = {name: len(getattr(self, name)) for name in ("samples", "corrections", "deleted", "unsaved")}
        return counts | {"trainings": self.batches.total(), "refused_by_code": self.errors}


class Traffic:
    def __init__(self, installation: CurrentInstallation, rows: list[Row], chance: Random) -> None:
        self._installation, self._chance, self.ledger = installation, chance, Ledger()
        self._questions = [row["messages"][-2]["content"] for row in rows]
        by_intent: dict[str, list[str]] = defaultdict(list)
        for row, question in zip(rows, self._questions, strict=True):
            by_intent[public_data.answer_of(row)["content"]].append(question)
        self._intents = cycle(sorted(by_intent.items(), key=lambda pair: (len(pair[0]) > 24, -len(pair[1]))))
        self._create(SLUG, enabled=False)

    @contextmanager
    def flowing(self) -> Iterator[None]:
        stopping = threading.Event()
        with ThreadPoolExecutor(_CALLERS) as pool:
            callers = [pool.submit(self._flow, Random(self._chance.random()), stopping) for _ in range(_CALLERS)]
            try:
                yield
            finally:
                stopping.set()
        for caller in callers:
            caller.result()

    def teach(self, slug: str, **settings: object) -> None:
        """Imports two more intents."""
        if not self.ledger.batches[slug]:
            self._create(slug, **settings)
        rows = [
            {"question": _marked(question[:120], self._chance), "answer": intent}
            for intent, questions in (next(self._intents), next(self._intents))
            for question, _ in zip(cycle(questions), range(_ROWS_OF_AN_INTENT), strict=False)
        ]
        body = {"rows": rows, "default_feedback": "good", "import_id": _marked(slug, self._chance)}
        ids = self._installation.insist("POST", f"/api/loop/pipelines/{slug}/import", body)["trace_ids"]
        self.ledger.samples |= {one: row["question"] for one, row in zip(ids, rows, strict=True)}
        self.ledger.batches[slug] += 1

    def _create(self, slug: str, **settings: object) -> None:
        self._installation.insist("POST", "/api/loop/pipelines", {"name": slug, "model": {"id": MODEL}} | settings)

    def _flow(self, chance: Random, stopping: threading.Event) -> None:
        question = None
        while not stopping.wait(_PAUSE_SECONDS):
            server = chance.choice(self._installation.servers)
            question = question or _marked(chance.choice(self._questions), chance)
            sample_id = None
            try:
                sample_id = self._call(server, question)
                asked, question = question, None  # Only a call that got no answer is sent again, as a client would.
                if sample_id:
                    self.ledger.samples[sample_id] = asked
                    self._follow_up(chance.choice(self._installation.servers), sample_id, chance)
                else:
                    self.ledger.unsaved.append(asked)
            except (OSError, HTTPException):
                self.ledger.errors["no answer"] += 1
            except RequestError as refusal:
                self.ledger.errors[refusal.code] += 1
                if sample_id and refusal.code == "NOT_FOUND":
                    self.ledger.denied.append(sample_id)

    def _call(self, server: ServerConnection, question: str) -> str | None:
        body = {"model": UPSTREAM_MODEL, "messages": [{"role": "user", "content": question}]}
        headers = {"X-Loop-Pipeline": SLUG, "Idempotency-Key": question.split()[0]}
        with server.open("POST", "/v1/chat/completions", body, headers) as reply:
            json.load(reply)
            return reply.headers["X-Loop-Sample-Id"]

    def _follow_up(self, server: ServerConnection, sample_id: str, chance: Random) -> None:
        path, draw = f"/api/loop/traces/{sample_id}", chance.random()
        if draw < 0.3:
            correction = _marked("Rather", chance)
            server.call("POST", f"{path}/signals", {"verdict": "corrected", "correction": correction})
            self.ledger.corrections[sample_id] = correction
        elif draw < 0.33:
            self.ledger.in_doubt.add(sample_id)
            server.call("DELETE", path)
            self.ledger.deleted.add(sample_id)


def _marked(text: str, chance: Random) -> str:
    """In front: after "my password is", the mark would be redacted."""
    return f"{''.join(chance.choices(ascii_lowercase, k=12))} {text}"
