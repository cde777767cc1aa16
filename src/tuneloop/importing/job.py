"""One call's worth of rows to import."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tuneloop.samples.filters import Where


@dataclass(frozen=True)
class Import:
    workspace_id: str
    source: str
    rows: list[Any]
    import_id: str
    row_offset: int = 0
    row_ids: Sequence[str] | None = None
    model: str | None = None
    tags: Sequence[str] = ()
    attributes: Mapping[str, str] = field(default_factory=dict)
    good_by_default: bool = False
    more_follows: bool = False  # Otherwise these rows are the import's last.
    selected: Where | None = None  # The samples that are already where these rows are going. By default, the source's.
