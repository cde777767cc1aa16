"""What becomes of one call: a sample, a counted miss, or nothing. No fault in here reaches the caller."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from tuneloop.base.errors import Invalid, RequestError, TooLarge, Unavailable
from tuneloop.base.ids import new_id
from tuneloop.gateway import thread_pools
from tuneloop.gateway.call import Call, Header
from tuneloop.gateway.write_queue import WriteQueue
from tuneloop.installation import Installation
from tuneloop.models.interface import Reply
from tuneloop.operations.call_records import Miss
from tuneloop.pipelines.model_names import Served
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats.broken_answers import why_broken
from tuneloop.providers.formats.readers import ReplyReader
from tuneloop.samples import capture, hashes, sources
from tuneloop.samples.capture import MAX_NAME_LENGTH, MAX_SAMPLE_BYTES, NewSample, SampleRows
from tuneloop.samples.schema_0001 import prompts as schema_0001
from tuneloop.takeover.daily_totals import RoutedCall

Reason = Literal["no_pipeline", "too_large", "incomplete", "spool_full"]

MAX_SLUGS = 16
_MAX_SLUG_SHOWN = 64
# A larger sample is redacted in a thread, so that other calls go on meanwhile.
_INLINE_BYTES = 32 * 2**10
_LOOK_UP_SECONDS = 2.0

_log = logging.getLogger(__name__)


class Recording:
    """Only the first of `keep_heard`, `keep_reply`, `miss` and `drop` counts. They return once it is stored."""

    def __init__(
        self, installation: Installation, recorder: WriteQueue, call: Call, routing: RoutedCall | None = None
    ) -> None:
        self.room = 0  # How much of the answer is worth holding on to.
        self._sample_id: str | None = None
        self._announced = ""
        self._installation = installation
        self._recorder = recorder
        self._call = call
        self._routing = routing
        self._conversation_id = conversation_id_of(call)
        self._request_id = _identifier(call, b"x-loop-request-id") or _identifier(call, b"idempotency-key")
        self._settled = False
        slugs, prompt = _slugs(call), _readable_prompt(call)
        if routing:  # A call to a takeover names its pipeline.
            slugs = list(dict.fromkeys([routing.slug, *slugs]))
        try:
            consent = sources.gateway_consent(
                installation.db, call.workspace_id, slugs, call.model, self._conversation_id, prompt
            )
        except Unavailable:
            self._misses, self._counted_under = [], list(map(self._shown, slugs))
            return
        self._misses = self._as_misses(list(map(self._shown, consent.unknown_slugs)), "no_pipeline")
        self._counted_under = []
        if consent.source:
            self._counted_under = consent.slugs or [consent.source]
        if consent.source and prompt:
            self._source, self._tags, self._prompt = consent.source, consent.tags, prompt
            self.room = MAX_SAMPLE_BYTES

    @property
    def headers(self) -> list[Header]:
        return [(b"x-loop-sample-id", self._sample_id.encode())] if self._sample_id else []

    def announce(self) -> list[Header]:
        """The headers of a stream. Its ID is new, since only the answer will show whether the call is a repeat."""
        if self.room:
            self._sample_id = self._announced = new_id("smp")
            self._installation.unsaved.announced.add(self._announced)  # Feedback can come before the stream ends.
        return self.headers

    def close(self) -> None:
        self._installation.unsaved.announced.discard(self._announced)

    async def keep_heard(self, heard: ReplyReader) -> bool:
        return await self._keep(
            heard.answer,
            heard.finished,
            model_version=heard.model and heard.model[:MAX_NAME_LENGTH],
            prompt_tokens=heard.prompt_tokens,
            completion_tokens=heard.completion_tokens,
        )

    async def keep_reply(self, reply: Reply, served: Served) -> bool:
        return await self._keep(
            lambda: reply.answer,
            reply.finish != "length",
            model_version=served.label,
            answered_by=served.training_id,
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
        )

    async def miss(self, reason: Reason) -> None:
        if not self._settled:
            self._settled = True
            misses = self._misses + self._as_misses(self._counted_under, reason)
            if misses or self._routing:  # A takeover also counts the calls that its source does not save.
                await self._recorder.record(misses, None, [], self._routing)

    def drop(self) -> None:
        """For a call that failed, and so has no answer to lose."""
        self._settled, self.room = True, 0

    async def _keep(self, read_answer: Callable[[], Answer], finished: bool, **facts: Any) -> bool:
        if self._settled:
            return False
        reason: Reason = "incomplete"
        sample = None
        try:
            if self.room and (answer := read_answer()) and finished and not why_broken(self._prompt, answer):
                sample = await self._prepare(answer, facts)
        except TooLarge:
            reason = "too_large"
        except RequestError:
            pass
        except Exception as error:
            _log.error("A sample could not be prepared: %s", type(error).__name__)  # Its words might quote the text.
        if sample is None:
            await self.miss(reason)
            return False
        self._settled, self._sample_id = True, sample.id
        return await self._recorder.record(
            self._misses, sample, self._as_misses(self._counted_under, "spool_full"), self._routing
        )

    async def _prepare(self, answer: Answer, facts: dict[str, Any]) -> SampleRows:
        call = self._call
        new = NewSample(
            call.workspace_id,
            self._source,
            self._prompt,
            answer,
            id=self._sample_id,
            model=call.model,
            route=self._routing.route if self._routing else None,
            conversation_id=self._conversation_id,
            request_id=self._request_id,
            latency_ms=round((time.monotonic() - call.began) * 1000),
            tags=self._tags,
            **facts,
        )
        if self._installation.has_keys_0001:
            new = await self._with_old_keys(new)
        size = len(call.raw) + len(answer.text) + sum(len(made["function"]["arguments"]) for made in answer.tool_calls)
        if size > _INLINE_BYTES:
            return await thread_pools.redacting.run(
                size, lambda: capture.prepare(self._installation.redactor, self._installation.secret, new)
            )
        # Calls that end together are then prepared one after another, with the code in the processor's cache.
        await asyncio.sleep(0)
        return capture.prepare(self._installation.redactor, self._installation.secret, new)

    async def _with_old_keys(self, new: NewSample) -> NewSample:
        """A database that is away must not hold up the call, nor lose it."""
        size, look_up = len(self._call.raw), partial(schema_0001.with_old_keys, self._installation, new)
        found = thread_pools.looking_up.run(size, look_up) if size > _INLINE_BYTES else asyncio.to_thread(look_up)
        with suppress(TimeoutError, Unavailable):
            return await asyncio.wait_for(found, _LOOK_UP_SECONDS)
        return new

    def _as_misses(self, slugs: list[str], reason: Reason) -> list[Miss]:
        return [(self._call.workspace_id, slug, reason) for slug in slugs]

    def _shown(self, slug: str) -> str:
        """What names no pipeline can be anything, even a key pasted into the wrong header."""
        return str(self._installation.redactor.json(slug).value)[:_MAX_SLUG_SHOWN]


def conversation_id_of(call: Call) -> str | None:
    return _identifier(call, b"x-loop-conversation-id")


def _readable_prompt(call: Call) -> Prompt | None:
    try:
        return call.prompt()
    except Invalid:
        return None


def _slugs(call: Call) -> list[str]:
    named = call.headers.get(b"x-loop-pipeline", b"").decode(errors="replace").lower().split(",")
    return [slug[:MAX_NAME_LENGTH] for slug in dict.fromkeys(map(str.strip, named)) if slug][:MAX_SLUGS]


def _identifier(call: Call, header: bytes) -> str | None:
    value = call.headers.get(header, b"").decode(errors="replace").strip()
    return hashes.digest(value) if len(value) > MAX_NAME_LENGTH else value or None
