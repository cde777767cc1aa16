"""The tokens of one call, counted in one way whichever provider or tool reported them."""

from dataclasses import dataclass
from typing import Any

_PROMPT = ("prompt_tokens", "input_tokens", "inputTokens", "promptTokenCount")
_COMPLETION = ("completion_tokens", "output_tokens", "outputTokens", "candidatesTokenCount")
# Anthropic and Bedrock count these beside the prompt's tokens. The others count them among those.
_READ_BESIDE = ("cache_read_input_tokens", "cacheReadInputTokens")
_WRITTEN_BESIDE = ("cache_creation_input_tokens", "cacheWriteInputTokens")
_PROMPT_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
_COMPLETION_DETAILS = ("completion_tokens_details", "output_tokens_details", "output_token_details")


@dataclass(frozen=True, slots=True)
class Usage:
    """A count is None where it was not reported."""

    prompt_tokens: int | None = None  # Those read from a cache, or written to one, are among them.
    completion_tokens: int | None = None  # Reasoning is among them.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    batch: bool = False  # The call was billed at a batch's price.


def read(reported: Any) -> Usage:
    """The `usage` of an OpenAI, Anthropic or Bedrock reply, or Gemini's or LangChain's usage metadata."""
    if not isinstance(reported, dict):
        return Usage()
    prompt, completion = _count(reported, *_PROMPT), _count(reported, *_COMPLETION)
    details = next((reported[name] for name in _PROMPT_DETAILS if reported.get(name)), None)
    cached = _count(details, "cached_tokens", "cache_read") or _count(reported, "cachedContentTokenCount") or 0
    written = _count(details, "cache_write_tokens", "cache_creation", "cache_creation_tokens") or 0
    read_beside, written_beside = _count(reported, *_READ_BESIDE) or 0, _count(reported, *_WRITTEN_BESIDE) or 0
    # LiteLLM keeps Anthropic's fields after it has added them to `prompt_tokens`.
    if "prompt_tokens" not in reported and (read_beside or written_beside):
        prompt = (prompt or 0) + read_beside + written_beside
    details = next((reported[name] for name in _COMPLETION_DETAILS if reported.get(name)), None)
    reasoning = _count(details, "reasoning_tokens", "reasoning") or 0
    if thoughts := _count(reported, "thoughtsTokenCount"):
        completion, reasoning = (completion or 0) + thoughts, thoughts
    return Usage(prompt, completion, cached or read_beside, written or written_beside, reasoning)


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**28


def _count(fields: Any, *names: str) -> int | None:
    if not isinstance(fields, dict):
        return None
    return next((fields[name] for name in names if is_count(fields.get(name))), None)
