"""What the client raises. Each error has a code, and a sentence that says what to do."""

from typing import Any


class TuneloopError(Exception):
    """`status` is None where the server did not answer. `facts` are the reply's other fields, such as `need`."""

    default_code = "ERROR"

    def __init__(
        self, message: str, code: str | None = None, status: int | None = None, facts: dict[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.code, self.status, self.facts = message, code or self.default_code, status, facts or {}

    @property
    def place(self) -> str | None:
        """The field at fault in a grader, a rubric, a verdict or an answer, as in `rule.pattern`."""
        return self.facts.get("place")


class Invalid(TuneloopError):
    """The request is malformed."""

    default_code = "INVALID_REQUEST"


class Unauthenticated(TuneloopError):
    """The key is missing, unknown or revoked."""

    default_code = "UNAUTHORIZED"


class Forbidden(TuneloopError):
    """The key lacks the scope."""


class NotFound(TuneloopError):
    """The key's workspace has no such thing."""


class Conflict(TuneloopError):
    """The request is fine, but not in the present state."""


class TooLarge(TuneloopError):
    """The request is past a limit."""


class Unprocessable(TuneloopError):
    """The request is well formed, but asks for something that cannot be."""


class ServerFault(TuneloopError):
    """A fault of tuneloop's own, or of the upstream that it relayed to."""


class Unavailable(TuneloopError):
    """The server, or something that it needs, is away or busy. Trying again may work."""

    default_code = "UNAVAILABLE"


class NoAnswer(Unavailable):
    """The request was sent and its reply was lost, so it may have been carried out. Look before you send it again."""


class WaitTimeout(TuneloopError, TimeoutError):
    """The wait is over, and the training or run goes on."""

    default_code = "WAIT_TIMEOUT"


_BY_STATUS: dict[int, type[TuneloopError]] = {
    401: Unauthenticated,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    413: TooLarge,
    422: Unprocessable,
    **dict.fromkeys((429, 502, 503, 504, 529), Unavailable),
}


def for_status(status: int) -> type[TuneloopError]:
    return _BY_STATUS.get(status, ServerFault if status >= 500 else Invalid)
