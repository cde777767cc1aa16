"""A span's token counts, under the names of every convention."""

from tuneloop.importing.logs.spans.span import Span
from tuneloop.providers.formats.usage import Usage

_PROMPT = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
)
_COMPLETION = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
)
_TOTAL = ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total", "ai.usage.totalTokens")
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.inputTokenDetails.cacheReadTokens",
    "ai.usage.cachedInputTokens",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
)
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
    "ai.usage.outputTokenDetails.reasoningTokens",
    "ai.usage.reasoningTokens",
)


def read(span: Span) -> Usage:
    prompt, completion = span.count(*_PROMPT), span.count(*_COMPLETION)
    cached, written = span.count(*_CACHE_READ) or 0, span.count(*_CACHE_WRITE) or 0
    if prompt is not None:
        # Not every instrumentation adds the tokens that Anthropic and Bedrock count beside the prompt's.
        whole = prompt + cached + written
        if cached + written > prompt or span.count(*_TOTAL) == whole + (completion or 0):
            prompt = whole
    return Usage(prompt, completion, cached, written, span.count(*_REASONING) or 0)
