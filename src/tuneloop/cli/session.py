"""What every command that calls the server starts with, and how such a command is declared."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import cached_property, wraps
from typing import Any

from tuneloop.cli.api import Api
from tuneloop.cli.connection import connect
from tuneloop.cli.options import AsJson, Home, as_typed
from tuneloop.cli.screen import Screen


@dataclass(frozen=True)
class Session:
    as_json: AsJson = False
    home: Home = None

    @cached_property
    def api(self) -> Api:
        return Api(connect(self.home))

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.as_json, self.home)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Turns each dataclass parameter into its fields, so that commands can share a set of options."""
    own = inspect.signature(function).parameters
    sets: dict[str, Any] = {name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)}
    fields = {name: inspect.signature(kind).parameters for name, kind in sets.items()}
    parameters = [one for name, one in own.items() if name not in sets]
    parameters += [one for name in reversed(fields) for one in fields[name].values()]

    @wraps(function)
    def run(**typed: Any) -> None:
        values = {name: _readable(value) for name, value in typed.items()}
        filled = {name: kind(**{field: values.pop(field) for field in fields[name]}) for name, kind in sets.items()}
        function(**filled, **values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def _readable(value: Any) -> Any:
    if isinstance(value, list):
        return [_readable(one) for one in value]
    return as_typed(value) if type(value) is str else value
