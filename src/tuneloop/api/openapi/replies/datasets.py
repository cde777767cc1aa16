"""Datasets and imports."""

from datetime import datetime
from typing import Annotated

from typing_extensions import TypedDict

from tuneloop.api.openapi.replies.common import Deleted, Empty, Named, Sentence, Total, Zero, about
from tuneloop.api.openapi.replies.samples import FeedbackCounts
from tuneloop.models.interface import Method
from tuneloop.operations.trl_export import SkipReason
from tuneloop.samples.filters import Definition


class PipelineName(TypedDict):
    rule_id: str
    name: str


class Learner(TypedDict):
    pipeline_id: str
    pipeline_name: str
    run_id: str
    attempt: int
    version: int | None


class Dataset(Definition):
    """A saved filter, evaluated whenever it is read."""

    id: str
    name: str
    revision: int
    samples: int
    feedback_counts: FeedbackCounts
    in_benchmarks: int
    used_by: list[PipelineName]
    learned_by: list[Learner]
    learned_by_total: int
    created_by: Named
    created_at: datetime
    updated_at: datetime


class DatasetPage(TypedDict):
    datasets: list[Dataset]
    total: Total
    limit: int
    offset: int


class ModelCount(TypedDict):
    model: str
    samples: int


class Preview(TypedDict):
    samples: int
    feedback_counts: FeedbackCounts
    in_benchmarks: int
    models: list[ModelCount]


class DeletedDataset(Deleted):
    removed_from: list[PipelineName]


class LeftOut(TypedDict):
    code: SkipReason
    samples: int
    sentence: Sentence


class ExportSummary(TypedDict):
    format: Method
    samples: int
    rows: Annotated[int, about("For kto a correction makes two.")]
    left_out: list[LeftOut]


class RefusedRow(TypedDict):
    row: Annotated[int, about("Counted from row_offset plus 1.")]
    code: str
    sentence: Sentence


class RefusedGroup(TypedDict):
    code: str
    count: int
    sentence: Sentence
    rows: list[int]


class Imported(TypedDict):
    import_id: Annotated[str, about("Send the same rows under it again, and no copy is made.")]
    source: str
    imported: int
    trace_ids: Annotated[list[str], about("Of the new samples, in the order of the rows.")]
    by_shape: dict[str, int]
    already_present: int
    reviewed: int
    verdicts_replaced: int
    needs_review: int
    needs_answer: int
    columns_read: list[str]
    columns_not_read: list[str]
    columns_objecting: Annotated[list[str], about("Unread columns that kept a row from being marked good.")]
    refused: int
    refused_why: dict[str, int]
    refused_reasons: list[RefusedGroup]
    refused_rows: list[RefusedRow]
    not_saved: Zero
    not_saved_rows: Empty
    verdicts_not_saved: Zero
    verdicts_not_saved_rows: Empty
    notes: list[str]
