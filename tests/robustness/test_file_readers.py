"""A damaged file gives rows, refused rows or a refusal, and nothing else."""

import json
import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal

import pyarrow
from hypothesis import given
from hypothesis import strategies as st

from tests.robustness import files, seeds
from tests.robustness.effort import examples
from tests.robustness.mutating import DICE, damaged, mutated
from tuneloop.base import strict_json
from tuneloop.base.errors import RequestError
from tuneloop.console.uploads import Upload
from tuneloop.importing.batches import batches
from tuneloop.importing.readers.files import read_rows
from tuneloop.importing.shapes import columns

ROWS = st.lists(mutated(seeds.ROWS, columns.KNOWN) | st.sampled_from(seeds.ROWS), min_size=1, max_size=3)
NAMED = st.sampled_from([(), (), ("prompt", "chosen", "Be brief.")])
PARTS = files.workbook_parts()
VALUES_IN_XML = ["", "0", "-1", "999", "9" * 12, "9" * 400, "1e999", "nan", "x", "XFD9", "ZZZ1", "d", "e", "s", "b"]
VALUES_IN_XML += ["inlineStr", "_xD800_", "0" * 300, "/", "../..", "hidden", "shared", "array", "utf-32", "big5"]
TABLE = {
    "messages": [[seeds.ASK], [*seeds.TURNS[1:], seeds.SAY]],
    "answer": [b"Yes.", None],
    "label": [0, 1],
    "when": [datetime(2026, 1, 1), None],
    "day": [date(2026, 1, 1), None],
    "price": [Decimal("1.5"), None],
    "metadata": pyarrow.array([[("a", 0.5)], []], pyarrow.map_(pyarrow.string(), pyarrow.float64())),
}
FEATURES = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["bad", "good"]}}}}


def check(name, content, named=()):
    """Every row that is read can be sent to the API."""
    sent = []
    with suppress(RequestError):
        for batch in batches(read_rows(Upload(name, content), *named)):
            assert 0 <= batch.progress <= 1 and len(set(batch.row_ids)) == len(batch.rows)
            sent += [row.fields for row in batch.rows]
    assert strict_json.parse(strict_json.dump({"rows": sent}).encode()) == {"rows": sent}


@st.composite
def json_files(draw):
    rows = draw(ROWS)
    lines, wrapped = "\n".join(map(json.dumps, rows)), json.dumps({"data": {"rows": rows}, "n": [1]}, indent=1)
    return draw(st.sampled_from([lines, json.dumps(rows), wrapped])).encode()


@examples(80)
@given(st.sampled_from(["a.json", "a.jsonl"]), damaged(json_files()), NAMED)
def test_json(name, content, named):
    check(name, content, named)


@examples(80)
@given(damaged(st.builds(files.as_table, ROWS, st.sampled_from(",;\t"))), NAMED)
def test_tables(content, named):
    check("a.csv", content, named)


@st.composite
def workbooks(draw):
    """One part is missing or damaged, or has a value changed, or an element or attribute left out."""
    name = draw(st.sampled_from([files.SHEET, files.STYLES, "xl/workbook.xml"]) | st.sampled_from(sorted(PARTS)))
    xml, how = PARTS[name], draw(st.sampled_from(["value", "value", "leave out", "damage", "remove"]))
    if how == "remove":
        return files.zipped({other: part for other, part in PARTS.items() if other != name})
    if how == "damage":
        return files.zipped(PARTS | {name: draw(damaged(st.just(xml)))})
    pattern = rb'(?<==")[^"]*|(?<=>)[^<]+' if how == "value" else rb' [\w:]+="[^"]*"|<(\w+)[^>]*(?:/>|>[^<]*</\1>)'
    found = draw(DICE).choice(list(re.finditer(pattern, xml)))
    new = draw(DICE).choice(VALUES_IN_XML).encode() if how == "value" else b""
    return files.zipped(PARTS | {name: xml[: found.start()] + new + xml[found.end() :]})


@examples(100)
@given(workbooks() | damaged(st.just(files.zipped(PARTS))))
def test_workbooks(content):
    check("a.xlsx", content)


def parquet_with(features):
    table = pyarrow.table(TABLE).replace_schema_metadata({"huggingface": json.dumps(features)})
    return files.as_parquet(table, compression="none", store_schema=True)


@examples(100)
@given(mutated([FEATURES], TABLE).map(parquet_with) | damaged(st.just(parquet_with(FEATURES))))
def test_parquet(content):
    check("a.parquet", content)
