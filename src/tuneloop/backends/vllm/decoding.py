"""Writes an answer with vLLM's tokens, under tuneloop's own constraints.

vLLM takes its log-probabilities after a grammar's mask, so a forced answer would look certain. It is therefore given
no grammar. It writes freely, and each token is checked here. At one that is not allowed the request is dropped, that
token alone is asked for again, by means that leave its log-probability as it was, and vLLM goes on from there.
"""

from collections.abc import Callable
from contextlib import aclosing
from typing import Any

import numpy as np

from tuneloop.backends.vllm.client import Client, Token
from tuneloop.models.errors import engine_error
from tuneloop.models.grammar import Mask
from tuneloop.models.interface import GREEDY_BELOW, Reply, Sampling
from tuneloop.models.partial_answer import PartialAnswer
from tuneloop.models.renderer import Renderer

# vLLM's limit on each of `allowed_token_ids` and `logit_bias`.
MAX_LISTED_TOKENS = 1024
_TRIES = 8
_BANNED = -100


def request_for(model: str, tokens: list[int], sampling: Sampling, renderer: Renderer) -> dict[str, Any]:
    """It names every setting, because vLLM takes one that is left out from the model's generation_config.json."""
    return {
        "model": model,
        "prompt": list(tokens),
        "temperature": sampling.temperature if sampling.top_p > 0 and sampling.temperature >= GREEDY_BELOW else 0,
        "top_p": sampling.top_p or 1,
        "top_k": min(sampling.top_k or 0, renderer.architecture.vocab_size),
        "min_p": 0,
        "repetition_penalty": 1,
        "presence_penalty": sampling.presence_penalty,
        "frequency_penalty": sampling.frequency_penalty,
        "ignore_eos": True,
        "stop_token_ids": sorted(renderer.end_tokens),
    }


class ConstrainedDecoding:
    """One answer's requests to vLLM. Its state is in `answer`, so after an error it goes on where it was."""

    def __init__(
        self, client: Client, answer: PartialAnswer, sampling: Sampling, on_text: Callable[[str], None] | None
    ) -> None:
        """Without `on_text` nobody is waiting, and vLLM is asked to let others go first."""
        self._client, self._answer, self._sampling, self._on_text = client, answer, sampling, on_text
        self._requests = 0

    async def finish(self, model: str) -> Reply:
        answer = self._answer
        while True:
            request = self._request(model) | {"max_tokens": answer.max_length - len(answer.tokens)}
            async with aclosing(self._client.tokens(request)) as tokens:
                async for token in tokens:
                    allowed = answer.allowed(self._known(token).id)
                    if allowed is not None and not allowed[token.id]:
                        break
                    if reply := self._add(token):
                        return reply
                else:
                    continue  # vLLM has a limit of its own on the length of an answer.
            if reply := self._add(await self._one_of(model, allowed, token.id)):
                return reply

    async def _one_of(self, model: str, allowed: Mask, refused: int) -> Token:
        choices = np.flatnonzero(allowed)
        if len(choices) > MAX_LISTED_TOKENS:
            # Too many to list, as inside a JSON string. What the model prefers to them is banned instead.
            banned = [refused, *np.flatnonzero(~allowed)[:MAX_LISTED_TOKENS].tolist()]
            for _ in range(_TRIES):
                token = await self._one(model, logit_bias=dict.fromkeys(map(str, banned[:MAX_LISTED_TOKENS]), _BANNED))
                if allowed[token.id]:
                    return token
                banned.insert(0, token.id)
        # A vocabulary begins with single bytes and its commonest pieces, so any text can still be written.
        token = await self._one(model, allowed_token_ids=choices[:MAX_LISTED_TOKENS].tolist())
        if not allowed[token.id]:
            raise self._client.misconfigured("ignores allowed_token_ids; check its version and its options")
        return token

    async def _one(self, model: str, **fields: Any) -> Token:
        return self._known(await self._client.one_token(self._request(model) | fields))

    def _request(self, model: str) -> dict[str, Any]:
        request = request_for(model, self._answer.tokens, self._sampling, self._answer.renderer)
        if self._sampling.seed is not None:
            # With one seed throughout, each request would repeat the draws of the first.
            request["seed"] = (self._sampling.seed + self._requests * 2**32) % 2**63
        self._requests += 1
        return request | {"priority": 0 if self._on_text else 1}

    def _known(self, token: Token) -> Token:
        if not 0 <= token.id < self._answer.renderer.architecture.vocab_size:
            raise engine_error("vLLM wrote a token that the model does not have")
        return token

    def _add(self, token: Token) -> Reply | None:
        text, reply = self._answer.add(*token)
        if text and self._on_text:
            self._on_text(text)
        return reply
