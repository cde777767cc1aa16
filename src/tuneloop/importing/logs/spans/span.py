"""One span, whichever exporter wrote it, and what its convention makes of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.importing.logs.call import CallFacts, no_content
from tuneloop.importing.logs.times import read_time
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats import usage

Json = dict[str, Any]

_PREFIXES = ("gen_ai.", "ai.", "llm.", "openinference.", "traceloop.")
_ERROR_STATUSES = ("2", "error", "status_code_error")
_OPENINFERENCE_GROUPS = ("llm", "input", "output", "openinference", "session", "agent", "tuneloop")


@dataclass(frozen=True, slots=True)
class Span:
    attributes: Json
    id: str | None = None
    began: datetime | None = None
    ended: datetime | None = None
    failed: bool = False
    dropped_some: bool = False  # Of its attributes.
    is_outer: bool = False  # A span inside it has the same call.

    def text(self, *names: str) -> str | None:
        return next((value for name in names if isinstance(value := self.attributes.get(name), str) and value), None)

    def count(self, *names: str) -> int | None:
        values = (self.attributes.get(name) for name in names)
        # Some exporters write every number as a float.
        whole = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values)
        return next((value for value in whole if usage.is_count(value)), None)

    def json(self, name: str) -> Any:
        """An attribute that holds JSON text, or the value itself."""
        return parsed(self.attributes.get(name), name)


@dataclass(frozen=True, slots=True)
class Content:
    """What a convention reads from a span."""

    prompt: Prompt
    answer: Answer
    finish_reasons: Sequence[Any] = ()
    facts: CallFacts = field(default_factory=CallFacts)  # Those that only it knows.


def of_row(row: Json) -> Span | None:
    """Reads a row of `otlp.span_rows`, of an SDK's console exporter or of Phoenix. None for any other."""
    columns = {name.removeprefix("attributes."): value for name, value in row.items() if name.startswith("attributes.")}
    given = row["attributes"] if isinstance(row.get("attributes"), dict) else columns or None
    if given is None or "name" not in row or "messages" in row:
        return None
    attributes = dict(pair for name, value in given.items() for pair in _flat(name, value))
    if isinstance(row.get("span_kind"), str):
        attributes.setdefault("openinference.span.kind", row["span_kind"])
    context = row["context"] if isinstance(row.get("context"), dict) else {}
    span_id = context.get("span_id") or _first(row, "span_id", "spanId", "context.span_id")
    if not (span_id or "span_id" in row or any(name.startswith(_PREFIXES) for name in attributes)):
        return None
    status = row["status"] if isinstance(row.get("status"), dict) else row
    return Span(
        attributes,
        span_id.removeprefix("0x") if isinstance(span_id, str) else None,
        _time(_first(row, "start_time", "startTime", "timestamp")),
        _time(_first(row, "end_time", "endTime")),
        str(_first(status, "code", "status_code")).lower() in _ERROR_STATUSES or bool(attributes.get("error.type")),
        _first(row, "dropped_attributes_count", "droppedAttributesCount") not in (None, "0"),
        row.get("is_outer") is True,
    )


def parsed(value: Any, name: str) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return strict_json.parse(value)
    except Invalid:
        advice = "If the exporter cut it short, raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
        raise no_content(f"The span's {name} is not whole JSON. {advice}") from None


def numbered(attributes: Json, prefix: str, *, gapless: bool = False) -> list[Json]:
    """The attributes `prefix.N.rest`, as one object of `rest` for each N, in order."""
    found: dict[int, Json] = defaultdict(dict)
    for name, value in attributes.items():
        if name.startswith(f"{prefix}."):
            number, _, rest = name[len(prefix) + 1 :].partition(".")
            if number.isdecimal() and len(number) < 10:
                found[int(number)][rest] = value
    if gapless and found and max(found) >= len(found):
        raise lost_attributes()
    return [found[number] for number in sorted(found)]


def lost_attributes() -> Invalid:
    advice = "Raise OTEL_ATTRIBUTE_COUNT_LIMIT, which is 128 by default."
    return no_content(f"The span has lost some of its attributes, so the call is not whole. {advice}")


def text_missing(advice: str) -> Invalid:
    return no_content(f"The span does not hold the call's text. {advice}")


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Phoenix nests OpenInference's attributes, and fills those that a span lacks with null."""
    nests = name.partition(".")[0] in _OPENINFERENCE_GROUPS and not name.endswith(("value", "schema", "parameters"))
    if nests and isinstance(value, dict | list) and not name.endswith("arguments"):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(f"{name}.{key}", inner)
    elif value is not None:
        yield name, value


def _time(value: Any) -> datetime | None:
    match value:
        case [int(seconds), int(nanoseconds)]:  # JavaScript's SDK.
            return read_time(seconds * 10**9 + nanoseconds)
    return read_time(value)


def _first(fields: Json, *names: str) -> Any:
    return next(filter(None, map(fields.get, names)), None)
