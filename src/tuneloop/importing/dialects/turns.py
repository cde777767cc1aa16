"""A list of messages in any dialect, as turns with the roles and fields of OpenAI's or Anthropic's."""

from typing import Any

from tuneloop.base.errors import Invalid
from tuneloop.importing.dialects import langchain, parts, tools
from tuneloop.importing.dialects.values import as_object, as_text, first, parsed
from tuneloop.importing.shapes.columns import fold
from tuneloop.prompts import conversation
from tuneloop.providers.formats import responses

# Other fields than the four of a message keep their folded names, as `finishreason` does.
Turn = dict[str, Any]

FIELDS = {"toolcalls": "tool_calls", "toolcallid": "tool_call_id", "functioncall": "function_call"}
_RENAMED = FIELDS | {"lossweight": "weight"}
_SPEAKERS = {
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "ai": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "observation": "tool",
    "functionresponse": "tool",
    "toolresponse": "tool",
    "toolcall": "functioncall",
}
_PLAIN_ROLES = ("system", "user", "assistant")
_ROLES = {*conversation.ROLES, "functioncall"}


def are_turns(value: Any) -> bool:
    value = _unbatched(value)
    return isinstance(value, list) and bool(value) and (role_of(value[0]) in _ROLES or _is_item(value[0]))


def role_of(message: Any) -> str | None:
    if not isinstance(message, dict):
        return None
    role = next((inner for name, inner in _opened(message).items() if fold(name) in ("role", "from") and inner), None)
    return _SPEAKERS.get(fold(role), fold(role)) if isinstance(role, str) else None


def read(value: Any) -> tuple[list[Turn], list[Any]]:
    """The turns, and the tool definitions that were logged among them."""
    value = _unbatched(value)
    if not isinstance(value, list) or not all(isinstance(message, dict) for message in value):
        raise Invalid("The messages must be a list of objects, each with a role and content.")
    conversation.check_lengths({"messages": value}, "messages")
    if any(map(_is_item, value)):
        value = from_responses({"input": value})["messages"]
    reading = _Reading()
    for place, message in enumerate(value):
        reading.add(message, place)
    return reading.turns, reading.definitions


def from_responses(request: dict[str, Any]) -> dict[str, Any]:
    """A request of the Responses API in the form of Chat Completions."""
    try:
        return responses.read_prompt(request).to_json()
    except Invalid as error:
        if error.code != "UNSUPPORTED_PARAMETER":
            raise
        raise part_missing() from None


def part_missing() -> Invalid:
    return Invalid(
        "The call continues a conversation that the provider kept, so the log has only part of its prompt.",
        "HIDDEN_CONTENT",
    )


