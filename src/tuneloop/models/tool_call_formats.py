"""How a tool call is written in an answer, and read back out of one."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.base.ids import new_id
from tuneloop.prompts.conversation import Answer, ToolCall, tool_call


def arguments_of(call: ToolCall) -> Any:
    """A call's arguments as an object, or as text if they are no JSON object."""
    text = call["function"]["arguments"]
    arguments = strict_json.parse_or(text, None)
    return arguments if isinstance(arguments, dict) else text


@dataclass(frozen=True)
class ToolCallFormat:
    """A call is `marker`, `before_name`, the name, `after_name`, the arguments, `after_arguments`, `closer`."""

    marker: str
    before_name: str
    after_name: str
    after_arguments: str
    closer: str
    # Reads up to the arguments. It forgives the spacing of a model that nothing held to the form.
    head: re.Pattern[str]

    def write(self, name: str, arguments: Any) -> str:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        return f"{self.marker}{self.before_name}{name}{self.after_name}{text}{self.after_arguments}{self.closer}"

    def read(self, output: str) -> list[ToolCall]:
        """The well-formed calls. Each character is read a bounded number of times."""
        calls = []
        start = output.find(self.marker)
        while start >= 0:
            end = start + len(self.marker)
            if head := self.head.match(output, end):
                end = _end_of_object(output, head.end())
                with suppress(Invalid):
                    arguments = strict_json.storable(strict_json.parse(output[head.end() : end]))
                    calls.append(tool_call(head["name"], arguments, new_id("call")))
            start = output.find(self.marker, end)
        return calls

    def split(self, output: str) -> Answer:
        """The text before the first call, and the calls."""
        text, marker, _ = output.partition(self.marker)
        return Answer(text.removesuffix("\n") if marker else text, self.read(output))


_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]|\\.?)*+"?|[{}]', re.DOTALL)


def _end_of_object(text: str, start: int) -> int:
    depth = 0
    for found in _STRING_OR_BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(found[0], 0)
        if depth == 0:
            return found.end()
    return len(text)


COMPACT = ToolCallFormat("<call>", "", " ", "", "", re.compile(r" ?(?P<name>[^\s<{][^\n<{]{0,255}?) ?(?=\{)"))
# What Qwen's and many other templates write.
TAGGED = ToolCallFormat(
    "<tool_call>",
    '\n{"name": "',
    '", "arguments": ',
    "}\n",
    "</tool_call>",
    re.compile(r'\s*+\{\s*+"name"\s*+:\s*+"(?P<name>[^"\\]{1,256})"\s*+,\s*+"arguments"\s*+:\s*+(?=\{)'),
)
