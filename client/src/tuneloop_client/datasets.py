"""Datasets: saved filters over samples."""

import json
from typing import Unpack

from tuneloop_client import types
from tuneloop_client._api import Json, Lines, Resource, given, loop, on_the_wire
from tuneloop_client._steps import D, Emit, Items, Steps, operation, streamed
from tuneloop_client.arguments import DatasetFilter
from tuneloop_client.listing import Listing


class Datasets(Resource[D]):
    @operation
    def create(self, name: str, **where: Unpack[DatasetFilter]) -> Steps[types.Dataset]:
        return self._api.call("POST", loop("datasets"), _filter(where) | {"name": name})

    @operation
    def preview(self, *, datasets: list[str] | None = None, **where: Unpack[DatasetFilter]) -> Steps[types.Preview]:
        """Counts what the filter selects, together with any `datasets`, without saving it."""
        body = _filter(where) | given(datasets=datasets)
        return self._api.call("POST", loop("datasets/preview"), body, repeatable=True)

    def list(self, *, search: str | None = None) -> Listing[D, types.Dataset, types.DatasetPage]:
        return Listing(self, loop("datasets"), "datasets", {"q": search})

    @operation
    def get(self, dataset_id: str) -> Steps[types.Dataset]:
        return self._api.get(loop("datasets/{}", dataset_id))

    @operation
    def edit(
        self,
        dataset_id: str,
        *,
        name: str | None = None,
        expected_revision: int | None = None,
        **where: Unpack[DatasetFilter],
    ) -> Steps[types.Dataset]:
        """A condition that is left out is kept, and None clears it."""
        body = _filter(where) | given(name=name, expected_revision=expected_revision)
        return self._api.call("PUT", loop("datasets/{}", dataset_id), body, repeatable=expected_revision is None)

    @operation
    def delete(self, dataset_id: str) -> Steps[types.DeletedDataset]:
        """Its samples stay."""
        return self._api.call("DELETE", loop("datasets/{}", dataset_id))

    @streamed
    def export(self, dataset_id: str, *, limit: int | None = None) -> Items[Json]:
        """Its samples as rows, which import back with the same feedback."""
        api, lines = self._api, Lines()
        request = api.request("GET", loop("datasets/{}/export", dataset_id), query={"limit": limit})
        pieces, _ = yield from api.retrying(lambda: api.open(request), lambda _: True)
        while piece := (yield from api.read(pieces)):
            for line in lines.completed_by(piece):
                yield Emit(json.loads(line))


def _filter(where: DatasetFilter) -> Json:
    return on_the_wire(where, since="from", until="to")