class _Reading:
    """The turns so far. Many dialects give calls no IDs, so a result is paired by its tool's name or else by order."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.definitions: list[Any] = []
        self._unanswered: list[dict[str, Any]] = []
        self._pairs_by_order = False

    def add(self, message: dict[str, Any], place: int) -> None:
        if len(message) == 2 and message.get("role") in _PLAIN_ROLES and isinstance(message.get("content"), str):
            self.turns.append(dict(message))  # Most are so, and need none of the rest.
            return
        fields = _opened(message).items()
        turn = {_RENAMED.get(fold(name), fold(name)): inner for name, inner in fields if inner is not None}
        role = turn["role"] = role_of(message)
        content = turn["content"] = first(turn, "content", "value", "text")
        if turn.get("parts") and not content:
            content = turn["content"] = turn["parts"]
        langchain.complete(turn)
        if role == "tool" and "tool_call_id" not in turn and self._is_definition(content):
            self.definitions.append(content)
            return
        if role not in _ROLES and (call := self._call_of(message.get("role"))):
            turn |= {"role": "tool", "tool": call["name"]}
        is_data = turn["role"] == "tool" and (isinstance(content, dict) or _is_list_of_data(content))
        if is_data or isinstance(content, int | float):
            turn["content"] = as_text(content)
        if role == "functioncall":
            self._add_calls({"role": "assistant"}, _sharegpt_calls(content), place)
            return
        if "function_call" in turn:
            turn["function_call"] = tools.read_call(turn["function_call"])
        if "tool_calls" in turn:
            turn["tool_calls"] = tools.read_calls(turn["tool_calls"])
        if isinstance(turn["content"], list):
            self._add_parts(turn, place)
        else:
            self._add_turn(turn)

    def _add_parts(self, turn: Turn, place: int) -> None:
        said: dict[parts.Kind, list[Any]] = {"content": [], "call": [], "result": []}
        for kind, inner in (found for part in turn["content"] for found in parts.read(part)):
            if turn["role"] == "assistant" and said["result"] and kind != "result":  # The next step of an agent.
                self._add_step(turn, said, place)
                said = {"content": [], "call": [], "result": []}
            said[kind].append(inner)
        self._add_step(turn, said, place)

    def _add_step(self, turn: Turn, said: dict[parts.Kind, list[Any]], place: int) -> None:
        content, calls = said["content"], said["call"]
        results = [
            result | {"tool_call_id": result["tool_call_id"] or turn.get("tool_call_id")} for result in said["result"]
        ]
        if turn.get("tool_calls"):  # LangChain repeats them among the parts, and after a stream those lack arguments.
            content, calls = [part for part in content if as_object(part).get("type") != "tool_use"], []
        if turn["role"] == "assistant" and turn["content"] is turn.get("parts"):
            content = _joined(content)
        if turn["role"] != "assistant":
            for result in results:
                self._add_turn(result)
        if calls:
            self._add_calls(turn | {"role": "assistant", "content": content}, calls, place)
        elif content or not results:
            self._add_turn(turn | {"content": content})
        if turn["role"] == "assistant":
            for result in results:
                self._add_turn(result)

    def _add_calls(self, turn: Turn, calls: list[Any], place: int) -> None:
        named = [call | {"id": call.get("id") or f"call_{place}_{index}"} for index, call in enumerate(calls)]
        self._add_turn(turn | {"tool_calls": named})
        self._pairs_by_order = True

    def _add_turn(self, turn: Turn) -> None:
        if isinstance(calls := turn.get("tool_calls"), list) and calls:
            self._unanswered = [call for call in calls[: conversation.MAX_TOOL_CALLS] if isinstance(call, dict)]
            self._pairs_by_order = False
        elif turn["role"] == "tool" and self._unanswered:
            if any(
                "id" in turn and call.get("id") == turn["id"] for call in self._unanswered
            ):  # OpenTelemetry's events.
                turn.setdefault("tool_call_id", turn["id"])
            call_id, named = turn.get("tool_call_id"), self._call_of(turn.get("tool"))
            by_id = (call for call in self._unanswered if call_id and call.get("id") == call_id)
            call = next(by_id, named or self._unanswered[0])
            self._unanswered.remove(call)
            if not call_id and (named or self._pairs_by_order):
                turn["tool_call_id"] = call.get("id")
        self.turns.append(turn)

    def _call_of(self, tool: Any) -> dict[str, Any] | None:
        return next((call for call in self._unanswered if tool and call.get("name") == tool), None)

    def _is_definition(self, content: Any) -> bool:
        """A tool that the provider runs, such as a web search, has little more than a type."""
        is_built_in = isinstance(content, dict) and "type" in content and self.turns[-1:] and not self._unanswered
        return tools.is_definition(content) or bool(is_built_in and self.turns[-1]["role"] == "user")


def _opened(message: dict[str, Any]) -> dict[str, Any]:
    """The message inside LangChain's wrappers, or inside an event of Semantic Kernel's."""
    if "gen_ai.event.content" in message:
        return message | as_object(message["gen_ai.event.content"])
    return langchain.as_message(message) or message


def _unbatched(value: Any) -> Any:
    """LangChain gives a model a list of conversations, and logs one in each run."""
    return value[0] if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) else value


def _is_item(message: Any) -> bool:
    """Whether it is an item of the Responses API other than a message."""
    match message:
        case {"role": _}:
            return False
        case {"type": str(), "call_id": _} | {"type": "reasoning", "summary": _} | {"type": "item_reference", "id": _}:
            return True
        case {"type": str(kind), "id": _, "status": _}:
            return kind.endswith("_call")
    return False


def _is_list_of_data(content: Any) -> bool:
    def is_part(part: Any) -> bool:
        is_marked = isinstance(part, dict) and not {"type", "text", "functionresponse"}.isdisjoint(map(fold, part))
        return is_marked or isinstance(part, str)

    return isinstance(content, list) and not all(map(is_part, content))


def _joined(content: list[Any]) -> list[Any]:
    """A model's text can be split in mid-sentence, so nothing may come between its parts."""
    texts = [part["text"] for part in content if _is_text(part)]
    return [*(["".join(texts)] if texts else []), *(part for part in content if not _is_text(part))]


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str) and part.get("type") in (None, "text")


def _sharegpt_calls(content: Any) -> list[Any]:
    value = parsed(content, "A function call")
    calls = value if isinstance(value, list) else [value]
    if not calls or not all(isinstance(call, dict) for call in calls):
        raise Invalid("A function call must be an object with a name and arguments.")
    return [tools.read_call(call) for call in calls]
