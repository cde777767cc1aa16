"""The three LLM APIs that the gateway speaks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tuneloop.prompts import conversation
from tuneloop.prompts.conversation import Prompt
from tuneloop.providers.formats import anthropic, chat, parameters, responses, sse, writers
from tuneloop.providers.formats.readers import ReplyReader


@dataclass(frozen=True, eq=False)
class ApiFormat:
    """One API's path, and the parts that read and write its requests and replies."""

    name: str
    path: str  # Under /v1.
    upstream_api: str  # The `api` of the upstreams that speak it.
    read_prompt: Callable[[dict[str, Any]], Prompt]
    reader: type[ReplyReader]
    parameters: type[parameters.Parameters]
    writer: type[writers.ReplyWriter]
    # From an error's code, message and type, and the number of events before it.
    error_event: Callable[[dict[str, str], int], bytes]


def _responses_error(error: dict[str, str], events_before: int) -> bytes:
    # The API's error event is flat, but the official client raises only for one that also holds `error`.
    flat = {"code": error["code"], "message": error["message"], "param": None}
    return sse.named("error", sequence_number=events_before, **flat, error=error)


CHAT = ApiFormat(
    "Chat Completions",
    "chat/completions",
    "openai",
    conversation.read_prompt,
    chat.ChatReader,
    parameters.ChatParameters,
    writers.ChatWriter,
    lambda error, _: sse.unnamed({"error": error}),
)
RESPONSES = ApiFormat(
    "Responses",
    "responses",
    "openai",
    responses.read_prompt,
    responses.ResponsesReader,
    parameters.ResponsesParameters,
    writers.ResponsesWriter,
    _responses_error,
)
MESSAGES = ApiFormat(
    "Messages",
    "messages",
    "anthropic",
    anthropic.read_prompt,
    anthropic.MessagesReader,
    parameters.MessagesParameters,
    writers.MessagesWriter,
    lambda error, _: sse.named("error", error=error),
)
API_FORMATS = (CHAT, RESPONSES, MESSAGES)
