"""One vLLM server: which weights are ready on it, and calls that outlive its restart. It belongs to one event loop."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tuneloop.backends.vllm import adapters, probes
from tuneloop.backends.vllm.client import Client, ServerChanged
from tuneloop.backends.vllm.decoding import ConstrainedDecoding
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import VllmServer
from tuneloop.models.errors import too_long
from tuneloop.models.interface import Engine, Reply, Sampling, Weights
from tuneloop.models.partial_answer import PartialAnswer
from tuneloop.prompts.conversation import Prompt
from tuneloop.store import checksums

# How long a failure to get weights ready stands, so that not every call reads and loads them again.
FAILURE_CACHE_SECONDS = 5.0

_log = logging.getLogger(__name__)


class ServedModel(NamedTuple):
    """The name under which vLLM serves a model, and its context length."""

    name: str
    context: int


class Backend:
    """Loads and checks weights on one vLLM server, and gets answers from them."""

    def __init__(self, settings: VllmServer, local: Engine) -> None:
        self.settings, self.client, self._local = settings, Client(settings), local
        self._ready: dict[Weights, asyncio.Task[ServedModel]] = {}
        # By the adapter's prefix, so that an unloading does not pass a loading that would undo it.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def answer(
        self, weights: Weights, prompt: Prompt, sampling: Sampling, on_text: Callable[[str], None] | None = None
    ) -> Reply:
        answer = await asyncio.to_thread(PartialAnswer, weights, prompt, sampling)
        decoding = ConstrainedDecoding(self.client, answer, sampling, on_text)
        with suppress(ServerChanged):
            return await self._attempt(weights, answer, decoding)
        return await self._attempt(weights, answer, decoding)

    async def drop(self, adapter: str) -> None:
        """Removes the copy even if vLLM does not answer."""
        prefix = adapters.prefix_of(adapter)
        async with self._locks[prefix]:
            self._ready = {weights: task for weights, task in self._ready.items() if weights.adapter != adapter}
            try:
                # vLLM goes first where it can, so that it takes no new call for files that are gone.
                async with asyncio.timeout(1):
                    for name in await self.client.models():
                        if name.startswith(prefix):
                            await self.client.unload(name)
            finally:
                await asyncio.to_thread(adapters.remove, self.settings, adapter)

    async def _attempt(self, weights: Weights, answer: PartialAnswer, decoding: ConstrainedDecoding) -> Reply:
        if weights not in self._ready:
            self._ready[weights] = asyncio.create_task(self._prepare(weights))
            self._ready[weights].add_done_callback(lambda task: self._expire_failure(weights, task))
        ready = self._ready[weights]
        try:
            # Others wait for the same task, so a caller that leaves does not cancel it.
            name, context = await asyncio.shield(ready)
            if len(answer.tokens) >= context:
                limit = f"vLLM takes {context} with the answer"
                raise too_long(answer.prompt_length, context, limit, "vLLM's --max-model-len")
            answer.max_length = min(answer.max_length, context)
            return await decoding.finish(name)
        except ServerChanged:
            self._forget(weights, ready)
            raise

    async def _prepare(self, weights: Weights) -> ServedModel:
        listed = await self.client.models()
        name, context = probes.find_base(self.client, weights.base, listed)
        found = plain = await probes.check_base(self.client, weights, name)
        if weights.adapter:
            name = await self._load(weights.adapter)
            found = await probes.first_token_logprobs(self.client, weights, name)
            probes.require_change(self.client, name, found, plain)
        if self.settings.compare_with_local:
            await probes.require_agreement(self.client, self._local, weights, found)
        return ServedModel(name, context)

    async def _load(self, adapter: str) -> str:
        async with self._locks[adapters.prefix_of(adapter)]:
            await asyncio.to_thread(checksums.verify, Path(adapter))
            name = await asyncio.to_thread(adapters.name_of, adapter)
            try:
                path = await asyncio.to_thread(adapters.publish, self.settings, adapter, name)
            except OSError as error:
                problem = f"gets no copy of the adapter ({error.strerror}); check its adapters_folder"
                raise self.client.misconfigured(problem) from None
            await self.client.load(name, path)
            return name

    def _expire_failure(self, weights: Weights, task: asyncio.Task[ServedModel]) -> None:
        if not task.cancelled() and (error := task.exception()):
            if isinstance(error, RequestError) and error.code == "VLLM_MISCONFIGURED":
                _log.warning("%s", error.message)  # A takeover passes such calls on, and nobody would see why.
            task.get_loop().call_later(FAILURE_CACHE_SECONDS, self._forget, weights, task)

    def _forget(self, weights: Weights, task: asyncio.Task[ServedModel]) -> None:
        if self._ready.get(weights) is task:
            del self._ready[weights]
