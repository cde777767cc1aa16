"""Langfuse's observations, from its UI, its API or a blob export. Traces and dataset items are read as a table is."""

import re
from dataclasses import replace
from typing import Any

from tuneloop.importing.dialects import replies, turns
from tuneloop.importing.dialects.values import as_object, first, first_text, folded, loaded
from tuneloop.importing.logs import messages, runs
from tuneloop.importing.logs.call import CallFacts, LoggedCall, NotACall, no_content
from tuneloop.importing.logs.own_columns import as_count, as_id
from tuneloop.importing.logs.spans import openinference
from tuneloop.importing.logs.times import read_time
from tuneloop.importing.shapes import conversations
from tuneloop.importing.shapes.columns import CONVERSATION_ID, Columns, decode_once, is_blank
from tuneloop.providers.formats import usage
from tuneloop.providers.formats.usage import Usage

Json = dict[str, Any]

_OTHER_TYPES = ("SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
_OTHER_OPERATIONS = ("invoke_agent", "create_agent", "execute_tool", "embeddings")
_VERCELS_OUTER_SPAN = re.compile(r"(?:^|:)ai\.(?:(?:generate|stream)(?:Text|Object)$|embed)")
_SPEAKER = re.compile(r"(?:^|\n)(system|developer|user|assistant|tool): ")
_OPENINFERENCE_TOOL = re.compile(r"llm\.tools\.\d+\.tool\.json_schema")


def read(row: Json) -> LoggedCall | None:
    kind = row.get("type") or row.get("Type")
    if kind != "GENERATION" and kind not in _OTHER_TYPES:
        if "data_type" in row and {"trace_id", "observation_id", "value"} <= row.keys():
            raise NotACall("The row is a score.")
        return None
    fields = folded(row)
    is_marked = not fields.keys().isdisjoint(("traceid", "projectid", "parentobservationid"))
    if not (is_marked or (kind == "GENERATION" and "input" in fields)):
        return None
    metadata = as_object(fields.get("metadata"))
    attributes = as_object(metadata.get("attributes"))
    if kind != "GENERATION" or _is_no_chat(fields, attributes):
        raise NotACall("The observation is not a call to a chat model, or only wraps one.")
    if fields.get("level") == "ERROR":
        raise replies.failed()
    columns = Columns(row)
    if runs.is_a_tables_row(columns):
        return None
    asked, output = decode_once(fields.get("input")), decode_once(fields.get("output"))
    if is_blank(asked):
        raise conversations.hidden()
    if is_blank(output):
        return None  # It waits for someone to answer it.
    parameters = folded(fields.get("modelparameters"))
    if "isstream" in parameters and isinstance(asked, str):
        asked = _from_transcript(asked, output)
    settings = _settings(fields, parameters, metadata, as_object(output)) | runs.given_settings(columns)
    call = messages.read_call("langfuse", _unprinted(asked, attributes), output, settings, _facts(fields, attributes))
    conversation_id = as_id(columns.get(*columns.first(*CONVERSATION_ID)) or fields.get("tracesessionid"))
    kept = metadata if isinstance(fields.get("metadata"), dict) else None
    return replace(call, conversation_id=conversation_id, metadata=kept)


def unwrap(row: Json) -> list[Json] | None:
    """The observations of a trace, where any is a generation with its text. The trace itself only wraps those."""
    listed = loaded(row["observations"]) if "observations" in row else None
    if not isinstance(listed, list) or not all(isinstance(one, dict) for one in listed):
        return None
    generations = [one for one in listed if one.get("type") == "GENERATION" and not is_blank(one.get("input"))]
    if not generations:
        return None
    trace = folded(row.get("trace") or row)
    repeats = runs.repeats(generations, lambda one: folded(one).get("parentobservationid"), read)
    return [
        one
        | {"traceSessionId": trace.get("sessionid")}
        | ({"type": "SPAN", "traceId": trace.get("id", "")} if id(one) in repeats else {})
        for one in listed
    ]


def _is_no_chat(fields: Json, attributes: Json) -> bool:
    """Langfuse takes any span that names a model for a generation."""
    return (
        attributes.get("gen_ai.operation.name") in _OTHER_OPERATIONS
        or attributes.get("openinference.span.kind", "LLM") != "LLM"
        or bool(_VERCELS_OUTER_SPAN.search(str(attributes.get("ai.operationId") or fields.get("name"))))
        or "embed" in str(first(fields, "model", "providedmodelname"))
    )


def _from_transcript(text: str, output: Any) -> Any:
    """OpenLIT joins the messages into one text. It leaves tool calls out, and logs an answer of those as `None`."""
    before, *pieces = _SPEAKER.split(text)
    if before:
        return text
    roles = pieces[::2]
    if roles not in (["user"], ["system", "user"], ["developer", "user"]) or output == "None":
        raise no_content("The log has the messages as one text, without their bounds or tool calls.")
    return [{"role": role, "content": content} for role, content in zip(roles, pieces[1::2], strict=True)]


def _unprinted(asked: Any, attributes: Json) -> Any:
    """Some frameworks log messages as Python prints them. OpenInference's attributes then have them whole."""
    match loaded(asked):
        case {"messages": [str(), *_]} as request if "llm.input_messages.0.message.role" in attributes:
            return request | {"messages": openinference.input_messages(attributes)}
    return asked


def _settings(fields: Json, parameters: Json, metadata: Json, reply: Json) -> Json:
    """What each integration keeps outside the input. `system` among the parameters is only the provider's name."""
    attributes = as_object(metadata.get("attributes"))
    echoed = reply if reply.get("object") == "response" else {}  # A reply of the Responses API repeats its request.
    if echoed.get("previous_response_id") or parameters.get("previousresponseid"):
        raise turns.part_missing()
    pydantic_ai = as_object(attributes.get("model_request_parameters"))
    logged = folded(metadata) | parameters | folded(echoed)
    tools = (
        logged.get("tools"),
        first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools"),
        [tool for name in ("function_tools", "output_tools") for tool in _as_list(pydantic_ai.get(name))],
        [value for name, value in attributes.items() if _OPENINFERENCE_TOOL.fullmatch(name)],
        [_definition(name, tool) for name, tool in as_object(fields.get("tooldefinitions")).items()],
    )
    wanted = as_object(logged.get("responseformat") or as_object(logged.get("text")).get("format"))
    if pydantic_ai.get("output_mode") == "native":
        described = as_object(pydantic_ai.get("output_object"))
        wanted = {"name": described.get("name") or "final_result", "schema": described.get("json_schema")}
    choice = loaded(logged.get("toolchoice"))
    reasons = _as_list(attributes.get("gen_ai.response.finish_reasons"))[:1]
    instructions = first(parameters | folded(echoed), "instructions", "systeminstruction")
    return {
        "system": instructions or attributes.get("gen_ai.system_instructions"),
        "tools": next((listed for listed in map(_as_list, tools) if listed and all(map(as_object, listed))), None),
        "tool_choice": None if choice in ("auto", {"type": "auto"}) else choice,
        "response_format": None if wanted.get("type") == "text" else wanted,
        "finish_reason": first_text(*reasons, attributes.get("ai.response.finishReason"), logged.get("finishreason")),
        "n": parameters.get("n"),
        "stop_reason": logged.get("stopreason"),
        "max_tokens": first(parameters, "maxcompletiontokens", "maxoutputtokens", "maxtokens"),
    }


def _definition(name: str, tool: Any) -> Json:
    return {"type": "function", "name": name} | {key: value for key, value in as_object(tool).items() if value}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value := loaded(value), list) else []


