"""Graders: weighted rules that call no model."""

from collections.abc import Sequence
from typing import Unpack

from tuneloop_client import types
from tuneloop_client._api import Resource, given, loop
from tuneloop_client._steps import D, Steps, operation
from tuneloop_client.arguments import GraderSettings, Rule, SampleChoice, as_choice


class Graders(Resource[D]):
    """Wherever a method takes `grader`, that is its name or its ID."""

    @operation
    def create(self, name: str, rule: Rule, **settings: Unpack[GraderSettings]) -> Steps[types.Grader]:
        """A faulty rule is refused, and the error's `place` says where."""
        return self._api.call("POST", loop("graders"), {"name": name, "rule": rule, **settings}, part="grader")

    @operation
    def preview(
        self, rule: Rule, *, samples: SampleChoice | None = None, **settings: Unpack[GraderSettings]
    ) -> Steps[types.GraderPreview]:
        """Tries a rule on the newest 20 samples, or on up to 200, and saves nothing."""
        body = {"rule": rule, "samples": as_choice(samples), **settings}
        return self._api.call("POST", loop("graders/preview"), body, repeatable=True)

    @operation
    def grade(self, sample_id: str, graders: list[str] | None = None) -> Steps[types.Graded]:
        """Grades a sample's answer and its alternatives, by these `graders` or else by its pipeline's."""
        return self._api.call("POST", loop("traces/{}/grade", sample_id), given(grader_ids=graders), repeatable=True)

    @operation
    def list(self) -> Steps[Sequence[types.Grader]]:
        return self._api.get(loop("graders"), "graders")

    @operation
    def get(self, grader: str) -> Steps[types.Grader]:
        return self._api.get(loop("graders/{}", grader), "grader")

    @operation
    def edit(
        self,
        grader: str,
        *,
        name: str | None = None,
        rule: Rule | None = None,
        expected_revision: int | None = None,
        **settings: Unpack[GraderSettings],
    ) -> Steps[types.Grader]:
        """What is left out is kept. A `rule` replaces the old one whole."""
        body = given(name=name, rule=rule, expected_revision=expected_revision) | settings
        # After a renaming, the old name would find nothing.
        repeatable = expected_revision is None and name is None
        return self._api.call("PUT", loop("graders/{}", grader), body, part="grader", repeatable=repeatable)

    @operation
    def delete(self, grader: str) -> Steps[types.Deleted]:
        """Is refused while a pipeline names it."""
        return self._api.call("DELETE", loop("graders/{}", grader))
