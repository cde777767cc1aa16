"""Tool definitions, tool calls, the choice of tool and the answer's schema, in the form of Chat Completions."""

from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.dialects.values import as_object, as_text, first, folded, loaded, parsed
from tuneloop.prompts import conversation

_CALL_WRAPPERS = ("toolcall", "toolinvocation", "functioncall", "tooluse", "function")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "params", "functionarguments")
_OTHER_SCHEMA_NAMES = ("inputschema", "parametersjsonschema")
_CHOICES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}
_GEMINI_TYPES = ("OBJECT", "ARRAY", "STRING", "NUMBER", "INTEGER", "BOOLEAN", "NULL")


def read_calls(calls: Any) -> Any:
    calls = parsed(calls or [], "The list of tool calls")
    return [read_call(call) for call in calls] if isinstance(calls, list) else calls


def read_call(call: Any) -> Any:
    """`{id, name, arguments}`. A freeform or a malformed call is left to the gateway's reader."""
    if not isinstance(call, dict) or call.get("type") in ("custom", "custom_tool_call"):
        return call
    fields = folded(call)
    call_id = read_id(fields)
    if isinstance(fields.get("value"), str):  # LLaMA-Factory's.
        fields = folded(parsed(fields["value"], "A tool call"))
    while inner := next((fields[name] for name in _CALL_WRAPPERS if isinstance(fields.get(name), dict)), None):
        fields = folded(inner)
        call_id = call_id or read_id(fields)
    arguments = first(fields, *_ARGUMENTS)
    unread = (value for name, value in fields.items() if not name.startswith(("provider", "extra")))
    if arguments is None and any(map(as_object, unread)):
        raise Invalid("A tool call keeps its arguments under an unknown name. Call them arguments.")
    return {"id": call_id, "name": first(fields, "name", "toolname", "functionname"), "arguments": arguments}


def read_id(fields: dict[str, Any]) -> Any:
    """That of a call, from the folded fields of the call or of its result. Azure's agents give a list."""
    call_id = first(fields, "callid", "toolcallid", "tooluseid", "id")
    return as_text(call_id) if isinstance(call_id, list) else call_id


def is_definition(value: Any) -> bool:
    fields = folded(value) if isinstance(value, dict) else {}
    if fields.get("type") == "function" and isinstance(fields.get("function"), dict):
        return "name" in fields["function"] and "arguments" not in fields["function"]
    has_schema = "type" in as_object(first(fields, "parameters", *_OTHER_SCHEMA_NAMES))
    return ("name" in fields and has_schema) or "functiondeclarations" in fields or "toolspec" in fields


def read_definitions(tools: Any) -> Any:
    """Anthropic's are left to its own reader, and so are those that the provider runs itself."""
    tools = parsed(tools or [], "The list of tools")
    if is_definition(tools):
        tools = [tools]
    if not isinstance(tools, list):
        return tools
    conversation.check_lengths({"tools": tools}, "tools")
    read = []
    for tool in map(loaded, tools):
        fields = folded(tool)
        if isinstance(declared := fields.get("functiondeclarations"), list):
            read += [_definition(json_schema(one)) for one in declared]
        else:
            read.append(_definition(fields.get("toolspec", tool)))
    return read


def read_choice(choice: Any) -> Any:
    match choice := loaded(choice):
        case (
            {"type": "tool", "toolName": name} | {"type": "tool" | "function", "name": name} | {"tool": {"name": name}}
        ):
            return {"type": "function", "function": {"name": name}}
        case str(kind) | {"type": str(kind)} if kind in _CHOICES:
            return _CHOICES[kind]
        case dict() if len(choice) == 1:  # Bedrock's.
            return _CHOICES.get(next(iter(choice)), choice)
    return choice or None


def read_response_format(wanted: Any) -> dict[str, Any] | None:
    """None for what a log has in place of a schema, such as the name of a class."""
    match wanted := as_object(wanted):
        case {"type": "json_schema", "json_schema": _} | {"type": "json_object" | "text"}:
            return dict(wanted)
        case {"type": "json_schema" | "json", "schema": dict()}:
            fields = {name: value for name, value in wanted.items() if name != "type" and value is not None}
        case {"type": "json"}:
            return {"type": "json_object"}
        case {"schema": dict()}:
            fields = wanted
        case {"type": "object" | "array" | "string"} | {"properties": _} | {"anyOf": _} | {"$ref": _}:
            fields = {"schema": wanted}
        case _:
            return None
    return {"type": "json_schema", "json_schema": {"name": "answer"} | fields}


def json_schema(schema: Any) -> Any:
    """Gemini's form of a schema, whose types are in capitals, as JSON Schema."""
    if isinstance(schema, list):
        return [json_schema(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        name: inner.lower() if name == "type" and inner in _GEMINI_TYPES else json_schema(inner)
        for name, inner in schema.items()
        if inner is not None
    }


def _definition(tool: Any) -> Any:
    if not isinstance(tool, dict) or "function" in tool or tool.get("type") not in (None, "function"):
        return tool
    if "type" not in tool and ("input_schema" in tool or "name" not in tool or "parameters" in tool):
        return tool
    function = {name: value for name, value in tool.items() if name != "type" and value is not None}
    if (schema := loaded(first(folded(tool), *_OTHER_SCHEMA_NAMES))) is not None:
        function = {name: function[name] for name in ("name", "description", "strict") if name in function}
        function["parameters"] = as_object(schema).get("json", schema)  # Bedrock wraps it.
    if isinstance(function.get("parameters"), str):
        function["parameters"] = loaded(function["parameters"])
    return {"type": "function", "function": function}
