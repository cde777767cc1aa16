"""Datasets: saved filters over samples."""

import json
from typing import Literal, Unpack

from tuneloop_client import types
from tuneloop_client._api import Json, Lines, Resource, given, loop
from tuneloop_client._steps import D, Emit, Items, Steps, operation, streamed
from tuneloop_client.arguments import DatasetFilter, Method, as_filter
from tuneloop_client.listing import Listing


class Datasets(Resource[D]):
    @operation
    def create(self, name: str, **where: Unpack[DatasetFilter]) -> Steps[types.Dataset]:
        return self._api.call("POST", loop("datasets"), as_filter(where) | {"name": name})

    @operation
    def preview(self, *, datasets: list[str] | None = None, **where: Unpack[DatasetFilter]) -> Steps[types.Preview]:
        """Counts what the filter selects, together with any `datasets`, without saving it."""
        body = as_filter(where) | given(datasets=datasets)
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
        body = as_filter(where) | given(name=name, expected_revision=expected_revision)
        return self._api.call("PUT", loop("datasets/{}", dataset_id), body, repeatable=expected_revision is None)

    @operation
    def delete(self, dataset_id: str) -> Steps[types.DeletedDataset]:
        """Its samples stay."""
        return self._api.call("DELETE", loop("datasets/{}", dataset_id))

    @streamed
    def export(
        self, dataset_id: str, *, limit: int | None = None, format: Literal["jsonl"] | Method = "jsonl"
    ) -> Items[Json]:
        """Its samples as rows, which import back with the same feedback; or as TRL's trainer for a method takes."""
        api, lines = self._api, Lines()
        request = api.request("GET", loop("datasets/{}/export", dataset_id), query={"limit": limit, "format": format})
        pieces, _ = yield from api.retrying(lambda: api.open(request), lambda _: True)
        while piece := (yield from api.read(pieces)):
            for line in lines.completed_by(piece):
                yield Emit(json.loads(line))

    @operation
    def export_summary(self, dataset_id: str, format: Method) -> Steps[types.ExportSummary]:
        """How many rows an export for a method has, and how many samples it leaves out, and why."""
        return self._api.get(loop("datasets/{}/export/summary", dataset_id), format=format)
