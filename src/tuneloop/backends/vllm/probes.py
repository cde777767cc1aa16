"""The checks that vLLM must pass before it takes traffic. Each catches what would be a quietly wrong answer."""

import asyncio
import os
import re
from statistics import fmean
from typing import Any

from tuneloop.backends.vllm.client import Client, ModelCard
from tuneloop.backends.vllm.decoding import request_for
from tuneloop.base.errors import RequestError
from tuneloop.models.interface import Base, Engine, Sampling, Weights
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Prompt

_SENTENCE = "Seven quiet owls judged 42 boxes of amazing figs"
# A tool keeps a closed set out of it, and leaves the first token free.
_TOOLS = [{"type": "function", "function": {"name": "wait"}}]
_QUESTIONS = ("Name a colour.", "17 + 25?", "Où est Paris ?", "Write a poem.")
_PROMPTS = [Prompt([{"role": "user", "content": question}], tools=_TOOLS) for question in _QUESTIONS]
_ONE_TOKEN = Sampling(max_tokens=1)
_NO_CHANGE = 1e-5
# The mean difference in log-probability that another precision can explain.
_ROUNDING = 0.15


def find_base(client: Client, base: Base, listed: dict[str, ModelCard]) -> tuple[str, int]:
    """Its name in vLLM, and the context that vLLM gives it."""
    for name, (source, context) in listed.items():
        if context is None or name.lower() != base.id.lower():
            continue
        from_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and source.lower() != name.lower()
        snapshot = re.search(r"/snapshots/([0-9a-f]{40})", source)
        if not base.path and (from_hub or (snapshot and snapshot[1] != base.revision)):
            raise client.misconfigured(f"serves {source} under that name; start it with {base.id} at {base.revision}")
        return name, context
    served = ", ".join(name for name, card in listed.items() if card.context is not None)[:200]
    raise client.misconfigured(f"serves {served or 'no model'}; start it with that model, under that name")


async def check_base(client: Client, weights: Weights, name: str) -> list[float]:
    """Checks vLLM's tokenizer and log-probabilities, and returns the base model's `first_token_logprobs`."""
    renderer = renderer_for(weights.base, weights.rendering)
    tokens = renderer.tokenizer.encode(_SENTENCE, add_special_tokens=False).ids
    if _SENTENCE not in await client.detokenize(name, tokens):
        raise client.misconfigured("does not read tokens as that model's tokenizer does; start it with that model")
    found = await first_token_logprobs(client, weights, name)
    # No model is sure that an answer is empty, unless it is asked after all else has been forbidden.
    forced = await _first(client, weights, name, _PROMPTS[0], allowed_token_ids=[renderer.end_token])
    if forced > -_NO_CHANGE or max(found) > 0:
        raise client.misconfigured("does not give plain log-probabilities; start it with --logprobs-mode raw_logprobs")
    return found


async def first_token_logprobs(client: Client, weights: Weights, name: str) -> list[float]:
    """The best first token's log-probability for each prompt, which a near tie moves no more than rounding does."""
    # One at a time, because rounding depends on what else is in the batch.
    return [await _first(client, weights, name, prompt) for prompt in _PROMPTS]


def require_change(client: Client, name: str, adapted: list[float], plain: list[float]) -> None:
    if _distance(adapted, plain) < _NO_CHANGE:
        raise client.misconfigured(f"loaded {name}, and it changes nothing; check its LoRA options and its log")


async def require_agreement(client: Client, local: Engine, weights: Weights, found: list[float]) -> None:
    expected = []
    for reply in await asyncio.to_thread(local.answer_all, weights, _PROMPTS, _ONE_TOKEN, lambda: True):
        if isinstance(reply, RequestError):
            raise reply
        expected.append(reply.logprob or 0.0)
    if (distance := _distance(found, expected)) > _ROUNDING:
        raise client.misconfigured(
            f"differs from the local engine by {distance:.2f} in log-probability;"
            f" start it with {weights.base.id} at {weights.base.revision}, unquantised"
        )


async def _first(client: Client, weights: Weights, name: str, prompt: Prompt, **fields: Any) -> float:
    renderer = renderer_for(weights.base, weights.rendering)
    request = request_for(name, renderer.prompt_tokens(prompt), _ONE_TOKEN, renderer)
    # A new salt keeps vLLM's cache out of it, which would round differently.
    return (await client.one_token(request | fields | {"cache_salt": os.urandom(16).hex()})).logprob


def _distance(first: list[float], second: list[float]) -> float:
    return fmean(abs(a - b) for a, b in zip(first, second, strict=True))
