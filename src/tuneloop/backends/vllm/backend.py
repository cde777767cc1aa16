"""One vLLM server: which weights are ready on it, and calls that outlive its restart. It belongs to one event loop."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tuneloop.backends.vllm import probes, shelf
from tuneloop.backends.vllm.client import Changed, Client
from tuneloop.backends.vllm.decoding import Decoding
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import VllmServer
from tuneloop.models.draft import Draft
from tuneloop.models.interface import Engine, Reply, Sampling, Weights
from tuneloop.models.too_long import too_long
from tuneloop.prompts.conversation import Prompt
from tuneloop.store import checksums

# How long a failure to get weights ready stands, so that not every call reads and loads them again.
REFUSAL_SECONDS = 5.0

_log = logging.getLogger(__name__)


class Served(NamedTuple):
    name: str
    context: int


class Backend:
    def __init__(self, settings: VllmServer, local: Engine) -> None:
        self.settings, self.client, self._local = settings, Client(settings), local
        self._ready: dict[Weights, asyncio.Task[Served]] = {}
        # By the adapter's prefix, so that an unloading does not pass a loading that would undo it.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def answer(
        self, weights: Weights, prompt: Prompt, sampling: Sampling, on_text: Callable[[str], None] | None = None
    ) -> Reply:
        draft = await asyncio.to_thread(Draft, weights, prompt, sampling)
        decoding = Decoding(self.client, draft, sampling, on_text)
        with suppress(Changed):
            return await self._attempt(weights, draft, decoding)
        return await self._attempt(weights, draft, decoding)

    async def drop(self, adapter: str) -> None:
        """Removes the copy even if vLLM does not answer."""
        prefix = shelf.prefix_of(adapter)
        async with self._locks[prefix]:
            self._ready = {weights: task for weights, task in self._ready.items() if weights.adapter != adapter}
            try:
                # vLLM goes first where it can, so that it takes no new call for files that are gone.
                async with asyncio.timeout(1):
                    for name in await self.client.models():
                        if name.startswith(prefix):
                            await self.client.unload(name)
            finally:
                await asyncio.to_thread(shelf.withdraw, self.settings, adapter)

    async def _attempt(self, weights: Weights, draft: Draft, decoding: Decoding) -> Reply:
        if weights not in self._ready:
            self._ready[weights] = asyncio.create_task(self._prepare(weights))
            self._ready[weights].add_done_callback(lambda task: self._expire_failure(weights, task))
        ready = self._ready[weights]
        try:
            # Others wait for the same task, so a caller that leaves does not cancel it.
            name, context = await asyncio.shield(ready)
            if len(draft.tokens) >= context:
                limit = f"vLLM takes {context} with the answer"
                raise too_long(draft.prompt_length, context, limit, "vLLM's --max-model-len")
            draft.longest = min(draft.longest, context)
            return await decoding.finish(name)
        except Changed:
            self._forget(weights, ready)
            raise

    async def _prepare(self, weights: Weights) -> Served:
        listed = await self.client.models()
        name, context = probes.find_base(self.client, weights.base, listed)
        found = plain = await probes.check_base(self.client, weights, name)
        if weights.adapter:
            name = await self._load(weights.adapter)
            found = await probes.readings(self.client, weights, name)
            probes.require_change(self.client, name, found, plain)
        if self.settings.compare_with_local:
            await probes.require_agreement(self.client, self._local, weights, found)
        return Served(name, context)

    async def _load(self, adapter: str) -> str:
        async with self._locks[shelf.prefix_of(adapter)]:
            await asyncio.to_thread(checksums.verify, Path(adapter))
            name = await asyncio.to_thread(shelf.name_of, adapter)
            try:
                path = await asyncio.to_thread(shelf.offer, self.settings, adapter, name)
            except OSError as error:
                problem = f"gets no copy of the adapter ({error.strerror}); check its adapters_folder"
                raise self.client.misconfigured(problem) from None
            await self.client.load(name, path)
            return name

    def _expire_failure(self, weights: Weights, task: asyncio.Task[Served]) -> None:
        if not task.cancelled() and (error := task.exception()):
            if isinstance(error, RequestError) and error.code == "VLLM_MISCONFIGURED":
                _log.warning("%s", error.message)  # A takeover passes such calls on, and nobody would see why.
            task.get_loop().call_later(REFUSAL_SECONDS, self._forget, weights, task)

    def _forget(self, weights: Weights, task: asyncio.Task[Served]) -> None:
        if self._ready.get(weights) is task:
            del self._ready[weights]
