"""A call to a pipeline that stands in front of a paid model. No byte is sent before it is settled who answers."""

import asyncio
import logging
import random
import time
from contextlib import aclosing
from dataclasses import dataclass

from tuneloop.conversation import Prompt
from tuneloop.errors import Invalid, Refusal
from tuneloop.gateway.call import Call
from tuneloop.gateway.local import LocalRequest
from tuneloop.installation import Installation
from tuneloop.models.interface import Reply, Sampling, Weights
from tuneloop.takeover import contexts, soundness
from tuneloop.takeover.fronts import Front
from tuneloop.takeover.ledger import Route, Routing

PATIENCE_SECONDS = 30.0

draw = random.Random().random

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    routing: Routing
    reply: Reply | None = None  # The version's, where it keeps the call.


async def choose(site: Installation, front: Front, call: Call) -> Choice:
    whose = (front.pipeline.id, front.pipeline.slug, front.takeover.model)

    def passed_on(route: Route, context: str = "", seconds: float = 0) -> Choice:
        return Choice(Routing(*whose, route, context, seconds))

    try:
        request = LocalRequest(call)
    except Refusal:
        return passed_on("unsupported")
    if request.prompt.has_media:
        return passed_on("unsupported")
    context, mode, gate = contexts.of(request.prompt), front.takeover.mode, front.gate
    if draw() < front.audit_share:
        return passed_on("audit", context)
    if front.version is None or mode == "shadow":
        return passed_on("shadow" if front.version else "no_version")
    if not gate.knows(context):
        return passed_on("changed_context")
    if not gate.keeps(context, confidence=0, mode=mode):
        return passed_on("no_threshold")

    sampling, began = request.sampling, time.monotonic()
    if mode == "guarded":
        sampling = Sampling(min(front.max_tokens, sampling.max_tokens or front.max_tokens), stop=sampling.stop)
    tried = await _try(site, front.version.weights, request.prompt, sampling)
    seconds = time.monotonic() - began
    if not isinstance(tried, Reply):
        return passed_on(tried, seconds=seconds)
    if not gate.keeps(context, tried.logprob, mode):
        return passed_on("unsure", seconds=seconds)
    usage = (seconds, tried.prompt_tokens, tried.completion_tokens)
    return Choice(Routing(*whose, "kept", context, *usage), tried)


async def _try(site: Installation, weights: Weights, prompt: Prompt, sampling: Sampling) -> Reply | Route:
    try:
        async with asyncio.timeout(PATIENCE_SECONDS), aclosing(site.engine.stream(weights, prompt, sampling)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Reply):
                    return await asyncio.to_thread(soundness.flaw, prompt, piece) or piece
    except Invalid:
        return "unsupported"
    except (Refusal, TimeoutError):
        pass
    except Exception as error:
        _log.error("The engine broke, and the call was passed on: %s", type(error).__name__)
    return "engine"
