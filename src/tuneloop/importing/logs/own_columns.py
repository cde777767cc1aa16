"""The facts about a call that an app's own log keeps in columns: its time, model, tokens, latency and status."""

import re
from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.dialects.replies import failed
from tuneloop.importing.dialects.values import loaded
from tuneloop.importing.logs.call import CallFacts
from tuneloop.importing.logs.times import read_time
from tuneloop.importing.shapes.columns import fold
from tuneloop.providers.formats import usage
from tuneloop.providers.formats.usage import Usage

# By folded name. Where a row has several columns for one fact, its first counts.
_NAMES = {
    "id": "requestid responseid completionid",
    "start": "timestamp time ts datetime date created createdat starttime startedat requesttime requestcreatedat",
    "end": "endtime endedat",
    "model": "model modelname modelid",
    "job": "job jobname promptname",
    "usage": "usage tokenusage",
    "prompt_tokens": "prompttokens inputtokens",
    "completion_tokens": "completiontokens outputtokens",
    "cached_tokens": "cachedtokens",
    "milliseconds": "latencyms durationms elapsedms responsetimems delayms",
    "seconds": "latencys latencyseconds durationseconds elapsedseconds",
    "latency": "latency duration elapsed responsetime",
}
_FACT_OF = {name: fact for fact, names in _NAMES.items() for name in names.split()}
_STATUS = {"status", "statuscode", "httpstatus", "responsestatus"}
_ERROR = {"error", "errormessage", "errorcode", "exception"}
_NO_ERROR = {"", "0", "false", "no", "none", "null", "nan", "n/a", "-", "{}", "[]"}
_NUMBER = re.compile(r"\d{1,12}(\.\d+)?")
_MAX_NAME_LENGTH = 200


def with_facts(row: dict[str, Any], known: CallFacts) -> tuple[CallFacts, list[str]]:
    """Adds the row's facts to those of its bodies. It also gives the columns that held one."""
    cells: dict[str, Any] = {}
    read = []
    for name, cell in row.items():
        if (fact := _FACT_OF.get(fold(name))) and fact not in cells and (value := _read(fact, cell)) is not None:
            cells[fact] = value
            read.append(name)
    if not cells:
        return known, read
    counted = known.usage if known.usage.prompt_tokens is not None else cells.get("usage") or usage.read(cells)
    facts = CallFacts(
        id=known.id or cells.get("id"),
        called_at=cells.get("start") or known.called_at,
        model=cells.get("model") or known.model,
        model_version=known.model_version,
        usage=counted,
        latency_ms=_latency_ms(cells),
        job_name=cells.get("job"),
    )
    return facts, read


def failure_of(fields: dict[str, Any]) -> Invalid | None:
    """Where a row, or an HTTP envelope in it, has a status or an error that says that the call failed."""
    for name, cell in fields.items():
        if fold(name) in _STATUS:
            code = as_count(cell)
            if (code and 400 <= code < 600) or str(cell).lower() in ("error", "failed", "failure", "timeout"):
                return failed()
        elif fold(name) in _ERROR and str(cell).strip().lower() not in _NO_ERROR:
            return failed()
    return None


def as_number(cell: Any) -> float | None:
    """A table's numbers are text."""
    if isinstance(cell, str):
        return float(cell) if _NUMBER.fullmatch(cell) else None
    return cell if isinstance(cell, int | float) and not isinstance(cell, bool) and 0 <= cell < 1e12 else None


def as_count(cell: Any) -> int | None:
    number = as_number(cell)
    return int(number) if number is not None and usage.is_count(int(number)) else None


def as_id(cell: Any) -> str | None:
    text = str(cell) if type(cell) is int else cell
    return text if isinstance(text, str) and text.strip() and len(text) <= _MAX_NAME_LENGTH else None


def _read(fact: str, cell: Any) -> Any:
    match fact:
        case "start" | "end":
            return read_time(cell)
        case "id" | "model" | "job":
            return as_id(cell)
        case "usage":
            counted = usage.read(loaded(cell))
            return None if counted == Usage() else counted
        case "milliseconds" | "seconds" | "latency":
            return as_number(cell)
    return as_count(cell)


def _latency_ms(cells: dict[str, Any]) -> int | None:
    if "milliseconds" in cells:
        milliseconds = cells["milliseconds"]
    elif "seconds" in cells:
        milliseconds = cells["seconds"] * 1000
    elif "start" in cells and "end" in cells:
        milliseconds = (cells["end"] - cells["start"]).total_seconds() * 1000
    elif "latency" in cells:
        # It names no unit. Hardly a call takes under 100 ms, or over 100 s.
        milliseconds = cells["latency"] * (1000 if cells["latency"] < 100 else 1)
    else:
        return None
    return as_count(round(milliseconds))
