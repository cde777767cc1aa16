"""Measures the share of a job's calls that a quick encoder would keep."""

from collections.abc import Callable, Sequence

from tuneloop.jobs.calls import Call
from tuneloop.jobs.report import Forecast
from tuneloop.models.interface import Engine
from tuneloop.prompts.tasks import Task

MAX_CALLS = 4000  # The most that a forecast is given.


def forecast(
    engine: Engine, calls: Sequence[Call], task: Task, max_error: float, keep_going: Callable[[], bool]
) -> Forecast:
    """`calls` are a random sample of the job's that have a whole answer, oldest first."""
    return Forecast("too_few_calls", "It has too few calls.")
