"""The routes that exporters post to."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from tuneloop.base.errors import Unavailable
from tuneloop.gateway.recording import slugs_in
from tuneloop.gateway.tracing import exports
from tuneloop.gateway.tracing.exports import Exporter
from tuneloop.gateway.tracing.intake import Intake, Outcome
from tuneloop.gateway.tracing.takeovers import Takeovers
from tuneloop.gateway.write_queue import WriteQueue
from tuneloop.installation import Installation
from tuneloop.store.queries import batches
from tuneloop.takeover.directory import Directory

OTLP_PATH, LITELLM_PATH = PATHS = "/v1/traces", "/v1/litellm"

# The queue is written in order, so a call through the gateway waits behind as many as this.
_QUEUED_AT_A_TIME = 200
_NO_ROOM = "The database is away and the spool is full. Send the export again later."

# One, so that only one export at a time is expanded, and the event loop shares the GIL with no more than that.
_THREAD = ThreadPoolExecutor(1, "reading-traces")


def exporter_at(path: str, headers: dict[bytes, bytes]) -> Exporter | None:
    if path == OTLP_PATH:
        is_protobuf = b"protobuf" in headers.get(b"content-type", b"").lower()
        return exports.OtlpProtobuf() if is_protobuf else exports.OtlpJson()
    return exports.LiteLLM() if path == LITELLM_PATH else None


class Receiver:
    """Saves the calls of an export through the gateway's queue. It returns once they are stored."""

    def __init__(self, installation: Installation, directory: Directory, write_queue: WriteQueue) -> None:
        self._installation, self._directory, self._write_queue = installation, directory, write_queue

    async def receive(self, workspace_id: str, exporter: Exporter, headers: dict[bytes, bytes], body: bytes) -> Outcome:
        loop, queue = asyncio.get_running_loop(), self._write_queue
        outcome = await loop.run_in_executor(_THREAD, self._read, workspace_id, exporter, headers, body)
        for some in batches(outcome.taken, _QUEUED_AT_A_TIME):
            writes = (queue.record([], one.sample, one.if_lost, one.routing) for one in some)
            if not all(await asyncio.gather(*writes)):
                raise Unavailable(_NO_ROOM)
        if outcome.misses and not await queue.record(outcome.misses, None, [], None):
            raise Unavailable(_NO_ROOM)
        return outcome

    def _read(self, workspace_id: str, exporter: Exporter, headers: dict[bytes, bytes], body: bytes) -> Outcome:
        rows = exporter.rows(exports.expanded(body, headers.get(b"content-encoding", b"").strip().lower()))
        slugs = slugs_in(headers.get(b"x-loop-pipeline", b"").decode(errors="replace"))
        takeovers = Takeovers(self._installation, self._directory, workspace_id)
        return Intake(self._installation, takeovers, workspace_id, slugs).read(rows)
