"""Which calls an encoder takes: their length, and their tools. It reads all of a prompt, or none."""

from collections.abc import Mapping, Sequence
from typing import Any

from .forms import Forms

MAX_CHARACTERS = 200_000
MAX_TURNS = 2_000


def characters(messages: Sequence[Mapping[str, Any]]) -> int:
    """Those of every turn's text and of its tool calls' arguments."""
    calls = (call["function"] for message in messages for call in message.get("tool_calls", []))
    return sum(len(message["content"]) for message in messages) + sum(len(call["arguments"]) for call in calls)


def too_long(messages: Sequence[Mapping[str, Any]]) -> str | None:
    """A sentence for the caller, if the prompt is over a limit."""
    if len(messages) <= MAX_TURNS and characters(messages) <= MAX_CHARACTERS:
        return None
    return (
        f"The prompt has {characters(messages):,} characters in {len(messages):,} messages, and an encoder"
        f" reads at most {MAX_CHARACTERS:,} in {MAX_TURNS:,}; shorten it."
    )


class OutsideTask(ValueError):
    """The call asks for something that the encoder has not learned."""

    def __init__(self, why: str) -> None:
        super().__init__(f"This model is an encoder, and {why}. Send the call to a model that can write.")
        self.why = why


def callable_tools(
    forms: Forms, saw_tools: bool, tools: Sequence[Mapping[str, Any]], tool_choice: str | dict[str, Any] | None
) -> dict[str, Any]:
    """The tools that it may call, with their parameters' schemas. There are none where it answers in text."""
    functions = [tool.get("function") for tool in tools] if tool_choice != "none" else []
    if not forms.forms[0].tool:
        if functions and (not saw_tools or tool_choice not in (None, "auto")):
            raise OutsideTask("it has not learned to call tools")
        return {}
    offered = {
        function["name"]: function.get("parameters")
        for function in functions
        if isinstance(function, dict) and isinstance(function.get("name"), str)
    }
    demanded = _demanded(tool_choice)
    learned = (form.tool for form in forms.forms if form.tool and (not demanded or form.tool in demanded))
    if allowed := {name: offered[name] for name in learned if name in offered}:
        return allowed
    raise OutsideTask("it answers only by calling the tools that it has learned, none of which this call allows")


def check_tool(is_second_choice: bool, tool_choice: str | dict[str, Any] | None) -> None:
    """The next best tool may do harm, such as cancelling an order that was to be tracked, unless the call names it."""
    if is_second_choice and not (isinstance(tool_choice, dict) and "function" in tool_choice):
        raise OutsideTask("the tool that suits this request is not one that the call allows")


def _demanded(choice: str | dict[str, Any] | None) -> list[Any]:
    """The names to which `tool_choice` narrows the tools, if it does."""
    if not isinstance(choice, dict):
        return []
    allowed = choice.get("allowed_tools")
    listed = allowed.get("tools") if isinstance(allowed, dict) else [choice]
    functions = (
        [function.get("function") for function in listed if isinstance(function, dict)]
        if isinstance(listed, list)
        else []
    )
    return [function.get("name") for function in functions if isinstance(function, dict)]
