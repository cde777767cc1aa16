"""How a command ends: its exit code, and what it says when it is refused."""

import json
import re
import sys
from enum import IntEnum

from tuneloop.base import http
from tuneloop.base.errors import RequestError
from tuneloop.cli.connection import ApiError
from tuneloop.cli.output import plain


class ExitCode(IntEnum):
    """The exit codes."""

    DONE = 0
    REFUSED = 1
    USAGE = 2
    KEY = 3
    NOT_FOUND = 4
    UNAVAILABLE = 5
    NOT_LIVE = 6
    UNFINISHED = 6
    NEEDS_A_DECISION = 7
    INTERRUPTED = 130
    PIPE_CLOSED = 141


# The server's sentence is the same in every interface. These add how to act on it here.
_ADVICE = {
    "INCONCLUSIVE_REQUIRES_FORCE": "Here, that is --force.",
    "NOT_TESTED": "`tuneloop trainings retest SLUG` tests it again.",
    "NOT_ENOUGH_SAMPLES": "`tuneloop import SLUG FILE --good` and `tuneloop review SLUG` add some. "
    "`tuneloop status SLUG` shows what each method could use.",
    "RUN_ACTIVE": "`tuneloop watch SLUG` shows it.",
    "RULE_PAUSED": "`tuneloop pipelines edit SLUG --on` switches it on.",
    "NO_TAKEOVER": "Here, that is `tuneloop pipelines edit SLUG --takeover MODEL --intercept`.",
    "MODEL_NOT_FOUND": "`tuneloop status` shows which pipelines are live, and `tuneloop models` the base models.",
    "VERSION_LIMIT_REACHED": "Here, that is `tuneloop pipelines edit SLUG --max-versions N`.",
    "MODEL_NOT_TRAINABLE": "`tuneloop models` lists the base models.",
    "NO_JUDGE_MODEL": "Here, a rubric of your own takes --model, a pipeline --rubric, and a scoring run --outside.",
    "NOT_AN_OUTSIDE_RUN": "Here, that is `tuneloop rubrics score NAME --outside`.",
    "IN_USE": "`tuneloop pipelines edit SLUG` does that, with --grader or --rubric for others, or with --reset.",
}
_FIELD = re.compile(r"[a-z]+(?:[._][a-z]+)+")


def report(error: RequestError, *, as_json: bool) -> ExitCode:
    """Prints the error, with advice on how to act on it in the CLI."""
    lines = [json.dumps(http.error_body(error))] if as_json else [plain(error.message), *_advice(error)]
    print(*lines, sep="\n", file=sys.stderr)
    status = error.status if isinstance(error, ApiError) else http.status_of(error)
    if status >= 500:
        return ExitCode.UNAVAILABLE
    return {401: ExitCode.KEY, 403: ExitCode.KEY, 404: ExitCode.NOT_FOUND}.get(status, ExitCode.REFUSED)


def _advice(error: RequestError) -> list[str]:
    if not isinstance(error, ApiError):
        return []
    if error.code in _ADVICE:
        return [_ADVICE[error.code]]
    if not (fields := dict.fromkeys(_FIELD.findall(error.message))):
        return []
    from tuneloop.cli.pipeline_settings import OPTION_OF_FIELD  # It is slow to import.

    return [f"Here, {field} is {OPTION_OF_FIELD[field]}." for field in fields if field in OPTION_OF_FIELD]
