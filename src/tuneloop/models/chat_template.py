"""A chat template, run in a sandbox with the conventions that transformers gives it."""

import json
from collections.abc import Sequence
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tuneloop.base.errors import Invalid

Turn = dict[str, Any]


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


_SANDBOX = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
_SANDBOX.filters["tojson"] = _to_json
_SANDBOX.globals["raise_exception"] = _refuse


class ChatTemplate:
    """Renders messages as a model's prompt text."""

    def __init__(self, source: str, special_tokens: dict[str, str]) -> None:
        self.source = source
        self._template = _SANDBOX.from_string(source, globals=dict(special_tokens))

    def render(self, turns: Sequence[Turn], tools: Sequence[Any] | None = None, *, ask: bool = True) -> str:
        """With `ask`, the text ends where the assistant's answer begins."""
        try:
            return self._template.render(messages=turns, tools=tools, add_generation_prompt=ask)
        except Exception:  # A template is a stranger's program, run on the caller's data.
            message = "The model's chat template cannot write this conversation; check its tools and roles."
            raise Invalid(message, "UNSUPPORTED_PARAMETER") from None


def alternating(turns: Sequence[Turn]) -> list[Turn]:
    """For strict templates: one system turn at most, then the user and the assistant in turn, the user first."""
    runs: list[list[Turn]] = []
    for turn in sorted(turns, key=lambda turn: turn["role"] != "system"):
        if runs and _side(runs[-1][0]) == _side(turn):
            runs[-1].append(turn)
            continue
        if turn["role"] == "assistant" and (not runs or runs[-1][0]["role"] == "system"):
            runs.append([{"role": "user", "content": ""}])
        runs.append([turn])
    return [_joined(run) for run in runs]


def _side(turn: Turn) -> str:
    return "user" if turn["role"] == "tool" else str(turn["role"])


def _joined(run: list[Turn]) -> Turn:
    calls = [call for turn in run for call in turn.get("tool_calls", [])]
    content = "\n\n".join(turn["content"] for turn in run if turn["content"])
    return {"role": run[0]["role"], "content": content} | ({"tool_calls": calls} if calls else {})
