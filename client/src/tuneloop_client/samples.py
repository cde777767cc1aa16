"""Samples, their feedback and tags, and their sources."""

from collections.abc import Mapping, Sequence
from typing import Literal, Unpack
from uuid import uuid4

from tuneloop_client import types
from tuneloop_client._api import Resource, a_name, given, loop, on_the_wire
from tuneloop_client._steps import D, Steps, operation
from tuneloop_client.arguments import (
    Answer,
    Conversation,
    FeedbackDetails,
    Moment,
    Origin,
    SampleDetails,
    SourceSettings,
    Standing,
    Verdict,
    as_messages,
)
from tuneloop_client.listing import Listing


class Samples(Resource[D]):
    @operation
    def capture(
        self,
        source: str,
        messages: Conversation,
        answer: str = "",
        *,
        feedback: Verdict | None = None,
        correction: Answer | None = None,
        request_id: str | None = None,
        **details: Unpack[SampleDetails],
    ) -> Steps[types.Captured]:
        """Saves a call that did not go through the gateway. A source that is off stores nothing, and says so."""
        verdict = feedback or ("corrected" if correction else None)
        body = on_the_wire(details, tags="labels") | given(
            deployment_id=source,
            messages=as_messages(messages),
            completion=answer,
            feedback=verdict and given(verdict=verdict, correction=correction),
            request_id=request_id or str(uuid4()),
        )
        # This route ignores a field that it does not know.
        if unknown := details.keys() - SampleDetails.__annotations__.keys():
            raise TypeError(f"capture() got an unexpected keyword argument {min(unknown)!r}")
        return self._api.call("POST", loop("traces"), body, repeatable=True)

    def list(
        self,
        *,
        pipeline: str | None = None,
        dataset: str | None = None,
        source: str | None = None,
        search: str | None = None,
        feedback: Standing | None = None,
        reviewed: bool | None = None,
        tag: str | None = None,
        untagged: bool = False,
        attributes: Mapping[str, str] | None = None,
        origin: Origin | None = None,
        model: str | None = None,
        conversation_id: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        judge: Literal["picked", "below_bar", "unscored"] | None = None,
        route: str | None = None,
        training: str | None = None,
        split: Literal["train", "held_back"] | None = None,
    ) -> Listing[D, types.Sample, types.SamplePage]:
        """Newest first. `training` and `split` go together."""
        query = {
            "pipeline": pipeline,
            "dataset": dataset,
            "deployment_id": source,
            "q": search,
            "signal": feedback,
            "signalled" if reviewed else "unsignalled": None if reviewed is None else True,
            "label": tag,
            "unlabelled": untagged or None,
            "attr": [f"{key}:{value}" for key, value in (attributes or {}).items()],
            "origin": origin,
            "model": model,
            "conversation_id": conversation_id,
            "from": since,
            "to": until,
            "judge": judge,
            "route": route,
            "attempt": training,
            "split": split,
        }
        return Listing(self, loop("traces"), "traces", query)

    @operation
    def get(self, sample_id: str) -> Steps[types.Sample]:
        return self._api.get(loop("traces/{}", sample_id), "trace")

    @operation
    def delete(self, sample_id: str) -> Steps[types.DeletedSample]:
        """Erases its text. A live version that learned it is rebuilt."""
        return self._api.call("DELETE", loop("traces/{}", sample_id))

    @operation
    def pipelines(self, sample_id: str) -> Steps[Sequence[types.SampleUse]]:
        """What each pipeline that selects the sample does with it, and why."""
        return self._api.get(loop("traces/{}/pipelines", sample_id), "pipelines")


class Feedback(Resource[D]):
    """Feedback is appended, and the newest decides, unless it comes back `outranked`. An `inference` key can give it.

    Feedback that would replace a correction raises `Conflict`, unless it names that correction in `replaces`.
    """

    @operation
    def good(self, sample_id: str, **details: Unpack[FeedbackDetails]) -> Steps[types.Feedback]:
        """The answer is taught."""
        return self._give(sample_id, "good", None, details)

    @operation
    def bad(self, sample_id: str, **details: Unpack[FeedbackDetails]) -> Steps[types.Feedback]:
        """Nothing is taught."""
        return self._give(sample_id, "bad", None, details)

    @operation
    def correct(self, sample_id: str, answer: Answer, **details: Unpack[FeedbackDetails]) -> Steps[types.Feedback]:
        """The saved answer was wrong, and this one is taught."""
        return self._give(sample_id, "corrected", answer, details)

    @operation
    def gold(self, sample_id: str, answer: Answer, **details: Unpack[FeedbackDetails]) -> Steps[types.Feedback]:
        """This is the right answer, whatever the saved one was."""
        return self._give(sample_id, "gold", answer, details)

    @operation
    def list(self, sample_id: str) -> Steps[Sequence[types.Feedback | types.Judgement]]:
        """Oldest first."""
        return self._api.get(loop("traces/{}/signals", sample_id), "signals")

    def _give(
        self, sample_id: str, verdict: Verdict, answer: Answer | None, details: FeedbackDetails
    ) -> Steps[types.Feedback]:
        body = on_the_wire(details, tags="labels") | given(verdict=verdict, correction=answer)
        return self._api.call("POST", loop("traces/{}/signals", sample_id), body, part="signal")


class Tags(Resource[D]):
    @operation
    def add(
        self, sample_id: str, *tags: str, attributes: Mapping[str, str] | None = None, parent: str | None = None
    ) -> Steps[Sequence[types.Tag]]:
        """Returns all that the sample has now."""
        body = given(labels=tags, attributes=attributes, parent=parent)
        return self._api.call("POST", loop("traces/{}/labels", sample_id), body, part="labels", repeatable=True)

    @operation
    def remove(self, sample_id: str, tag: str, *, attribute: str | None = None) -> Steps[Sequence[types.Tag]]:
        """With `attribute`, `tag` is that attribute's value. Returns those that remain."""
        path = loop("traces/{}/labels/", sample_id) + a_name(tag)
        return self._api.call("DELETE", path, part="labels", query={"key": attribute})

    @operation
    def list(self) -> Steps[Sequence[types.TagUse]]:
        """Every tag and attribute in use, with its count of samples."""
        return self._api.get(loop("labels"), "labels")


class Sources(Resource[D]):
    @operation
    def list(self) -> Steps[Sequence[types.Source]]:
        return self._api.get(loop("configs"), "configs")

    @operation
    def get(self, source: str) -> Steps[types.Source]:
        return self._api.get(loop("configs/") + a_name(source), "config")

    @operation
    def preview(self, source: str, **settings: Unpack[SourceSettings]) -> Steps[types.SourceCost]:
        """How many samples `set` would erase with these settings. It changes nothing."""
        return self._api.call("POST", loop("configs/") + a_name(source) + "/preview", {**settings}, repeatable=True)

    @operation
    def set(self, source: str, **settings: Unpack[SourceSettings]) -> Steps[types.ChangedSource]:
        """A setting that is left out keeps its value. A new source is off until `enabled=True`."""
        path, repeatable = loop("configs/") + a_name(source), "expected_revision" not in settings
        return self._api.call("PUT", path, {**settings}, part="config", repeatable=repeatable)
