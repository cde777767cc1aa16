"""LangSmith's runs, from LangChain, its wrappers of providers' clients, or an app's own traced function."""

from dataclasses import replace
from typing import Any

from tuneloop.importing.dialects import replies
from tuneloop.importing.dialects.values import as_object, first, first_text, loaded
from tuneloop.importing.logs import messages, runs
from tuneloop.importing.logs.call import CallFacts, LoggedCall, NotACall
from tuneloop.importing.logs.own_columns import as_count, as_id
from tuneloop.importing.logs.times import read_time
from tuneloop.importing.shapes import conversations
from tuneloop.importing.shapes.columns import Columns, is_blank
from tuneloop.providers.formats import usage
from tuneloop.providers.formats.usage import Usage

Json = dict[str, Any]

_OTHER_TYPES = ("chain", "tool", "retriever", "embedding", "prompt", "parser")
_SETTINGS = ("tools", "functions", "tool_choice", "response_format", "output_config", "output_format")
_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_NO_ERROR = (None, "", "None", "null")


def read(row: Json) -> LoggedCall | None:
    if "run_type" not in row or row.keys().isdisjoint(("inputs", "dotted_order")):
        return None
    kind = str(row["run_type"]).lower()
    if kind in _OTHER_TYPES:
        raise NotACall("The run is not a call to a chat model, or only wraps one.")
    if kind != "llm":
        return None
    if row.get("error") not in _NO_ERROR or row.get("status") == "error":
        raise replies.failed()
    columns = Columns(row)
    if runs.is_a_tables_row(columns):
        return None
    inputs, outputs, extra = loaded(row.get("inputs")), loaded(row.get("outputs")), as_object(row.get("extra"))
    if is_blank(inputs) or is_blank(outputs):
        raise conversations.hidden()
    metadata = as_object(extra.get("metadata") or row.get("metadata"))
    parameters = as_object(metadata.get("ls_invocation_params")) | as_object(extra.get("invocation_params"))
    settings = {name: parameters.get(name) for name in _SETTINGS} | runs.given_settings(columns)
    settings["max_tokens"] = first(parameters, *_LIMITS) or metadata.get("ls_max_tokens")
    began = read_time(row.get("start_time"))
    facts = CallFacts(
        id=first_text(row.get("id")),
        called_at=began,
        model=first_text(metadata.get("ls_model_name"), parameters.get("model"), parameters.get("model_name")),
        usage=_usage(row, as_object(outputs), metadata),
        latency_ms=runs.milliseconds(began, read_time(row.get("end_time"))),
        job_name=first_text(metadata.get("lc_hub_repo"), runs.job_name(row.get("name"))),
    )
    call = messages.read_call("langsmith", _asked(inputs), _output(outputs), settings, facts)
    # The run's own `session_id` and `session_name` are those of its project.
    return replace(call, conversation_id=as_id(first(metadata, "conversation_id", "thread_id", "session_id")))


def unwrap(row: Json) -> list[Json] | None:
    """A run and all the runs under it, where it holds them."""
    if "child_runs" not in row or "run_type" not in row or not _children(row):
        return None
    found, waiting = [], [(row, None)]
    parents: dict[int, Any] = {}
    while waiting:
        run, parent = waiting.pop()
        found.append(alone := {name: value for name, value in run.items() if name != "child_runs"})
        parents[id(alone)] = parent
        waiting += [(child, run.get("id")) for child in reversed(_children(run))]
    repeats = runs.repeats([run for run in found if run.get("run_type") == "llm"], lambda run: parents[id(run)], read)
    return [run | {"run_type": "chain"} if id(run) in repeats else run for run in found]


def _children(run: Json) -> list[Json]:
    listed = loaded(run.get("child_runs"))
    return [child for child in listed if isinstance(child, dict)] if isinstance(listed, list) else []


def _asked(inputs: Any) -> Any:
    match inputs:
        case {"prompts": [str(text)]}:  # LangChain's models that complete a text.
            return text
        case dict() if len(inputs) == 1 and isinstance(text := next(iter(inputs.values())), str):
            return text
    return inputs


def _output(outputs: Any) -> Any:
    """What a traced function returns is put under `output`, unless it is an object."""
    match outputs:
        case {"output": inner} | {"messages": inner} if outputs.keys() <= {"output", "messages", "usage_metadata"}:
            return inner
    return outputs


def _usage(row: Json, outputs: Json, metadata: Json) -> Usage:
    totals = {name: as_count(row.get(name)) or None for name in ("prompt_tokens", "completion_tokens")}
    totals["input_token_details"] = loaded(row.get("prompt_token_details"))
    reported = (
        outputs.get("usage_metadata"),
        metadata.get("usage_metadata"),
        first(as_object(outputs.get("llm_output")), "token_usage", "usage"),
        totals,
    )
    return next((counted for counted in map(usage.read, reported) if counted.prompt_tokens is not None), Usage())
