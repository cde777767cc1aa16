"""Rubrics: instructions and dimensions for the LLM judge."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from tuneloop_client import types
from tuneloop_client._api import Json, Resource, given, loop
from tuneloop_client._steps import D, Steps, operation
from tuneloop_client.arguments import RubricSettings
from tuneloop_client.errors import Invalid


class Rubrics(Resource[D]):
    """Wherever a method takes `rubric`, that is its name or its ID. The stock one is "default"."""

    @operation
    def create(
        self, name: str, dimensions: Mapping[str, str], **settings: Unpack[RubricSettings]
    ) -> Steps[types.Rubric]:
        """`dimensions` gives each one's key, and what a good answer does: {"tone": "It is kind."}."""
        body = {"name": name, "dimensions": _listed(dimensions), **settings}
        return self._api.call("POST", loop("judges"), body, part="judge")

    @operation
    def list(self) -> Steps[Sequence[types.Rubric]]:
        return self._api.get(loop("judges"), "judges")

    @operation
    def get(self, rubric: str) -> Steps[types.Rubric]:
        return self._api.get(loop("judges/{}", rubric), "judge")

    @operation
    def edit(
        self,
        rubric: str,
        *,
        name: str | None = None,
        dimensions: Mapping[str, str] | None = None,
        expected_revision: int | None = None,
        **settings: Unpack[RubricSettings],
    ) -> Steps[types.Rubric]:
        """What is left out is kept. Any change but of the name starts its agreement afresh."""
        listed = None if dimensions is None else _listed(dimensions)
        body = given(name=name, dimensions=listed, expected_revision=expected_revision) | settings
        # After a renaming, the old name would find nothing.
        repeatable = expected_revision is None and name is None
        return self._api.call("PUT", loop("judges/{}", rubric), body, part="judge", repeatable=repeatable)

    @operation
    def delete(self, rubric: str) -> Steps[types.Deleted]:
        """Is refused while a pipeline names it."""
        return self._api.call("DELETE", loop("judges/{}", rubric))

    @operation
    def agreement(self, rubric: str = "default") -> Steps[types.Agreement]:
        """With people, on the samples that it has scored and they have reviewed."""
        return self._api.get(loop("judges/{}/agreement", rubric))


def _listed(dimensions: Mapping[str, str]) -> list[Json]:
    if not isinstance(dimensions, Mapping):
        raise Invalid('dimensions takes a dict from each key to its description, as in {"tone": "It is kind."}.')
    return [{"key": key, "description": description} for key, description in dimensions.items()]
