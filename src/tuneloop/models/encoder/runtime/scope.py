"""Whether a call's tools are within an encoder's task."""

from collections.abc import Mapping, Sequence
from typing import Any

from .decoding import Decoded
from .forms import Forms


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


def check_tool(decoded: Decoded, tool_choice: str | dict[str, Any] | None) -> None:
    """The next best tool may do harm, such as cancelling an order that was to be tracked, unless the call names it."""
    if decoded.is_second_choice and not (isinstance(tool_choice, dict) and "function" in tool_choice):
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
