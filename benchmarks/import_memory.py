"""The peak memory of `tuneloop import`, for each file type, at some rows and at ten times as many."""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import pyarrow
import xlsxwriter
from pyarrow import parquet

from tuneloop.app import server
from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.settings import Settings
from tuneloop.cli.connection import ServerConnection
from tuneloop.models.catalogue import DEFAULT_MODEL

_SIZES = (3_000, 30_000)
_TYPES = ("jsonl", "json", "csv", "xlsx", "parquet")


def run(data: Path) -> dict[str, Any]:
    """Makes its own rows, so it needs no data."""
    settings = Settings(port=0, api_key=f"tl-{os.urandom(16).hex()}")
    result: dict[str, Any] = {"rows": _SIZES}
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "home")
        with server.running(home, settings, LocalEngine(settings.engine), background=False) as running:
            connection = ServerConnection(running.address.url, running.address.key)
            for kind in _TYPES:
                runs = [_measure(connection, Path(folder, f"{kind}-{size}.{kind}"), size) for size in _SIZES]
                result[kind] = {name: [one[name] for one in runs] for name in runs[0]}
    return result


def _measure(connection: ServerConnection, path: Path, size: int) -> dict[str, float]:
    _write(path, _rows(size))
    connection.call("POST", "/api/loop/pipelines", {"name": path.stem, "model": {"id": DEFAULT_MODEL}})
    command = [str(Path(sys.executable).with_name("tuneloop")), "import", path.stem, str(path)]
    environment = os.environ | {"TUNELOOP_URL": connection.url, "TUNELOOP_API_KEY": connection.key}
    process, peak = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL), 0
    # Sampled, because the kernel's own peak for a child starts at that of its parent.
    with suppress(psutil.NoSuchProcess):
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    stored = connection.call("GET", f"/api/loop/traces?label={path.stem}&limit=1")["total"]
    if stored != size:
        raise RuntimeError(f"{stored} of the {size} rows of {path.name} arrived.")
    return {"file_mb": round(path.stat().st_size / 2**20, 1), "peak_mb": round(peak / 2**20)}


def _rows(size: int) -> list[dict[str, str]]:
    """Of about 1 KB each, and no two alike."""
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=draw.randint(3, 9))) for _ in range(5000)]
    return [{name: " ".join(draw.choices(words, k=70)) for name in ("question", "answer")} for _ in range(size)]


def _write(path: Path, rows: list[dict[str, str]]) -> None:
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    match path.suffix:
        case ".jsonl":
            path.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
        case ".json":
            path.write_text(json.dumps({"data": rows}), encoding="utf-8")
        case ".csv":
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(table)
        case ".xlsx":
            with xlsxwriter.Workbook(path) as book:
                sheet = book.add_worksheet()
                for number, cells in enumerate(table):
                    sheet.write_row(number, 0, cells)
        case ".parquet":
            parquet.write_table(pyarrow.Table.from_pylist(rows), path)
