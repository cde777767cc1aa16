"""What every command that calls the server starts with, and how such a command is declared."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import cached_property, wraps
from typing import Any

import typer

from tuneloop.cli.api import Api
from tuneloop.cli.connection import connect
from tuneloop.cli.options import AsJson, Home
from tuneloop.cli.output import Output


@dataclass(frozen=True)
class Session:
    """The options that every such command takes, and the server and the output that they choose."""

    as_json: AsJson = False
    home: Home = None

    @cached_property
    def api(self) -> Api:
        return Api(connect(self.home))

    @cached_property
    def output(self) -> Output:
        return Output(self.as_json, self.home)


class CommandGroup(typer.Typer):
    """Commands whose parameters may be dataclasses of options, so that several can share a set of them."""

    def __init__(self, **options: Any) -> None:
        super().__init__(no_args_is_help=True, **options)

    def command(self, name: str | None = None, **options: Any) -> Callable[[Any], Any]:
        register = super().command(name, **options)
        return lambda function: register(_flattened(function))


def _flattened(function: Callable[..., None]) -> Callable[..., None]:
    """The function with the fields of each dataclass parameter as parameters of their own."""
    own = inspect.signature(function).parameters
    sets: dict[str, Any] = {name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)}
    fields = {name: inspect.signature(kind).parameters for name, kind in sets.items()}
    parameters = [parameter for name, parameter in own.items() if name not in sets]
    parameters += [parameter for name in reversed(fields) for parameter in fields[name].values()]

    @wraps(function)
    def run(**typed: Any) -> None:
        values = {name: _readable(value) for name, value in typed.items()}
        filled = {name: kind(**{field: values.pop(field) for field in fields[name]}) for name, kind in sets.items()}
        function(**filled, **values)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _readable(value: Any) -> Any:
    """Under an ASCII locale, Python hands over the bytes of other letters as escapes."""
    if isinstance(value, list):
        return [_readable(one) for one in value]
    return value.encode(errors="surrogateescape").decode(errors="replace") if type(value) is str else value
