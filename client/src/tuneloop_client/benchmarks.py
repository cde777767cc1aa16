"""Benchmarks: frozen sets of questions, on which every training of a pipeline is scored."""

from typing import Literal, Unpack

from tuneloop_client import types
from tuneloop_client._api import Resource, given, loop
from tuneloop_client._steps import D, Steps, operation
from tuneloop_client.arguments import RowFilter
from tuneloop_client.listing import Listing
from tuneloop_client.trainings import row_query


class Benchmarks(Resource[D]):
    @operation
    def create(
        self, name: str, sample_ids: list[str], *, check: Literal["judge", "exact"] = "judge"
    ) -> Steps[types.Benchmark]:
        """Freezes 20 to 200 samples that have a right answer. Its `notes` tell of any that were left out as learned."""
        body = {"name": name, "source": {"kind": "traces", "trace_ids": sample_ids}, "check": check}
        return self._api.call("POST", loop("benchmarks"), body, part="benchmark")

    def list(
        self, *, status: Literal["active", "retired"] | None = None
    ) -> Listing[D, types.Benchmark, types.BenchmarkPage]:
        return Listing(self, loop("benchmarks"), "benchmarks", {"status": status})

    @operation
    def get(self, benchmark_id: str) -> Steps[types.Benchmark]:
        return self._api.get(loop("benchmarks/{}", benchmark_id), "benchmark")

    @operation
    def retire(self, benchmark_id: str) -> Steps[types.Benchmark]:
        """For good. It is taken off every pipeline."""
        return self._api.call("POST", loop("benchmarks/{}/retire", benchmark_id), part="benchmark")

    def questions(self, benchmark_id: str) -> Listing[D, types.Question, types.QuestionPage]:
        return Listing(self, loop("benchmarks/{}/items", benchmark_id), "items", {})

    def history(
        self, benchmark_id: str, *, pipeline: str | None = None
    ) -> Listing[D, types.BenchmarkPoint, types.BenchmarkHistory]:
        """Its runs, newest first."""
        return Listing(self, loop("benchmarks/{}/history", benchmark_id), "points", {"pipeline": pipeline})

    def results(
        self, benchmark_id: str, pipeline: str, *, trainings: int | None = None
    ) -> Listing[D, types.QuestionResults, types.QuestionResultsPage]:
        """Each question, with its scores in the pipeline's latest `trainings`."""
        query = {"pipeline": pipeline, "trainings": trainings}
        return Listing(self, loop("benchmarks/{}/questions", benchmark_id), "items", query, "item_id")

    @operation
    def get_run(self, benchmark_run_id: str) -> Steps[types.BenchmarkRun]:
        """One training's result on one benchmark."""
        return self._api.get(loop("benchmark-runs/{}", benchmark_run_id), "benchmark_run")

    def run_questions(
        self, benchmark_run_id: str, **where: Unpack[RowFilter]
    ) -> Listing[D, types.BenchmarkRunRow, types.BenchmarkRunRowPage]:
        """Each with both answers, their scores and the reasons."""
        return Listing(self, loop("benchmark-runs/{}/items", benchmark_run_id), "items", row_query(where))

    @operation
    def attached(self, pipeline: str) -> Steps[types.Attachments]:
        """Every benchmark that the pipeline has or had."""
        return self._api.get(loop("pipelines/{}/benchmarks", pipeline))

    @operation
    def attach(self, pipeline: str, benchmark_id: str, *, priority: int | None = None) -> Steps[types.Attachments]:
        body = given(benchmark_id=benchmark_id, priority=priority)
        return self._api.call("POST", loop("pipelines/{}/benchmarks", pipeline), body)

    @operation
    def move(self, pipeline: str, benchmark_id: str, priority: int) -> Steps[types.Attachments]:
        """1 is the first."""
        path = loop("pipelines/{}/benchmarks/{}", pipeline, benchmark_id)
        return self._api.call("PUT", path, {"priority": priority}, repeatable=True)

    @operation
    def detach(self, pipeline: str, benchmark_id: str) -> Steps[types.Attachments]:
        return self._api.call("DELETE", loop("pipelines/{}/benchmarks/{}", pipeline, benchmark_id))
