"""The part of a body that says which samples a run or a preview takes."""

from typing import Annotated

from pydantic import Field, StrictInt

from tuneloop.api.datasets import DatasetPreviewBody
from tuneloop.base.errors import Invalid
from tuneloop.scoring.selection import MAX_SAMPLES, SampleFilter


class SampleChoiceBody(DatasetPreviewBody):
    """A dataset's conditions and these. The newest that match are taken."""

    pipeline_id: str | None = None
    trace_ids: Annotated[list[str], Field(max_length=MAX_SAMPLES, fail_fast=True)] | None = None
    limit: Annotated[StrictInt, Field(ge=1, le=MAX_SAMPLES)] | None = None

    def read(self, default_limit: int, max_limit: int = MAX_SAMPLES) -> SampleFilter:
        limit = self.limit or len(self.trace_ids or ()) or default_limit
        if limit > max_limit:
            raise Invalid(f"This takes at most {max_limit:,} samples. Set samples.limit to that or less.")
        return SampleFilter(self, self.datasets, self.pipeline_id, self.trace_ids, limit)
