"""Each operation is written once, as a generator that does no I/O. It yields what it wants done, and a driver does
it, blocking or awaiting. The decorators turn it into a method of the driver's kind, for type checkers too."""

import time
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from functools import wraps
from inspect import Signature, isawaitable, signature
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

import httpx

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Send:
    """Is answered with the response, its body read."""

    request: httpx.Request


@dataclass(frozen=True)
class Open:
    """Is answered with the response, and the pieces of its body for `Read`."""

    request: httpx.Request


@dataclass(frozen=True)
class Read:
    """Is answered with the next piece, or None at the end."""

    pieces: Any


@dataclass(frozen=True)
class Pause:
    seconds: float


@dataclass(frozen=True)
class Resolve:
    """Is answered with what a caller's function returned, awaited where it can be."""

    result: Any


@dataclass(frozen=True)
class Emit(Generic[T]):
    """Hands the caller an item."""

    item: T


Effect = Send | Open | Read | Pause | Resolve
Steps = Generator[Effect, Any, T]
Items = Generator[Effect | Emit[T], Any, None]


class Blocking:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    def run(self, steps: Steps[T]) -> T:
        (result,) = self.iterate(_only_item(steps))
        return result

    def iterate(self, steps: Items[T]) -> Iterator[T]:
        with ExitStack() as opened:
            step = _resume(steps, None)
            while step is not None:
                outcome = None
                if isinstance(step, Emit):
                    yield step.item
                else:
                    try:
                        outcome = self._do(step, opened)
                    except httpx.RequestError as error:
                        outcome = error
                step = _resume(steps, outcome)

    def _do(self, step: Effect, opened: ExitStack) -> Any:
        match step:
            case Send(request):
                return self.http.send(request, follow_redirects=False)
            case Open(request):
                response = self.http.send(request, follow_redirects=False, stream=True)
                opened.callback(response.close)
                return response, response.iter_bytes()
            case Read(pieces):
                return next(pieces, None)
            case Pause(seconds):
                time.sleep(seconds)
            case Resolve(result):
                return result
        return None


class Awaiting:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self.http = http

    async def run(self, steps: Steps[T]) -> T:
        (result,) = [item async for item in self.iterate(_only_item(steps))]
        return result

    async def iterate(self, steps: Items[T]) -> AsyncIterator[T]:
        async with AsyncExitStack() as opened:
            step = _resume(steps, None)
            while step is not None:
                outcome = None
                if isinstance(step, Emit):
                    yield step.item
                else:
                    try:
                        outcome = await self._do(step, opened)
                    except httpx.RequestError as error:
                        outcome = error
                step = _resume(steps, outcome)

    async def _do(self, step: Effect, opened: AsyncExitStack) -> Any:
        import anyio  # It comes with httpx, and a blocking program need not load it.

        match step:
            case Send(request):
                return await self.http.send(request, follow_redirects=False)
            case Open(request):
                response = await self.http.send(request, follow_redirects=False, stream=True)
                opened.push_async_callback(response.aclose)
                return response, response.aiter_bytes()
            case Read(pieces):
                return await anext(pieces, None)
            case Pause(seconds):
                await anyio.sleep(seconds)
            case Resolve(result):
                return await result if isawaitable(result) else result
        return None


def _resume(steps: Items[T], outcome: Any) -> Effect | Emit[T] | None:
    try:
        return steps.throw(outcome) if isinstance(outcome, httpx.RequestError) else steps.send(outcome)
    except StopIteration:
        return None


def _only_item(steps: Steps[T]) -> Items[T]:
    yield Emit((yield from steps))


D = TypeVar("D", bound=Blocking | Awaiting)


class Driven(Generic[D]):
    _driver: D


class _Method:
    def __init__(self, steps: Callable[..., Any], way: str) -> None:
        @wraps(steps)
        def blocking(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(owner._driver, way)(steps(owner, *args, **kwargs))

        @wraps(steps)
        async def awaiting(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await blocking(owner, *args, **kwargs)

        # In help(), the generator would pass for the method's result.
        for method in (blocking, awaiting):
            vars(method)["__signature__"] = signature(steps).replace(return_annotation=Signature.empty)
        self._blocking, self._awaiting = blocking, awaiting if way == "run" else blocking

    def _bound(self, owner: Any) -> Any:
        if owner is None:
            return self._blocking
        return MethodType(self._awaiting if isinstance(owner._driver, Awaiting) else self._blocking, owner)


class operation(_Method, Generic[P, T]):
    """A method with one result: returned by the blocking client, awaited with the other."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        super().__init__(steps, "run")

    @overload
    def __get__(self, owner: Driven[Blocking], kind: type | None = None) -> Callable[P, T]: ...
    @overload
    def __get__(self, owner: Driven[Awaiting], kind: type | None = None) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        return self._bound(owner)


class streamed(_Method, Generic[P, T]):
    """A method with many results: for `for` with the blocking client, and `async for` with the other."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Items[T]]) -> None:
        super().__init__(steps, "iterate")

    @overload
    def __get__(self, owner: Driven[Blocking], kind: type | None = None) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, owner: Driven[Awaiting], kind: type | None = None) -> Callable[P, AsyncIterator[T]]: ...
    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        return self._bound(owner)
