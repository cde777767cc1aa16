"""Unpacks OpenTelemetry's export requests (OTLP) into plain rows, one for each span."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.logs.spans import names, reader

Json = dict[str, Any]

# The protocol's JSON has the first spelling of each field. A dump of the protobuf message may have the second.
_SPANS = (("resourceSpans", "resource_spans"), ("scopeSpans", "scope_spans"), ("spans",))
_RECORDS = (("resourceLogs", "resource_logs"), ("scopeLogs", "scope_logs"), ("logRecords", "log_records"))


def is_export(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(_get(value, *_SPANS[0], *_RECORDS[0]), list)


def from_protobuf(data: bytes) -> Json:
    """An export of spans or of log records, as JSON."""
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    # Nothing in the bytes says which of the two they are, and either can parse as the other.
    with suppress(DecodeError):
        traces = ExportTraceServiceRequest.FromString(data)
        spans = (span for one in traces.resource_spans for scope in one.scope_spans for span in scope.spans)
        if not data or any(span.span_id or span.attributes for span in spans):
            return {"resourceSpans": []} | dict(MessageToDict(traces))
    with suppress(DecodeError):
        if (logs := ExportLogsServiceRequest.FromString(data)).resource_logs:
            return dict(MessageToDict(logs))
    raise Invalid("This is not an OTLP export in protobuf, or it is cut short.")


def count_rows(export: Json) -> int:
    """The most rows that it can give."""
    return sum(1 for levels in (_SPANS, _RECORDS) for _ in _entries(export, levels))


def span_rows(export: Json) -> Iterator[Json]:
    """A row for each span, and for each log record that holds a call. Raises `Invalid` before the first, if at all."""
    rows = [(_span_row(span), resource) for span, resource in _entries(export, _SPANS)]
    records = [(_record_row(record), resource) for record, resource in _entries(export, _RECORDS)]
    by_id = {(row["trace_id"], row["span_id"]): row for row, _ in rows if row["span_id"]}
    for row in by_id.values():
        parent = by_id.get((row["trace_id"], row["parent_id"]))
        if parent and parent is not row and not row["dropped_attributes_count"] and reader.has_answer(row):
            parent["is_outer"] = True  # If it has a call too, a second instrumentation saw the same one.
    rows += [(row, resource) for row, resource in records if "gen_ai.input.messages" in row["attributes"]]
    _inherit(rows, by_id)
    return (row for row, _ in rows)


def _attributes(listed: Any) -> Json:
    """OTLP's list of keys and typed values, as a plain object."""
    pairs = listed if isinstance(listed, list) else ()
    return {str(pair.get("key")): _plain(pair.get("value")) for pair in pairs if isinstance(pair, dict)}


def _entries(export: Json, levels: tuple[tuple[str, ...], ...]) -> Iterator[tuple[Json, Json]]:
    """Each span or record, with the attributes of its resource."""
    for group in _objects(export, *levels[0]):
        resource = _attributes(_get(group.get("resource"), "attributes"))
        for scope in _objects(group, *levels[1]):
            for entry in _objects(scope, *levels[2]):
                yield entry, resource


def _span_row(span: Json) -> Json:
    return {
        "name": str(span.get("name") or ""),
        "trace_id": _hex(_get(span, "traceId", "trace_id")),
        "span_id": _hex(_get(span, "spanId", "span_id")),
        "parent_id": _hex(_get(span, "parentSpanId", "parent_span_id")),
        "start_time": _get(span, "startTimeUnixNano", "start_time_unix_nano"),
        "end_time": _get(span, "endTimeUnixNano", "end_time_unix_nano"),
        "status": {"code": _get(span.get("status"), "code")},
        "dropped_attributes_count": _get(span, "droppedAttributesCount", "dropped_attributes_count") or 0,
        "attributes": _details(span) | _attributes(span.get("attributes")),
    }


def _details(span: Json) -> Json:
    """Some instrumentations put the messages on an event of the span."""
    events = _objects(span, "events")
    found = (event for event in events if event.get("name") == "gen_ai.client.inference.operation.details")
    return _attributes(next(found, {}).get("attributes"))


def _record_row(record: Json) -> Json:
    return _span_row(record) | {
        "name": str(_get(record, "eventName", "event_name") or ""),
        "start_time": _get(record, "timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "observed_time_unix_nano"),
    }


def _inherit(rows: list[tuple[Json, Json]], by_id: dict[tuple[str, str], Json]) -> None:
    """Visits each span once, parents first, however deep the trace is and even if it loops."""
    visited: set[int] = set()
    for row, _ in rows:
        line, above = [], row if row.get("parent_id") else None
        while above and id(above) not in visited:
            visited.add(id(above))
            line.append(above)
            above = by_id.get((above["trace_id"], above["parent_id"]))
        for child in reversed(line):
            _hand_down(above["attributes"] if above else {}, child["attributes"])
            above = child
    for row, resource in rows:
        _hand_down(resource, row["attributes"])


def _hand_down(source: Json, attributes: Json) -> None:
    for group in names.INHERITED:
        if attributes.keys().isdisjoint(group):
            attributes.update({name: source[name] for name in group if name in source})


def _plain(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind in ("arrayValue", "array_value"):
        values = _get(inner, "values")
        return [_plain(one) for one in values] if isinstance(values, list) else []
    if kind in ("kvlistValue", "kvlist_value"):
        return _attributes(_get(inner, "values"))
    if kind in ("intValue", "int_value") and isinstance(inner, str):
        with suppress(ValueError):
            return int(inner)
    return inner


def _hex(value: Any) -> str:
    """The protocol's JSON has IDs in hex, and protobuf's own has them in base64, which ends in = at their lengths."""
    if not isinstance(value, str):
        return ""
    with suppress(ValueError):
        return base64.b64decode(value).hex() if value.endswith("=") else value.lower()
    return value


def _objects(parent: Json, *spellings: str) -> list[Json]:
    found = _get(parent, *spellings) or []
    if not isinstance(found, list) or not all(isinstance(one, dict) for one in found):
        raise Invalid(f"In an OTLP export, {spellings[0]} must be a list of objects.")
    return found


def _get(parent: Any, *spellings: str) -> Any:
    return next((parent[name] for name in spellings if name in parent), None) if isinstance(parent, dict) else None
