"""Trainings, what a person may decide about them, and their tests."""

from collections.abc import Callable
from typing import Literal, Unpack

from tuneloop_client import types
from tuneloop_client._api import Json, Resource, given, loop, on_the_wire
from tuneloop_client._steps import D, Steps, operation
from tuneloop_client.arguments import Outcome, RowFilter
from tuneloop_client.listing import Listing
from tuneloop_client.waiting import Progress, Wait

_SIDES = {"training": "candidate", "opponent": "serving"}


class Trainings(Resource[D]):
    def list(
        self, pipeline: str, *, outcome: Outcome | None = None, model: Literal["main", "second"] | None = None
    ) -> Listing[D, types.TrainingSummary, types.TrainingSummaryPage]:
        """A pipeline's, newest first. Each one's ID is `run_id`."""
        path = loop("pipelines/{}/attempts", pipeline)
        return Listing(self, path, "attempts", {"result": outcome, "model": model}, "run_id")

    def list_all(
        self, *, pipeline: str | None = None, outcome: Outcome | None = None, state: str | None = None
    ) -> Listing[D, types.ListedTraining, types.TrainingPage]:
        """The workspace's, newest first, with each one's whole record."""
        return Listing(self, loop("training-runs"), "runs", {"rule_id": pipeline, "result": outcome, "state": state})

    @operation
    def get(self, training_id: str) -> Steps[types.TrainingDetail]:
        return self._api.get(loop("training-runs/{}", training_id))

    @operation
    def wait(
        self,
        training_id: str,
        *,
        timeout: float | None = None,
        on_progress: Callable[[Progress], object] | None = None,
        interval: float = 2,
    ) -> Steps[types.TrainingDetail]:
        """Returns once it has ended, well or badly, or waits for a person; `explanation` says which.

        `on_progress` is called at each change. After `timeout` seconds, `WaitTimeout` is raised.
        """
        return Wait(self._api, timeout, interval).for_end(training_id, on_progress)

    @operation
    def curve(self, training_id: str) -> Steps[types.Curve]:
        return self._api.get(loop("training-runs/{}/training-curve", training_id))

    def compare(
        self, pipeline: str, a: str, b: str, *, direction: Literal["higher", "lower", "same"] | None = None
    ) -> Listing[D, types.ComparedQuestion, types.TrainingComparison]:
        """The questions that both trainings were asked. `page()` has the totals beside them."""
        path = loop("pipelines/{}/attempts/compare", pipeline)
        return Listing(self, path, "items", {"a": a, "b": b, "filter": direction}, "trace_id")

    @operation
    def promote(
        self, training_id: str, *, force: bool = False, expected_revision: int | None = None
    ) -> Steps[types.Decided]:
        """Puts a waiting training live. One that was not shown to be better takes `force`."""
        return self._decide(training_id, "promote", force=force, expected_revision=expected_revision)

    @operation
    def reject(self, training_id: str, reason: str | None = None) -> Steps[types.Decided]:
        return self._decide(training_id, "reject", reason=reason)

    @operation
    def cancel(self, training_id: str, reason: str | None = None) -> Steps[types.Decided]:
        return self._decide(training_id, "cancel", reason=reason)

    @operation
    def roll_back(self, training_id: str, reason: str | None = None) -> Steps[types.Decided]:
        """Takes the live version's training, and puts back what answered before it."""
        return self._decide(training_id, "rollback", reason=reason)

    @operation
    def retest(self, training_id: str) -> Steps[types.Decided]:
        """Gives a training that has no scores another test."""
        return self._decide(training_id, "retest")

    def _decide(self, training_id: str, action: str, **body: object) -> Steps[types.Decided]:
        return self._api.call("POST", loop("training-runs/{}/", training_id) + action, given(**body))


class Tests(Resource[D]):
    """A test's ID is its training's `evaluation_id`."""

    @operation
    def get(self, test_id: str) -> Steps[types.Report]:
        return self._api.get(loop("evaluations/{}", test_id))

    def questions(self, test_id: str, **where: Unpack[RowFilter]) -> Listing[D, types.ReportRow, types.ReportRowPage]:
        """Each with both answers, their scores and the reasons."""
        return Listing(self, loop("evaluations/{}/items", test_id), "items", row_query(where))


def row_query(where: RowFilter) -> Json:
    # The server ignores a filter that it does not know.
    if unknown := where.keys() - RowFilter.__annotations__.keys():
        raise TypeError(f"{min(unknown)!r} is no filter. Use one of: {', '.join(RowFilter.__annotations__)}.")
    names = {"training_passed": "candidate_passed", "opponent_passed": "incumbent_passed"}
    query = on_the_wire(where, **names, has_right_answer="has_reference", search="q")
    return query | {"winner": _SIDES.get(where.get("winner", ""), where.get("winner"))}
