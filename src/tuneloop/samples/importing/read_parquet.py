"""Parquet files."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from tuneloop.errors import Invalid
from tuneloop.samples.importing.rows import FileRow, Naming
from tuneloop.samples.importing.tables import Header


def read(path: Path, naming: Naming) -> Iterator[FileRow]:
    with path.open("rb") as binary:
        try:
            # Without these two settings, a whole row group is held in memory, and that can be the whole file.
            file = parquet.ParquetFile(binary, pre_buffer=False, buffer_size=2**20)
            Header(0, file.schema_arrow.names).check(naming, path.name)
            classes, total = _class_names(file.schema_arrow), file.metadata.num_rows
            batches = file.iter_batches(batch_size=256, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
            for number, row in enumerate(rows, 1):
                fields = {name: classes[name].get(v) if name in classes else _as_json(v) for name, v in row.items()}
                yield FileRow(number, f"row {number}", number / total, fields)
        except (pyarrow.ArrowException, OSError, OverflowError, ValueError):
            raise Invalid(f"{path.name} is damaged, or is not a Parquet file.", "UNREADABLE_FILE") from None


def _class_names(schema: pyarrow.Schema) -> dict[str, dict[int, str]]:
    """Hugging Face stores a class as its number, and the names in the schema."""
    match json.loads((schema.metadata or {}).get(b"huggingface", "{}")):
        case {"info": {"features": dict(features)}}:
            return {
                name: dict(enumerate(feature["names"]))
                for name, feature in features.items()
                if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names")
            }
    return {}


def _as_json(value: Any) -> Any:
    match value:
        case dict():
            # A column has one type, so each tool has gained every other tool's keys, as nulls.
            return {str(name): _as_json(inner) for name, inner in value.items() if inner is not None}
        case list():
            return [_as_json(inner) for inner in value]
        case float() if not math.isfinite(value):
            return None
        case float():
            return int(value) if value.is_integer() else value  # One empty cell makes pandas store integers as floats.
        case bytes():
            # Some programs store text without saying that it is text. What is not text, such as an image, is left.
            text = value.decode(errors="replace")
            return None if "\ufffd" in text else text
        case None | str() | int():
            return value
    return str(value)
