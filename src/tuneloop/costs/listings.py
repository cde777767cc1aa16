"""Finds a model in the price list that ships with genai-prices, by the name that a log or an app gives it.

The list matches loosely, so that `deepseek-r1:8b` on a laptop would get the price of DeepSeek's API. Here a name must
tell who bills for it, and may differ from a listed one only by a date or a revision.
"""

import re
from dataclasses import astuple
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_MAX_NAME_LENGTH = 256
# LiteLLM's prefixes, and the IDs of those providers in the list.
_HOSTS = {
    "azure": "azure",
    "azure_ai": "azure",
    "bedrock": "aws",
    "bedrock_converse": "aws",
    "cerebras": "cerebras",
    "cohere": "cohere",
    "cohere_chat": "cohere",
    "databricks": "databricks",
    "fireworks_ai": "fireworks",
    "gemini": "google",
    "groq": "groq",
    "mistral": "mistral",
    "moonshot": "moonshotai",
    "novita": "novita",
    "openrouter": "openrouter",
    "perplexity": "perplexity",
    "together_ai": "together",
    "vertex_ai": "google",
    "vertex_ai_beta": "google",
}
# Names that only one provider uses. Open weights are not among them: anyone may serve those, at any price.
_OWN_NAMES = {
    "openai": r"(ft:)?gpt-(?!oss)|chatgpt-|codex-|o\d",
    "google": r"gemini-|claude-.*@",
    "anthropic": r"claude-",
    "aws": r"([a-z]+\.){1,2}[a-z]",  # Such as `amazon.nova-pro-v1:0`, or with a region before it.
    "x-ai": r"grok-",
    "deepseek": r"deepseek-(chat|reasoner)$",
    "mistral": r"[a-z\d-]*(stral|xtral)[a-z\d-]*-latest$|(mistral-(large|medium|small)|codestral)-\d{4}$",
    "cohere": r"command-.*-\d\d-\d{4}$",
    "groq": r"llama-.*-(versatile|instant)$",
    "fireworks": r"accounts/fireworks/",
}
# These say who made a model or how it was called. `openai/` can also be any server with OpenAI's API.
_PATH = re.compile(
    r"^(?:(?:openai|anthropic|google|x-ai|xai|mistralai|deepseek|models|converse|invoke|responses)/"
    r"|(?:projects/[^/]+/locations/[^/]+/)?publishers/[^/]+/"
    r"|arn:aws:bedrock:[^/]+:(?:inference-profile|foundation-model)/)+"
)
_FINE_TUNE = re.compile(r"ft:[^:]+|.+\.ft-")  # What follows is the owner's.
_DATE = re.compile(r"[-@](?:\d{4}-\d\d-\d\d|\d{8})$")
_REVISION_OR_REGION = re.compile(
    r"[-@](?:\d\d-\d\d(?:\d\d)?|\d{4}|\d{8}|00\d|v\d+(?::\d+)?|latest|preview)(?![a-z\d])"
    r"|^(?:(?:us|eu|apac|au|jp|ca|in|global)\.)"
)
_WORD = re.compile(r"[a-z\d]+")


def find(name: str) -> "ModelInfo | None":
    if len(name) > _MAX_NAME_LENGTH:
        return None
    provider_id, name = _split(name.strip().lower())
    if provider_id is None:
        return None
    # Its data takes a fifth of a second to load. Only its updater, which is never started, goes online.
    from genai_prices.data import providers

    if fine_tune := _FINE_TUNE.match(name):
        name = fine_tune[0]
    provider = next((provider for provider in providers if provider.id == provider_id), None)
    model = provider.find_model(name, all_providers=providers) if provider else None
    if model is None or (fine_tune and "ft" not in _WORD.findall(model.id)):
        return None
    listed = _WORD.findall(f"{model.id} {astuple(model.match)}".lower())
    return model if set(_WORD.findall(_REVISION_OR_REGION.sub("", name))) <= set(listed) else None


def short_name(name: str) -> str:
    """Without its maker and date, unless that changes which price it has: `gpt-4o` for `openai/gpt-4o-2024-08-06`."""
    short = _DATE.sub("", _PATH.sub("", name))
    return short if find(short) is find(name) else name


def _split(name: str) -> tuple[str | None, str]:
    """The ID of the provider that bills for a model, and its name there."""
    prefix, _, rest = name.partition("/")
    if rest and (host := _HOSTS.get(prefix)):
        return host, _PATH.sub("", rest) if host in ("aws", "azure", "google") else rest
    name = _PATH.sub("", name)
    return next((provider for provider, pattern in _OWN_NAMES.items() if re.match(pattern, name)), None), name
