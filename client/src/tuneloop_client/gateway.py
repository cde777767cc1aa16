"""Asking models, and saving the calls as samples."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, Unpack

import httpx

from tuneloop_client import types
from tuneloop_client._api import Api, Json, Lines, Resource, a_name, given, refusal
from tuneloop_client._steps import D, Emit, Items, Steps, operation
from tuneloop_client.arguments import Conversation, as_messages
from tuneloop_client.errors import Invalid, NoAnswer, Unavailable


class Saving(TypedDict, total=False):
    conversation_id: str
    """Keeps a conversation's turns together in sampling and holding back."""
    request_id: str
    """A call with the same ID, prompt and answer as an earlier one gives that call's sample."""


@dataclass(frozen=True)
class RawReply:
    body: Json = field(repr=False)
    """As the model's API gave it."""
    answered_by: str | None
    """The version, as v3, or the model's name."""
    saved_as: str | None
    """The sample's ID, or None if the call was not saved."""

    @property
    def sample_id(self) -> str:
        """For feedback. Raises `Invalid` if the call was not saved."""
        if self.saved_as is None:
            raise Invalid(
                "This call was not saved, so it has no sample. Name a pipeline that exists, and whose source is on; "
                "under a sample rate, look at saved_as first. "
                "stats() counts the calls that could not be saved, and why.",
                "NOT_SAVED",
            )
        return self.saved_as


@dataclass(frozen=True)
class Reply(RawReply):
    """A chat's answer, or in a stream its next piece."""

    text: str
    message: Json = field(repr=False)
    """To append to the conversation. In a stream it is the delta, with any fragments of tool calls."""

    @property
    def tool_calls(self) -> list[types.ToolCall]:
        return self.message.get("tool_calls") or []


class Gateway(Resource[D]):
    @operation
    def models(self) -> Steps[Sequence[types.ModelName]]:
        """The model names that answer."""
        return self._api.get("/v1/models", "data")

    @operation
    def model(self, name: str) -> Steps[types.ModelName]:
        return self._api.get(f"/v1/models/{a_name(name)}")

    @operation
    def ask(
        self,
        api: Literal["chat/completions", "responses", "messages"],
        body: Json,
        *,
        pipeline: str | None = None,
        **saving: Unpack[Saving],
    ) -> Steps[RawReply]:
        """Sends `body` as it is, in OpenAI's or Anthropic's form. With `pipeline`, the call is saved."""
        reply, headers = yield from _ask(self._api, _request(self._api, api, body, pipeline, **saving))
        return RawReply(reply, *_about(headers))


def chat_request(
    api: Api, pipeline: str | None, messages: Conversation, model: str | None, save: bool, options: Json
) -> httpx.Request:
    if not (model or pipeline):
        raise Invalid("Name a pipeline, whose live version then answers, or a model.")
    saving = {name: options.pop(name, None) for name in Saving.__annotations__}
    live = f"loop-{(pipeline or '').split(',')[0].strip().lower()}"
    body = {"model": model or live, "messages": as_messages(messages), **options}
    return _request(api, "chat/completions", body, pipeline if save else None, **saving)


def chat(api: Api, request: httpx.Request) -> Steps[Reply]:
    reply, headers = yield from _ask(api, request)
    return _reply(reply, "message", headers)


def chat_stream(api: Api, request: httpx.Request) -> Items[Reply]:
    pieces, headers = yield from api.retrying(lambda: api.open(request), _was_turned_away)
    lines = Lines()
    # Read to the very end: the sample is committed before the last byte.
    while piece := (yield from api.read(pieces)):
        for line in lines.completed_by(piece):
            data = line.removeprefix(b"data:").strip()
            if line.startswith(b"data:") and data not in (b"", b"[DONE]"):
                chunk = json.loads(data)
                if chunk.get("error"):
                    raise refusal(chunk, 502)
                yield Emit(_reply(chunk, "delta", headers))


def _request(
    api: Api,
    path: str,
    body: Json,
    pipeline: str | None,
    conversation_id: str | None = None,
    request_id: str | None = None,
) -> httpx.Request:
    named = {"X-Loop-Pipeline": pipeline, "X-Loop-Conversation-Id": conversation_id, "X-Loop-Request-Id": request_id}
    if not all(text.isprintable() for text in given(**named).values()):
        raise Invalid("pipeline, conversation_id and request_id must each be one line of text.")
    return api.request("POST", f"/v1/{path}", body, headers={k: v.strip().encode() for k, v in given(**named).items()})


def _ask(api: Api, request: httpx.Request) -> Steps[tuple[Any, httpx.Headers]]:
    if json.loads(request.content).get("stream"):
        raise Invalid("This method gives the whole answer at once. Leave stream out, or use chat_stream.")
    return api.retrying(lambda: api.exchange(request), _was_turned_away)


def _was_turned_away(error: Unavailable) -> bool:
    """A call that may have been answered is not made again: it would be paid for twice, and might be answered
    otherwise than in the sample that feedback then goes to."""
    return error.status in (503, 529) and not isinstance(error, NoAnswer)


def _about(headers: httpx.Headers) -> tuple[str | None, str | None]:
    return headers.get("X-Loop-Answered-By"), headers.get("X-Loop-Sample-Id")


def _reply(body: Json, part: str, headers: httpx.Headers) -> Reply:
    # Of several choices the first is the one that is saved. A chunk may have none.
    first = [choice for choice in body.get("choices") or [] if not choice.get("index")]
    message = (first[0].get(part) or {}) if first else {}
    return Reply(body, *_about(headers), message.get("content") or "", message)