def _facts(fields: Json, attributes: Json) -> CallFacts:
    began = read_time(fields.get("starttime"))
    model = first_text(fields.get("model"), fields.get("providedmodelname"))
    return CallFacts(
        id=first_text(attributes.get("gen_ai.response.id"), attributes.get("ai.response.id"), fields.get("id")),
        called_at=began,
        model=first_text(attributes.get("gen_ai.request.model"), model),
        model_version=first_text(attributes.get("gen_ai.response.model"), model),
        usage=_usage(fields),
        # Its own `latency` is in seconds in some exports, and in milliseconds in others.
        latency_ms=runs.milliseconds(began, read_time(fields.get("endtime"))),
        job_name=first_text(fields.get("promptname"), attributes.get("ai.telemetry.functionId"))
        or runs.job_name(fields.get("name")),
    )


def _usage(fields: Json) -> Usage:
    """Langfuse counts each kind of token apart from `input` and `output`, unless the total shows that it has not."""
    reported = as_object(fields.get("usagedetails")) or as_object(fields.get("usage"))
    reported = reported or {
        "input": first(fields, "inputusage", "prompttokens"),
        "output": first(fields, "outputusage", "completiontokens"),
    }
    counts = {name: count for name, value in reported.items() if (count := as_count(value)) is not None}
    if "input" not in counts:
        return usage.read(reported | counts)
    prompt, completion, total = counts.pop("input"), counts.pop("output", 0), counts.pop("total", None)

    def most(*words: str) -> int:
        return max((count for name, count in counts.items() if any(word in name for word in words)), default=0)

    read, written = most("cache_read", "cached"), most("cache_creation", "cache_write", "ephemeral")
    if total != prompt + completion:
        completion += sum(count for name, count in counts.items() if "output" in name or "thoughts" in name)
        prompt += sum(count for name, count in counts.items() if "input" in name)
        if total and total > completion:  # A write to the cache may be counted under two names.
            prompt = min(prompt, total - completion)
    if not prompt:  # It has 0 for what it does not know.
        return Usage()
    return Usage(max(prompt, read + written), completion, read, written, most("reasoning", "thoughts"))
