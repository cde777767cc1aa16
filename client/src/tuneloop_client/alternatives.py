"""Alternatives: other answers to a sample's question."""

from tuneloop_client import types
from tuneloop_client._api import Resource, given, loop
from tuneloop_client._steps import D, Steps, operation
from tuneloop_client.arguments import Answer


class Alternatives(Resource[D]):
    """`runs.generate` has a model write them."""

    @operation
    def add(
        self,
        sample_id: str,
        answer: Answer,
        *,
        model: str | None = None,
        score: float | None = None,
        reason: str | None = None,
    ) -> Steps[types.Alternative]:
        """A `score`, from 0 to 1, counts as a person's. Without one the graders score it. A repeat makes no copy."""
        message = {"content": answer} if isinstance(answer, str) else answer
        body = given(completion=message.get("content"), tool_calls=message.get("tool_calls"))
        body |= given(model=model, score=score, reason=reason)
        return self._api.call("POST", loop("traces/{}/candidates", sample_id), body, part="candidate", repeatable=True)

    @operation
    def list(self, sample_id: str) -> Steps[types.AlternativeList]:
        """They are its `candidates`, and its `pair` is what dpo would learn."""
        return self._api.get(loop("traces/{}/candidates", sample_id))

    @operation
    def rate(
        self, sample_id: str, alternative_id: str, score: float, *, reason: str | None = None
    ) -> Steps[types.Alternative]:
        """Your own score, from 0 to 1, which outranks a grader's and a judge's."""
        path = loop("traces/{}/candidates/{}", sample_id, alternative_id)
        return self._api.call("PUT", path, given(score=score, reason=reason), part="candidate", repeatable=True)

    @operation
    def delete(self, sample_id: str, alternative_id: str) -> Steps[types.Deleted]:
        return self._api.call("DELETE", loop("traces/{}/candidates/{}", sample_id, alternative_id))
