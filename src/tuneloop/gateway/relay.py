"""Passes a call to an upstream, and its reply back unchanged."""

import asyncio

import aiohttp

from tuneloop.base.settings import Upstream
from tuneloop.gateway import headers
from tuneloop.gateway.call import Call, Header, Responder, answered_by, error_event
from tuneloop.gateway.recording import Recording
from tuneloop.providers import upstream as upstreams
from tuneloop.providers.formats.sse import EventReader


class Relay:
    def __init__(self, call: Call, upstream: Upstream, out: Responder, recording: Recording) -> None:
        self._call = call
        self._upstream = upstream
        self._out = out
        self._recording = recording
        self._heard = call.api.reader(recording.room, call.body)
        self._events_sent = 0

    async def run(self, session: aiohttp.ClientSession) -> None:
        call = self._call
        sent = headers.for_upstream(call.headers)
        try:
            response = await upstreams.post(session, self._upstream, call.api, call.raw, sent, call.query)
        except upstreams.HTTP_ERRORS as fault:
            raise upstreams.failure(self._upstream, fault) from None
        # Leaving this block early closes the connection, which is how an upstream learns of a hang-up.
        async with response:
            passed = [*headers.for_caller(response), answered_by(call.model)]
            if response.status != 200:
                self._recording.drop()
            try:
                await (self._stream if self._is_stream(response) else self._whole)(response, passed)
            except upstreams.HTTP_ERRORS as fault:
                await self._recording.miss("incomplete")
                raise upstreams.failure(self._upstream, fault) from None

    def _is_stream(self, response: aiohttp.ClientResponse) -> bool:
        kind = response.headers.get("content-type", "").lower()
        mislabelled = self._call.streamed and "json" not in kind and "html" not in kind
        return response.status == 200 and ("text/event-stream" in kind or mislabelled)

    async def _whole(self, response: aiohttp.ClientResponse, passed: list[Header]) -> None:
        body = await upstreams.read_up_to_limit(response)
        if len(body) > upstreams.MAX_HELD_BYTES:
            await self._out.start(response.status, passed)
            await self._pass_unread(response, body)
            return
        if self._recording.room:
            self._heard.add_whole(body)
        saved = await self._recording.keep_heard(self._heard)
        await self._out.whole(response.status, passed + self._recording.headers if saved else passed, body)

    async def _stream(self, response: aiohttp.ClientResponse, passed: list[Header]) -> None:
        """Only whole events go out, so that an error event can follow a cut at any byte."""
        await self._out.start(response.status, passed + self._recording.announce())
        reader, heard = EventReader(), self._heard
        try:
            while chunk := await response.content.readany():
                await self._pass_events(reader, chunk)
                if reader.held_bytes > upstreams.MAX_HELD_BYTES:
                    await self._pass_huge_event(response, reader.rest().raw)
                    return
            fault, rest = None, reader.rest()
            heard.add_event(b"" if heard.ended else rest.data)
            # A stream may close without its last blank line, but not in the middle of an event's JSON.
            whole = heard.ended or (heard.may_end and (not rest.raw.strip() or rest.data.endswith(b"}")))
        except upstreams.HTTP_ERRORS as error:
            fault, rest, whole = error, reader.rest(), heard.ended
        except asyncio.CancelledError:
            if heard.may_end:  # The caller left once it had the whole answer.
                await self._recording.keep_heard(heard)
            raise
        if whole:
            await self._recording.keep_heard(heard)
            await self._out.end(rest.raw)
        else:
            await self._recording.miss("incomplete")
            await self._out.end(self._cut_event(fault))

    async def _pass_events(self, reader: EventReader, chunk: bytes) -> None:
        events = reader.feed(chunk)
        for event in events:
            if event.data and not self._heard.ended:
                self._heard.add_event(event.data)
                self._events_sent += 1
        if self._heard.ended:
            await self._recording.keep_heard(self._heard)
        await self._out.write(b"".join(event.raw for event in events))

    async def _pass_huge_event(self, response: aiohttp.ClientResponse, start: bytes) -> None:
        try:
            await self._pass_unread(response, start)
        except upstreams.HTTP_ERRORS as fault:
            await self._out.end(b"\n\n" + self._cut_event(fault))

    async def _pass_unread(self, response: aiohttp.ClientResponse, start: bytes) -> None:
        await self._recording.miss("too_large")
        await self._out.write(start)
        async for piece in response.content.iter_any():
            await self._out.write(piece)
        await self._out.end()

    def _cut_event(self, fault: Exception | None) -> bytes:
        return error_event(self._call.api, upstreams.failure(self._upstream, fault), self._events_sent)
