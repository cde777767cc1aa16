"""The bodies that exporters post, and the replies that they expect."""

import gzip
import io
import zlib
from collections.abc import Iterable
from typing import Any, Protocol

from tuneloop.base import http, strict_json
from tuneloop.base.errors import Invalid, RequestError, TooLarge
from tuneloop.gateway.call import Responder
from tuneloop.gateway.tracing.intake import Outcome
from tuneloop.importing.logs import otlp

PROTOBUF = b"application/x-protobuf"
MAX_ROWS = 50_000

# The bytes that can open a message inside an export: those of fields 1 to 13 that hold one.
_OPENING_BYTES = bytes(field << 3 | 2 for field in (1, 2, 3, 4, 5, 6, 9, 11, 13))


class Exporter(Protocol):
    """The kind of program that has posted."""

    def rows(self, body: bytes) -> Iterable[Any]: ...

    async def send_outcome(self, out: Responder, outcome: Outcome) -> None: ...

    async def send_error(self, out: Responder, error: RequestError) -> None: ...


class OtlpJson:
    def rows(self, body: bytes) -> Iterable[Any]:
        export = strict_json.parse(body)
        if export != {} and not otlp.is_export(export):
            raise Invalid(f"The body must be an OTLP export: JSON with resourceSpans, or {PROTOBUF.decode()}.")
        return _span_rows(export)

    async def send_outcome(self, out: Responder, outcome: Outcome) -> None:
        partial = {"rejectedSpans": str(outcome.refused), "errorMessage": outcome.message}
        await out.send_json({"partialSuccess": partial} if outcome.refused else {})

    async def send_error(self, out: Responder, error: RequestError) -> None:
        error.facts["message"] = error.message  # Where OTLP has it.
        await out.send_error(error)


class OtlpProtobuf:
    def rows(self, body: bytes) -> Iterable[Any]:
        # An empty message is 2 bytes as sent, and over 100 once it is read.
        if len(body) - len(body.translate(None, _OPENING_BYTES)) > strict_json.MAX_VALUES:
            raise strict_json.TooMany("The export holds too many values. Send fewer spans at a time.")
        return _span_rows(otlp.from_protobuf(body))

    async def send_outcome(self, out: Responder, outcome: Outcome) -> None:
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

        reply = ExportTraceServiceResponse()
        if outcome.refused:
            reply.partial_success.rejected_spans, reply.partial_success.error_message = outcome.refused, outcome.message
        await out.send_body(200, [(b"content-type", PROTOBUF)], reply.SerializeToString())

    async def send_error(self, out: Responder, error: RequestError) -> None:
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTracePartialSuccess

        # OTLP wants a google.rpc.Status. That is in another package, and its message is the same field as this.
        body = ExportTracePartialSuccess(error_message=error.message).SerializeToString()
        await out.send_body(http.status_of(error), [(b"content-type", PROTOBUF)], body)


class LiteLLM:
    """Its callback posts a list, one call, or a call on each line, and names them all application/json."""

    def rows(self, body: bytes) -> Iterable[Any]:
        lines = body.strip().split(b"\n", 1)
        if len(lines) > 1 and _is_object(lines[0]):
            body = b"[%s]" % b",".join(line for line in io.BytesIO(body) if line.strip())
        value = strict_json.parse(body)
        if not isinstance(value, dict | list):
            raise Invalid("The body must be one of LiteLLM's logged calls, or a list of them.")
        rows = value if isinstance(value, list) else [value]
        _check_count(len(rows))
        return rows

    async def send_outcome(self, out: Responder, outcome: Outcome) -> None:
        await out.send_json({"accepted": outcome.accepted, "refused": outcome.refused, "message": outcome.message})

    async def send_error(self, out: Responder, error: RequestError) -> None:
        await out.send_error(error)


def expanded(body: bytes, encoding: bytes) -> bytes:
    """A compressed body has the same limit, once expanded, as any other."""
    if encoding in (b"", b"identity"):
        return body
    try:
        if encoding == b"gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(http.MAX_BODY_BYTES + 1)
        elif encoding == b"deflate":
            body = zlib.decompressobj().decompress(body, http.MAX_BODY_BYTES + 1)
        else:
            raise Invalid("Content-Encoding must be gzip or deflate, or be left out.")
    except (OSError, EOFError, zlib.error):
        raise Invalid("The body is not compressed as its Content-Encoding says, or is cut short.") from None
    if len(body) > http.MAX_BODY_BYTES:
        raise http.too_large()
    return body


def _span_rows(export: dict[str, Any]) -> Iterable[Any]:
    _check_count(otlp.count_rows(export))
    return otlp.span_rows(export)


def _check_count(rows: int) -> None:
    if rows > MAX_ROWS:
        raise TooLarge(f"An export holds at most {MAX_ROWS:,} spans or calls. Send fewer at a time.")


def _is_object(line: bytes) -> bool:
    return isinstance(strict_json.parse_or(line.decode(errors="replace"), None), dict)
