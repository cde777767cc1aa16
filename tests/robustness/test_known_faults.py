"""The smallest input for each kind of fault that a search would have to find again by luck."""

import io
import json

import pyarrow
import pytest
from pyarrow import parquet

from tests.robustness import files
from tests.robustness.seeds import ASK
from tests.support.samples import capture
from tuneloop.base import strict_json
from tuneloop.base.errors import Invalid
from tuneloop.console.uploads import Upload
from tuneloop.importing import batches
from tuneloop.importing.readers.files import read_rows
from tuneloop.importing.shapes.parser import parse_rows
from tuneloop.models import tool_call_formats
from tuneloop.prompts import conversation
from tuneloop.providers.formats.apis import API_FORMATS, CHAT


def test_a_blank_correction_is_none_and_only_the_first_fault_of_a_list_is_described(server):
    server.pipeline()
    feedback = {"verdict": "bad", "correction": " "}
    assert server.call("POST", f"/api/loop/traces/{capture(server)}/signals", feedback)["signal"]["correction"] is None

    many = dict.fromkeys(map(str, range(101)), 0)
    for path, body, words in (
        ("import", {"labels": [0, 0], "row_ids": [0, 0], "attributes": many}, ".0"),
        ("benchmarks", {"source": {"trace_ids": [0, 0]}}, "trace_ids.0"),
        ("pipelines", {"conditions": many}, "100 fields"),
        ("pipelines", {"training": many}, "100 fields"),
    ):
        message = server.request("POST", f"/api/loop/{path}", body).json()["error"]["message"]
        assert words in message and ".1" not in message


def test_an_index_that_is_no_whole_number():
    assembly = CHAT.reader(1000)
    assembly.add_event(b'{"choices": [{"delta": {"tool_calls": [{"index": 1e999, "function": {"name": "f"}}]}}]}')
    with pytest.raises(Invalid, match="not in the shape"):
        assembly.answer()


@pytest.mark.parametrize("api", API_FORMATS, ids=lambda api: api.name)
def test_too_many_messages_or_tools(api):
    turns, too_many = "input" if api.name == "Responses" else "messages", conversation.MAX_LISTED + 1
    for body in ({turns: [ASK] * too_many}, {turns: [ASK], "tools": [{}] * too_many}):
        with pytest.raises(Invalid, match="50,000 entries"):
            api.read_prompt(body)


def test_text_with_too_many_values_to_be_read_costs_no_more_than_any_other_that_is_not_json(monkeypatch):
    monkeypatch.setattr(strict_json, "MAX_VALUES", 10)
    text = json.dumps({"a": [0] * 20})
    plain, refused = parse_rows([{"question": text}, {"question": "Why?", "tools": text}])
    assert (plain.prompt.question, refused.code) == (text, "TOO_LARGE")
    assert tool_call_formats.arguments_of(conversation.tool_call("f", text, "c1")) == text
    assert tool_call_formats.COMPACT.read(f"<call>f {text}") == []


def test_a_batch_holds_no_more_values_than_a_call_takes(monkeypatch):
    monkeypatch.setattr(batches, "MAX_ROW_VALUES", 100)
    lines = "\n".join([json.dumps({"question": "Why?", "mask": [1] * 40})] * 5)
    assert [len(one.rows) for one in batches.batches(read_rows(Upload("a.jsonl", lines.encode())))] == [2, 2, 1]


@pytest.mark.parametrize(("part", "old"), [(files.SHEET, b"<v>1</v>"), (files.STYLES, b'fontId="0"')])
def test_a_workbook_with_a_huge_index(part, old):
    parts = files.workbook_parts()
    huge = parts[part].replace(old, old.replace(b"1", b"0").replace(b"0", b"9" * 30))
    with pytest.raises(Invalid, match="damaged"):
        list(read_rows(Upload("a.xlsx", files.zipped(parts | {part: huge}))))


@pytest.mark.parametrize(("names", "label"), [(7, 1), (["no", "yes"], [1])])
def test_parquet_whose_class_names_do_not_fit_its_column(names, label):
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": names}}}}
    table = pyarrow.table({"text": ["Why?"], "label": [label]}, metadata={"huggingface": json.dumps(features)})
    assert [row.fields["label"] for row in read_rows(Upload("a.parquet", files.as_parquet(table)))] == [label]


def test_parquet_with_a_damaged_description_of_a_column():
    """Asked for that description by itself, Arrow ends the process."""
    whole = files.as_parquet({"question": ["Why?"]})
    # The counts of empty and filled cells are a list of two numbers, 0 and 1. It gains a third.
    head, counts, tail = whole.rpartition(b"\x19\x26\x00\x02")
    footer_size = int.from_bytes(whole[-8:-4], "little") + 1
    content = head + b"\x19\x36\x00\x02\x00" + tail[:-8] + footer_size.to_bytes(4, "little") + b"PAR1"
    assert counts and parquet.read_metadata(io.BytesIO(content)).num_rows == 1
    with pytest.raises(Invalid, match="damaged"):
        list(read_rows(Upload("a.parquet", content)))
