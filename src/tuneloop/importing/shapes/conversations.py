"""Reads the messages in a cell: JSON or JSON text, in any provider's form."""

import re
from typing import Any

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.importing.shapes.columns import fold
from tuneloop.prompts import conversation
from tuneloop.prompts.conversation import Answer, Prompt
from tuneloop.providers.formats import anthropic, chat, responses

Turn = dict[str, Any]

_SPEAKERS = {
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "ai": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "observation": "tool",
    "functionresponse": "tool",
}
_TURN_FIELDS = {"toolcalls": "tool_calls", "toolcallid": "tool_call_id", "functioncall": "function_call"}
_ENDED_EARLY = {"finish_reason": "incomplete"}
_OPENS_A_CONVERSATION = re.compile(r"""\s*(\[\s*\{\s*['"]role|\{\s*['"]messages)['"]\s*:""")


def parsed(cell: Any, what: str) -> Any:
    """A cell that must hold JSON."""
    return strict_json.parse(cell, what) if isinstance(cell, str) else cell


def unwrapped(cell: Any) -> Any:
    """The messages in a cell that holds them as JSON text. Any other text stays as it is, JSON included."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return cell
    try:
        value = strict_json.parse(cell)
    except Invalid:
        if _OPENS_A_CONVERSATION.match(cell):
            raise Invalid(
                "A cell holds messages that are cut short or in Python's notation. Write them as JSON.", "INVALID_JSON"
            ) from None
        return cell
    return value if are_turns(value) or is_request(value) or _as_reply(value) else cell


def are_turns(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and _role_of(value[0]) in {*conversation.ROLES, "functioncall"}


def is_request(value: Any) -> bool:
    return isinstance(value, dict) and are_turns(value.get("messages"))


def as_text(cell: Any) -> str:
    return cell if isinstance(cell, str) else strict_json.dump(cell)


def read_turns(value: Any) -> list[Turn]:
    """OpenAI's, Anthropic's or ShareGPT's turns, under the field names and roles of the first two."""
    if not isinstance(value, list) or not all(isinstance(turn, dict) for turn in value):
        raise Invalid("The messages must be a list of objects, each with a role and content.")
    conversation.check_lengths({"messages": value}, "messages")
    turns: list[Turn] = []
    unanswered: list[str] = []
    for place, raw in enumerate(value):
        turn = {_TURN_FIELDS.get(fold(name), fold(name)): inner for name, inner in raw.items() if inner is not None}
        turn["role"] = _role_of(raw)
        if "content" not in turn:
            turn["content"] = turn.get("value", turn.get("text"))
        if isinstance(turn["content"], int | float) or (turn["role"] == "tool" and isinstance(turn["content"], dict)):
            turn["content"] = as_text(turn["content"])
        # ShareGPT gives calls no IDs: results follow in the order of the calls.
        if turn["role"] == "functioncall":
            calls = _sharegpt_calls(turn["content"], place)
            unanswered = [call["id"] for call in reversed(calls)]
            turn = {"role": "assistant", "tool_calls": calls}
        elif turn["role"] == "tool" and unanswered:
            turn.setdefault("tool_call_id", unanswered.pop())
        turns.append(turn)
    return turns


def answer_turns(cell: Any) -> list[Turn]:
    """The turns in an answer's cell. The last is the answer; any before it lead up to it."""
    value = unwrapped(cell)
    if (reply := _as_reply(value)) or not are_turns(value):
        value = [reply or {"role": "assistant", "content": as_text(value)}]
    turns = read_turns(value)
    if turns[-1]["role"] != "assistant":
        raise Invalid("An answer that is given as messages must end with the assistant's.")
    return turns


def is_anthropic(request: dict[str, Any], turns: list[Turn]) -> bool:
    tools = request.get("tools")
    has_its_tools = isinstance(tools, list) and any(isinstance(t, dict) and "input_schema" in t for t in tools)
    return has_its_tools or any(_has_tool_blocks(turn) for turn in turns)


def read_prompt(request: dict[str, Any], turns: list[Turn]) -> Prompt:
    read = anthropic.read_prompt if is_anthropic(request, turns) else conversation.read_prompt
    return read(request | {"messages": turns})


def read_answer(turn: Turn) -> Answer:
    in_blocks = _has_tool_blocks(turn) or turn.get("type") == "message"
    return anthropic.read_answer(turn) if in_blocks else conversation.read_answer(turn)


def _role_of(turn: Any) -> str | None:
    if not isinstance(turn, dict):
        return None
    role = next((inner for name, inner in turn.items() if fold(name) in ("role", "from") and inner), None)
    return _SPEAKERS.get(fold(role), fold(role)) if isinstance(role, str) else None


def _as_reply(value: Any) -> Turn | None:
    """The assistant's message, where `value` is one or is a whole reply of Chat Completions or Responses."""
    match value:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            return message | {"role": "assistant"} | (_ENDED_EARLY if chat.ended_early(choice) else {})
        case {"object": "response", "output": list()}:
            return _from_responses(value)
        case {"output": list(items)} if _are_responses_output(items):
            return _from_responses(value)
        case list() if _are_responses_output(value):
            return _from_responses({"output": value})
        case {"tool_calls": [dict(), *_]}:
            return {**value, "role": "assistant"}
        case dict() if _role_of(value) in ("assistant", "functioncall"):
            return value if {fold(name) for name in value} & {"content", "value", *_TURN_FIELDS} else None
    return None


def _are_responses_output(items: list[Any]) -> bool:
    def is_output(item: Any) -> bool:
        match item:
            case {"type": "message", "content": [{"type": "output_text"}, *_]} | {"type": "reasoning", "summary": _}:
                return True
            case {"type": "function_call" | "custom_tool_call", "call_id": _} | {"type": "web_search_call", "id": _}:
                return True
        return False

    return bool(items) and all(map(is_output, items))


def _from_responses(reply: dict[str, Any]) -> Turn:
    answer, finished = responses.read_reply(reply)
    return dict(answer.to_message()) | ({} if finished and answer else _ENDED_EARLY)


def _sharegpt_calls(content: Any, place: int) -> list[dict[str, Any]]:
    value = parsed(content, "A function call")
    calls = value if isinstance(value, list) else [value]
    if not calls or not all(isinstance(call, dict) for call in calls):
        raise Invalid("A function call must be an object with a name and arguments.")
    return [{"id": f"call_{place}_{index}"} | call for index, call in enumerate(calls)]


def _has_tool_blocks(turn: Turn) -> bool:
    blocks = turn.get("content")
    return isinstance(blocks, list) and any(
        isinstance(block, dict) and block.get("type") in ("tool_use", "tool_result") for block in blocks
    )
