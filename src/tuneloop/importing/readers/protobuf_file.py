"""OTLP exports in protobuf: one by itself, or several that each follow their length, as a Collector writes them."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from tuneloop.base.errors import Invalid
from tuneloop.importing.logs import otlp
from tuneloop.importing.readers import streams
from tuneloop.importing.readers.rows import MAX_ROW_BYTES, FileRow


def read(path: Path) -> Iterator[FileRow]:
    with streams.open_binary(path) as (file, progress):
        start = file.read(4)
        if not start.startswith(b"\0"):  # No message does, and the length of any that is within the limit does.
            yield FileRow(1, "export 1", 1, _export(path, start + file.read(MAX_ROW_BYTES)))
            return
        for number in count(1):
            data = file.read(min(length := int.from_bytes(start), MAX_ROW_BYTES + 1))
            if len(data) < length <= MAX_ROW_BYTES:
                raise Invalid(f"{path.name} is cut short in export {number}.", "UNREADABLE_FILE")
            yield FileRow(number, f"export {number}", progress(), _export(path, data))
            if not (start := file.read(4)):
                return


def _export(path: Path, data: bytes) -> otlp.Json:
    if len(data) > MAX_ROW_BYTES:
        raise Invalid(f"{path.name} holds an export of more than {MAX_ROW_BYTES // 2**20} MB.", "TOO_LARGE")
    try:
        return otlp.from_protobuf(data)
    except Invalid:
        raise Invalid(f"{path.name} is damaged, or is not an OTLP export.", "UNREADABLE_FILE") from None
