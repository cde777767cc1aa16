"""Checked by mypy, and never run: one definition of each method gives each client its own types."""

from collections.abc import Iterator
from typing import Any, assert_type

from tuneloop_client import AsyncTuneloop, Reply, Tuneloop, types


def blocking(client: Tuneloop) -> None:
    assert_type(client.pipelines.get("support")["minimums"]["short"], int)
    assert_type(client.samples.list().page(limit=5), types.SamplePage)
    assert_type(client.datasets.export("id"), Iterator[dict[str, Any]])
    for sample in client.samples.list(tag="eu"):
        assert_type(sample, types.Sample)
    client.graders.create("Short", {"kind": "pattern", "pattern": "^.{0,80}$"}, weight=2)
    assert_type(client.runs.work_with("id", lambda messages: str(messages)), types.Run)
    client.pipelines.create("Triage", fields={"reason": "ignore"})
    client.pipelines.edit("triage", model=None)
    # An ignore that is not needed is an error, so these are held to be refused.
    client.pipelines.edit("support", policy="always")  # type: ignore[arg-type]
    client.pipelines.edit("support", fields={"reason": "skip"})  # type: ignore[dict-item]
    client.feedback.good("id", colour="red")  # type: ignore[call-arg]
    client.graders.preview({"kind": "pattern", "required": ["Hi"]})  # type: ignore[typeddict-item]


async def awaiting(client: AsyncTuneloop) -> None:
    assert_type(await client.trainings.wait("id", timeout=5), types.TrainingDetail)
    assert_type(await client.samples.list().first(), types.Sample | None)
    async for sample in client.samples.list(tag="eu"):
        assert_type(sample, types.Sample)
    async for piece in client.chat_stream("Hi", pipeline="support"):
        assert_type(piece, Reply)
    client.stats()  # type: ignore[unused-coroutine]
