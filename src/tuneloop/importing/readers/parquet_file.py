"""Parquet files."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from pyarrow import parquet

from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.importing.readers import rows
from tuneloop.importing.readers.rows import MAX_ROW_BYTES, MAX_ROW_VALUES, ColumnOptions, FileRow
from tuneloop.importing.readers.tables import Header


def read(path: Path, options: ColumnOptions) -> Iterator[FileRow]:
    with path.open("rb") as binary:
        try:
            # Without these two settings, a whole row group is held in memory, and that can be the whole file.
            file = parquet.ParquetFile(binary, pre_buffer=False, buffer_size=2**20)
            Header(0, file.schema_arrow.names).check(options, path.name)
            rows.check_expansion(path.name, path.stat().st_size, _expanded_bytes(file.metadata))
            classes, total = _class_names(file.schema_arrow), file.metadata.num_rows
            singles = {field.name for field in file.schema_arrow if field.type == pyarrow.float32()}
            # One row at a time: a text that is stored once can be in every row, so nothing tells a batch's size.
            for number, batch in enumerate(file.iter_batches(batch_size=1, use_threads=False), 1):
                place = number, f"row {number}", number / max(total, number)
                if batch.get_total_buffer_size() > MAX_ROW_BYTES:
                    yield FileRow(*place, error=rows.too_large())
                    continue
                if sum(map(_values_in, batch.columns)) > MAX_ROW_VALUES:
                    yield FileRow(*place, error=rows.too_many_values())
                    continue
                try:
                    (row,) = batch.to_pylist(maps_as_pydicts="lossy")
                except OverflowError:
                    error = Invalid("A date or a span of time in the row is out of range. Correct or empty it.")
                    yield FileRow(*place, error=error)
                    continue
                # By its own digits: widened as it is, 0.1 would read 0.10000000149011612.
                row |= {name: float(str(np.float32(row[name]))) for name in singles if row[name] is not None}
                yield FileRow(*place, {name: _as_cell(value, classes.get(name)) for name, value in row.items()})
        except Invalid:
            raise
        except Exception:  # Arrow turns values into Python's through many libraries, and each has its own errors.
            raise Invalid(f"{path.name} is damaged, or is not a Parquet file.", "UNREADABLE_FILE") from None


def _expanded_bytes(metadata: parquet.FileMetaData) -> int:
    # Never a group's `column`: where that is damaged, Arrow ends the process.
    stored = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    return int(stored + metadata.num_rows * metadata.num_columns)  # A run of equal cells is stored as one.


def _values_in(array: pyarrow.Array) -> int:
    """How many values it holds. Nulls count: they take no room in Arrow, but do as Python objects."""
    if isinstance(array, pyarrow.StructArray):
        return len(array) + sum(map(_values_in, array.flatten()))
    return len(array) + (_values_in(array.values) if hasattr(array, "values") else 0)


def _class_names(schema: pyarrow.Schema) -> dict[str, dict[float, Any]]:
    """Hugging Face stores a class as its number, and the names in the schema."""
    with suppress(Invalid):
        match strict_json.parse((schema.metadata or {}).get(b"huggingface", "{}")):
            case {"info": {"features": dict(features)}}:
                return {
                    name: dict(enumerate(feature["names"]))
                    for name, feature in features.items()
                    if isinstance(feature, dict)
                    and feature.get("_type") == "ClassLabel"
                    and isinstance(feature.get("names"), list)
                }
    return {}


def _as_cell(value: Any, class_names: dict[float, Any] | None) -> Any:
    return class_names.get(value) if class_names and isinstance(value, int | float) else _as_json(value)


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
