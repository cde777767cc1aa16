"""Runs, in which a rubric scores samples or a model writes alternatives for them."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, Literal

from tuneloop_client import types
from tuneloop_client._api import Resource, given, loop
from tuneloop_client._steps import D, Resolve, Steps, operation
from tuneloop_client.arguments import SampleChoice, as_choice
from tuneloop_client.errors import Invalid
from tuneloop_client.listing import Listing
from tuneloop_client.waiting import RunProgress, Wait

# The messages are Any, so that they can be handed to any provider's typed client.
Judge = Callable[[list[Any]], str | Awaitable[str | None] | None]


class Runs(Resource[D]):
    """A run fixes its samples when it opens: the newest 100, unless `samples` says otherwise."""

    @operation
    def score(
        self, rubric: str = "default", *, samples: SampleChoice | None = None, outside: bool = False
    ) -> Steps[types.Run]:
        """Opens a scoring run. The server asks the rubric's model, or if `outside` leaves that to `work_with`."""
        body = {"samples": as_choice(samples), "worker": "outside" if outside else "server"}
        return self._api.call("POST", loop("judges/{}/runs", rubric), body, part="run")

    @operation
    def generate(
        self,
        model: str | None,
        *,
        samples: SampleChoice | None = None,
        count: int | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        graders: list[str] | None = None,
        rubric: str | None = None,
    ) -> Steps[types.Run]:
        """Opens a run in which `model` writes `count` alternatives for each sample. None only scores those there.

        `graders` score them, and `rubric` does where none applies. Both default to those of the samples' pipeline.
        """
        body = given(model=model, count=count, temperature=temperature, max_tokens=max_tokens)
        body |= given(samples=as_choice(samples), grader_ids=graders, judge_id=rubric)
        return self._api.call("POST", loop("sample-runs"), body, part="run")

    def list_all(self) -> Listing[D, types.Run, types.RunPage]:
        """Newest first."""
        return Listing(self, loop("runs"), "runs", {})

    def list_scoring(self, rubric: str = "default") -> Listing[D, types.Run, types.RunPage]:
        """Newest first."""
        return Listing(self, loop("judges/{}/runs", rubric), "runs", {})

    def list_generating(self) -> Listing[D, types.Run, types.RunPage]:
        """Newest first."""
        return Listing(self, loop("sample-runs"), "runs", {})

    @operation
    def get(self, run_id: str) -> Steps[types.Run]:
        return self._api.get(loop("runs/{}", run_id), "run")

    @operation
    def wait(
        self,
        run_id: str,
        *,
        timeout: float | None = None,
        on_progress: Callable[[RunProgress], object] | None = None,
        interval: float = 2,
    ) -> Steps[types.Run]:
        """As `trainings.wait`, until the run is done, stopped or held by the monthly limit; `status` says which."""
        return Wait(self._api, timeout, interval).for_run(run_id, on_progress)

    def items(
        self, run_id: str, *, status: Literal["pending", "done", "failed"] | None = None
    ) -> Listing[D, types.RunItem, types.RunItemPage]:
        """Each sample, with its score or its error."""
        return Listing(self, loop("runs/{}/items", run_id), "items", {"status": status}, "item_id")

    @operation
    def stop(self, run_id: str) -> Steps[types.Run]:
        """What it has done is kept."""
        return self._api.call("POST", loop("runs/{}/stop", run_id), part="run", repeatable=True)

    @operation
    def resume(self, run_id: str) -> Steps[types.Run]:
        """Goes on, and tries again what failed."""
        return self._api.call("POST", loop("runs/{}/resume", run_id), part="run")

    def work(self, run_id: str) -> Listing[D, types.WorkItem, types.Work]:
        """An outside run's prompts. Each is listed until its verdict is posted."""
        return Listing(self, loop("runs/{}/work", run_id), "items", {}, "item_id")

    @operation
    def post_verdicts(self, run_id: str, verdicts: Sequence[types.VerdictBody]) -> Steps[types.VerdictsTaken]:
        """Each has an `item_id`, and the judge's `reply`, or `dimensions` from 0 to 1, or an `error`."""
        return self._post(run_id, verdicts)

    @operation
    def work_with(
        self, run_id: str, judge: Judge, *, on_progress: Callable[[RunProgress], object] | None = None
    ) -> Steps[types.Run]:
        """Works an outside run until it is done or stopped. `judge` takes chat messages, and gives a model's reply.

        None fails that sample. An exception ends the call, and another call goes on from there.
        """
        while prompts := (yield from self._api.get(loop("runs/{}/work", run_id), "items")):
            for prompt in prompts:
                reply = yield Resolve(judge(prompt["messages"]))
                # One at a time, so that no reply that was paid for is lost, and a stop is noticed at once.
                run = (yield from self._post(run_id, [_verdict(prompt["item_id"], reply)]))["run"]
                if on_progress:
                    on_progress(RunProgress.from_run(run))
                if run["status"] != "running":
                    return run
        ended: types.Run = yield from self._api.get(loop("runs/{}", run_id), "run")
        return ended

    def _post(self, run_id: str, verdicts: Sequence[types.VerdictBody]) -> Steps[types.VerdictsTaken]:
        return self._api.call("POST", loop("runs/{}/verdicts", run_id), {"verdicts": verdicts}, repeatable=True)


def _verdict(item_id: int, reply: object) -> types.VerdictBody:
    if reply is None:
        return {"item_id": item_id, "error": "The judge gave no reply."}
    if isinstance(reply, str):
        return {"item_id": item_id, "reply": reply}
    if isinstance(reply, Coroutine):
        reply.close()
        raise Invalid("judge is async. Use AsyncTuneloop, or a judge that blocks.")
    raise Invalid(f"judge returned a {type(reply).__name__}. Return the text of the model's reply.")
