"""Lists that the server gives a page at a time."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, NoReturn, TypeVar

from tuneloop_client._api import Json, Resource
from tuneloop_client._steps import Awaiting, Blocking, D, Emit, Items, Steps, operation

Item = TypeVar("Item")
Page = TypeVar("Page")

PAGE_SIZE = 100  # The most that every list allows.


class Listing(Resource[D], Generic[D, Item, Page]):
    """Loop over it for every item, with `for` or `async for`. Pages are fetched as the loop reaches them."""

    def __init__(self, owner: Resource[D], path: str, part: str, query: Json, identity: str = "id") -> None:
        super().__init__(owner._driver, owner._api)
        self._path, self._part, self._query, self._identity = path, part, query, identity

    def __iter__(self: "Listing[Blocking, Item, Page]") -> Iterator[Item]:
        if not isinstance(self._driver, Blocking):
            raise TypeError("This list is from the async client. Loop over it with `async for`.")
        return self._driver.iterate(self._items())

    def __aiter__(self: "Listing[Awaiting, Item, Page]") -> AsyncIterator[Item]:
        return self._driver.iterate(self._items())

    def __bool__(self) -> NoReturn:
        raise TypeError("A listing fetches nothing until it is used, so it is neither true nor false. Use count().")

    @operation
    def page(self, *, limit: int = 50, offset: int = 0) -> Steps[Page]:
        """One page as the server gives it, with `total` and whatever else stands beside the items."""
        return self._page(limit, offset)

    @operation
    def count(self) -> Steps[int]:
        return int((yield from self._page(1, 0))["total"])

    @operation
    def first(self) -> Steps[Item | None]:
        return next(iter((yield from self._page(1, 0))[self._part]), None)

    def _page(self, limit: int, offset: int) -> Steps[Any]:
        return self._api.get(self._path, **self._query, limit=limit, offset=offset)

    def _items(self) -> Items[Item]:
        """Items come and go under an offset, as when a loop over unreviewed samples reviews them."""
        seen, offset, total = set(), 0, 0
        while True:
            page = yield from self._page(PAGE_SIZE, offset)
            gone, total, items = total - page["total"], page["total"], page[self._part]
            if gone > 0 and offset:
                offset = max(0, offset - gone)
                continue
            for item in items:
                if item[self._identity] not in seen:
                    seen.add(item[self._identity])
                    yield Emit(item)
            offset += len(items)
            if not items or offset >= total:
                return
