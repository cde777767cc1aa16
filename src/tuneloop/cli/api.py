"""The server's API as commands use it: paths, queries and paging."""

from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import quote, urlencode

from tuneloop.base.errors import NotFound
from tuneloop.cli.connection import ServerConnection

Json = dict[str, Any]

_PAGE = 100


class NameWithSlashes(str):
    """A name that may hold slashes, as a model's does. It can only end a path."""


def path(*parts: str, **query: Any) -> str:
    """Under /api/loop, unless the first part starts with a slash."""
    for part in parts[1:]:
        if not part.strip() or ("/" in part and not isinstance(part, NameWithSlashes)):
            raise NotFound(f"Nothing has the name or ID {part[:80]!r}.")
    root = parts[0] if parts[0].startswith("/") else f"/api/loop/{parts[0]}"
    route = "/".join([root, *(quote(part, safe="", errors="replace") for part in parts[1:])])
    asked = urlencode(given(**query), doseq=True, errors="replace")
    return f"{route}?{asked}" if asked else route


def given(**fields: Any) -> Json:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


class Api:
    """Calls routes by the parts of their paths, as `path` takes them."""

    def __init__(self, connection: ServerConnection) -> None:
        self.connection = connection

    def get(self, *parts: str, **query: Any) -> Json:
        return self.connection.call("GET", path(*parts, **query))

    def post(self, *parts: str, body: Json | None = None) -> Json:
        return self.connection.call("POST", path(*parts), body)

    def put(self, *parts: str, body: Json) -> Json:
        return self.connection.call("PUT", path(*parts), body)

    def delete(self, *parts: str, **query: Any) -> Json:
        return self.connection.call("DELETE", path(*parts, **query))

    def each(self, field: str, *parts: str, offset: int = 0, **query: Any) -> Iterator[Json]:
        """The items under `field`, from page after page."""
        while True:
            page = self.get(*parts, **query, limit=_PAGE, offset=offset)
            yield from page[field]
            offset += _PAGE
            if offset >= page["total"]:
                return

    def some(self, field: str, *parts: str, limit: int, offset: int, **query: Any) -> Json:
        """One page of any size."""
        page = self.get(*parts, **query, limit=min(limit, _PAGE), offset=offset)
        if limit > _PAGE and offset + _PAGE < page["total"]:
            page[field] += islice(self.each(field, *parts, **query, offset=offset + _PAGE), limit - _PAGE)
        return page | {"limit": limit, "offset": offset}
