"""The errors that any operation can raise. The API, the console and the command line each present them."""

from typing import Any


class RequestError(Exception):
    """A request that changed nothing. `message` says what to do; `facts` go beside it for programs."""

    default_code: str

    def __init__(self, message: str, code: str | None = None, **facts: Any) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.default_code
        self.facts = facts


class Invalid(RequestError):
    """The request is malformed."""

    default_code = "INVALID_REQUEST"


class Unauthenticated(RequestError):
    default_code = "UNAUTHORIZED"


class Forbidden(RequestError):
    default_code = "INSUFFICIENT_SCOPE"


class NotFound(RequestError):
    default_code = "NOT_FOUND"


class Conflict(RequestError):
    """The request is fine, but not in the present state."""

    default_code = "CONFLICT"


class TooLarge(RequestError):
    default_code = "TOO_LARGE"


class Unprocessable(RequestError):
    """The request is well formed, but asks for something that cannot be."""

    default_code = "UNPROCESSABLE"


class Unavailable(RequestError):
    """Something that the request needs is away, full or broken. Trying again may work."""

    default_code = "UNAVAILABLE"
