"""A request and its reply side by side, as an app's own log has them."""

from typing import Any

from tuneloop.importing.logs import bodies
from tuneloop.importing.logs.call import LoggedCall


def read(row: dict[str, Any]) -> LoggedCall | None:
    if isinstance(row.get("request"), dict) and bodies.api_of(row.get("response")):
        return bodies.read_call("request_response", row["request"], row["response"])
    return None
