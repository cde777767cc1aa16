"""A version of Banking77 with default settings, trained once for all the benchmarks of a run that need it."""

import atexit
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import callers, loop, public_data
from tuneloop.base.settings import Settings
from tuneloop.models import catalogue, files
from tuneloop.models.encoder.bases import ENGLISH, MULTILINGUAL

SLUG = "banking"
ROWS = 1100  # The held-back ones included.
CALLERS = 8
# The decoder would take minutes over the whole test split.
DECODER_QUESTIONS = 400
_WARM_UP = 2 * CALLERS


@dataclass(frozen=True)
class Version:
    """A live version, and how it did on distinct questions of the test split that it had not seen."""

    home: Path  # Its server has stopped.
    training: dict[str, Any]
    marks: list[bool]
    serving: dict[str, float]

    def score(self, questions: int | None = None) -> float:
        """The share right, of the first so many questions or of all."""
        return round(fmean(self.marks[:questions]), 4)


@cache
def automatic(data: Path) -> Version:
    """Of a pipeline that names no model."""
    for base in (ENGLISH, MULTILINGUAL):
        files.full_folder(base)  # So that no download is timed.
    return _train_and_ask(data, None, None)


@cache
def decoder(data: Path) -> Version:
    """Of a pipeline that names the default decoder."""
    files.full_folder(catalogue.Catalogue(Settings()).pin(catalogue.DEFAULT_MODEL))
    return _train_and_ask(data, catalogue.DEFAULT_MODEL, DECODER_QUESTIONS)


def _train_and_ask(data: Path, model: str | None, questions: int | None) -> Version:
    rows = public_data.draw(public_data.banking77(data, "train"), ROWS)
    unseen = public_data.without(public_data.draw(public_data.banking77(data, "test")), rows)[:questions]
    home = Path(tempfile.mkdtemp(prefix="tuneloop-banking-"))
    atexit.register(shutil.rmtree, home)
    with loop.serving_from(home, "") as server:
        server.create(SLUG, model)
        training = server.go_live(SLUG, rows)
        print(training, file=sys.stderr)
        callers.ask(server.connection, f"loop-{SLUG}", rows[:_WARM_UP], CALLERS, temperature=0, max_tokens=32)
        began, cpu_before = time.perf_counter(), time.process_time()
        replies = callers.ask(server.connection, f"loop-{SLUG}", unseen, CALLERS, temperature=0, max_tokens=32)
        seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_before
    answers = sum(reply.answered for reply in replies)
    serving = {
        "questions": len(unseen),
        "refused": len(unseen) - answers,
        "answers_per_second": round(answers / seconds, 2),
        "cores_used_by_callers": round(cpu_seconds / seconds, 3),
    }
    return Version(home, training, [reply.right for reply in replies], serving)
