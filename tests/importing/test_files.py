import csv
import io
import json
import zipfile
from datetime import date

import openpyxl
import pyarrow
import pytest
import xlsxwriter
from hypothesis import assume, given
from hypothesis import strategies as st
from pyarrow import parquet

from tuneloop.base.errors import Invalid
from tuneloop.importing import batches
from tuneloop.importing.readers import csv_file, json_file, json_tokens
from tuneloop.importing.readers.files import read_rows
from tuneloop.importing.shapes.parser import parse_rows

PAIRS = [("Größe, bitte?", "007"), ("Two\nlines", 'A 5" nail')]
ROWS = [{"question": question, "answer": answer} for question, answer in PAIRS]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def outcomes(path, **flags):
    """Each row's question and answer, or its place and the code of its fault."""
    found = []
    for row in read_rows(path, **flags):
        example = row.error or parse_rows([row.fields])[0]
        is_fault = isinstance(example, Invalid)
        found.append((row.place, example.code) if is_fault else (example.prompt.question, example.answer.text))
    return found


def refusal(path, **flags):
    with pytest.raises(Invalid) as raised:
        outcomes(path, **flags)
    return raised.value


def table(delimiter, header="question{0}answer\n"):
    return (header + '"Größe, bitte?"{0}007\n"Two\nlines"{0}"A 5"" nail"\n').format(delimiter)


AS_SAVED = {
    "plain.csv": table(","),
    "Excel.CSV": "\ufeff" + table(";").replace("\n", "\r\n"),
    "old-mac.csv": table(",").replace("\n", "\r"),
    "tabs.tsv": table("\t"),
    "tabs.csv": table("\t"),
    "sep.csv": "sep=;\n" + table(";"),
    "titled.csv": "Questions;\nSaved on Monday, by Ada, for all;\n;\n\n" + table(";") + ";\n\n# the end\n",
    "names-above.csv": 'Questions,Answers,\nid,question,answer\n1,"Größe, bitte?",007\n2,"Two\nlines","A 5"" nail"\n',
    "title-as-wide.csv": "Questions,Answers\n" + table(","),
    "title-with-a-comma.csv": "Questions, answers\n" + table(";"),
    "title-like-the-header.csv": "Question, answer\n" + table(";"),
    "preamble.csv": "Saved by,Ada\nDay,Monday\n" + table(","),
    "all-quoted.csv": 'Prompt;"Be brief"\n' + table(";", '"question"{0}"answer"\n'),
    "padded.csv": table(", ", " QUESTION {0}Answer \n"),
    "blank-columns.csv": ',Question,,Answer,\n,"Größe, bitte?",,007,\n,"Two\nlines",,"A 5"" nail",\n',
    "joined.csv": table(",").replace("007\n", "007\nquestion,answer\n"),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(LINES),
    "lines.json": "\n".join(LINES),
    "fenced.jsonl": "```json\n" + "\n".join(LINES) + "\n```\n",
    "array.json": "\ufeff" + json.dumps(ROWS, indent=2),
    "array.jsonl": json.dumps(ROWS),
    "indented.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "commented.json": f"[ // Two\n{LINES[0]}, /* and */ {LINES[1]}]",
    "wrapped.JSON": json.dumps({"authors": [{"name": "Ada"}], "result": {"conversations": ROWS}, "count": 2}),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_a_file_as_saved_reads_like_a_clean_one(saved, name):
    assert outcomes(saved(name, AS_SAVED[name])) == PAIRS


CELLS = st.text('ab,;|\t\n"# é\u2028', min_size=1).filter(lambda cell: cell == cell.strip())


@given(pairs=st.lists(st.tuples(CELLS, CELLS), max_size=5), delimiter=st.sampled_from(",;\t"))
def test_any_cells_survive_a_table(tmp_path_factory, pairs, delimiter):
    # Such a cell can look just like two rows with a stray quote each.
    assume(delimiter != "\t" or not any({"\t", "\n"} <= set(cell) for pair in pairs for cell in pair))
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("question", "answer"), *pairs])
    assert outcomes(path) == pairs


def test_an_unclosed_quote_costs_only_its_own_row(saved):
    path = saved("a.csv", 'question,answer\n"a\nb",1\nc,"2\nd,3\ne,"4, 5"\nf,6,7\ng\nh,"8\ni,9\n')
    assert outcomes(path) == [
        ("a\nb", "1"),
        ("row 3 (line 4)", "BAD_QUOTE"),
        ("d", "3"),
        ("e", "4, 5"),
        ("row 6 (line 7)", "RAGGED_ROW"),
        ("g", ""),
        ("row 8 (line 9)", "BAD_QUOTE"),
        ("i", "9"),
    ]


def test_quotes_that_never_pair_up_are_not_read_again_and_again(saved, monkeypatch):
    monkeypatch.setattr(csv_file, "MAX_ROW_BYTES", 2000)
    assert refusal(saved("a.csv", "question,answer\n" + 'a","b\n' * 300)).code == "BAD_QUOTE"


def test_tsv_without_quoting_and_one_column_with_commas(saved):
    assert outcomes(saved("a.tsv", 'question\tanswer\n"Hi" he said\t5"\n')) == [('"Hi" he said', '5"')]
    assert outcomes(saved("b.csv", "Question\nHello, you\n")) == [("Hello, you", "")]


def test_a_huge_cell_is_read_and_a_row_past_the_limit_is_refused_alone(saved, monkeypatch):
    assert outcomes(saved("a.csv", f"question,answer\nq,{'a' * 300_000}\n")) == [("q", "a" * 300_000)]
    for module in (csv_file, json_file):
        monkeypatch.setattr(module, "MAX_ROW_BYTES", 100)
    assert outcomes(saved("b.csv", f"question,answer\nq,{'a' * 500}\nr,b\n")) == [("row 2", "TOO_LARGE"), ("r", "b")]
    assert outcomes(saved("c.jsonl", f'{{"q": "{"a" * 500}"}}\n{LINES[0]}')) == [("line 1", "TOO_LARGE"), PAIRS[0]]


def test_bad_lines_are_reported_by_number(saved):
    lines = [b'{"question": "cut', b"", LINES[0].encode("cp1252"), b"[" * 5000, b'{"a":' * 70 + b"1" + b"}" * 70]
    lines += [b'{"question": "q\\ud83d\xe2\x80\xa8!", "answer": NaN}']
    assert outcomes(saved("a.jsonl", b"\n".join(lines))) == [
        ("line 1", "INVALID_JSON"),
        ("line 3", "NOT_UTF8"),
        ("line 4", "TOO_DEEP"),
        ("line 5", "TOO_DEEP"),
        ("q\ufffd\u2028!", ""),
    ]


def test_one_conversation_is_a_row_and_not_a_wrapper(saved):
    row = {"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}], "tools": [{"a": 1}]}
    assert outcomes(saved("a.json", json.dumps(row, indent=1))) == [("q", "a")]


def test_a_document_that_breaks_off_keeps_the_rows_before(saved):
    pages = batches.batches(read_rows(saved("a.json", json.dumps(ROWS)[:-9])))
    assert [row.fields for row in next(pages).rows] == ROWS[:1]
    with pytest.raises(Invalid, match="after row 1"):
        next(pages)


@pytest.mark.parametrize(
    ("name", "content", "code", "words"),
    [
        ("a.csv", "Frage;Antwort\nx;y\n", "NO_HEADER", '"Frage", "Antwort"'),
        ("a.csv", "question,answer,Answer\nq,a,b\n", "AMBIGUOUS_COLUMNS", '"answer", "Answer"'),
        ("a.csv", "Subject;Type\nHi, all, again;Question\nNo;Problem\n", "NO_HEADER", '"Subject", "Type"'),
        ("a.csv", "\n", "EMPTY_FILE", "empty"),
        ("a.csv", table(";").encode("cp1252"), "NOT_UTF8", "CSV UTF-8"),
        ("a.csv", table(";").encode("utf-16"), "NOT_UTF8", "UTF-8"),
        ("a.jsonl", LINES[0].encode("utf-16"), "NOT_UTF8", "UTF-8"),
        ("a.json", json.dumps({"train": ROWS, "test": ROWS}), "AMBIGUOUS_FILE", '"train", "test"'),
        ("a.json", f"[{LINES[0]} {LINES[1]}]", "INVALID_JSON", "after row 1"),
        ("a.json", "Dear Ada, hello.", "INVALID_JSON", "before its first row"),
        ("a.csv", "Subject,Type,Resolution\nfoo,bug,fixed\nbar,question,answer\n", "NO_HEADER", '"Subject"'),
        ("a.csv", "Subject,Type,Resolution\nbar,question,answer\n", "AMBIGUOUS_HEADER", "row 1 or in row 2"),
        ("a.csv", "Questions,Answers,\nid,question,fix\n1,q,a\n", "AMBIGUOUS_HEADER", "row 1 or in row 2"),
        ("a.xlsx", table(","), "UNREADABLE_FILE", "xlsx"),
        ("a.parquet", table(","), "UNREADABLE_FILE", "Parquet"),
        ("a.xls", "", "UNKNOWN_FILE_TYPE", ".xlsx"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_fault_of_the_whole_file_names_its_cause(saved, name, content, code, words):
    error = refusal(saved(name, content))
    assert error.code == code
    assert words in error.message


def test_named_columns_outrank_the_usual_ones(saved):
    path = saved("a.csv", "Frage,question,answer,label\nq,x,y,true\n")
    (row,) = read_rows(path, "frage", "LABEL", "Be brief")
    (example,) = parse_rows([row.fields])
    assert [message["content"] for message in example.prompt.messages] == ["Be brief", "q"]
    assert (example.answer.text, example.verdict) == ("true", None)
    assert refusal(path, answer="Antwort").code == "NO_SUCH_COLUMN"


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    first, second, hidden = (book.create_sheet(name) for name in ("May", "June", "Old"))
    for cells in (["Tickets"], [], [None, "Question", "Answer"]):
        first.append(cells)
    shown = [("007", "@"), (7, "000"), (42.0, "General"), (0.1 + 0.2, "General"), (1.5, "0.00"), (0.25, "0%")]
    shown += [(2.5, "0"), (-2.675, "00.00"), (0.145, "000%")]
    for value, number_format in [*shown, (True, "General"), (date(2026, 2, 1), "dd/mm/yy")]:
        first.append([None, "q", value])
        first.cell(first.max_row, 3).number_format = number_format
    for cells in (["answer", "question"], ["#N/A", "q"], ["=1+1", "q"], ["a_x000D_\nb", "r"]):
        second.append(cells)
        hidden.append(cells)
    hidden.sheet_state = "hidden"
    book.save(tmp_path / "a.xlsx")
    notes = []
    assert outcomes(tmp_path / "a.xlsx", note=notes.append) == [
        *(("q", text) for text in ("007", "007", "42", "0.3", "1.50", "25%")),
        *(("q", text) for text in ("3", "-02.68", "015%", "TRUE", "2026-02-01")),
        ('row 2 of "June"', "BAD_FORMULA"),
        ('row 3 of "June"', "BAD_FORMULA"),
        ("r", "a\nb"),
    ]
    assert all(words in note for words, note in zip(["in row 3", '"Sheet"', '"Old"'], notes, strict=True))


def test_a_workbook_with_shared_and_styled_texts_and_formula_results(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate([("question", "answer"), *PAIRS]):
            sheet.write_row(number, 0, cells)
        sheet.write_rich_string(3, 0, "Half ", book.add_format({"bold": True}), "bold")
        sheet.write_formula(3, 1, "=6*7", value=42)
    assert outcomes(tmp_path / "a.xlsx") == [*PAIRS, ("Half bold", "42")]


def test_a_workbook_with_escapes_as_text_a_date_out_of_range_and_a_far_cell(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["question", "q", "r"])
        sheet.write_column(0, 1, ["answer", "_x000D_ x005F_"])
        sheet.write(2, 1, 1e9, book.add_format({"num_format": "yyyy-mm-dd"}))
        sheet.write(1_048_575, 16_383, "far")
    assert outcomes(tmp_path / "a.xlsx") == [
        ("q", "_x000D_ x005F_"),
        ("row 3", "BAD_FORMULA"),
        ("row 1048576", "EMPTY_QUESTION"),
    ]


def test_a_workbook_with_a_damaged_sheet_is_refused(tmp_path):
    openpyxl.Workbook().save(tmp_path / "whole.xlsx")
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name)[: 90 if "sheet1" in name else None])
    assert refusal(tmp_path / "a.xlsx").code == "UNREADABLE_FILE"


def test_parquet_does_not_give_each_tool_the_keys_of_the_others(tmp_path):
    tools = [
        {"type": "function", "function": {"name": name, "parameters": {"properties": {name: {"type": "string"}}}}}
        for name in ("city", "song")
    ]
    calls = [{"name": name, "arguments": {name: "x"}} for name in ("city", "song")]
    ask = {"role": "user", "content": "q"}
    rows = [{"tools": tools, "messages": [ask, {"role": "assistant", "tool_calls": [call]}]} for call in calls]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    examples = parse_rows([row.fields for row in read_rows(tmp_path / "a.parquet")])
    assert [example.prompt.tools for example in examples] == [tools, tools]
    assert [e.answer.tool_calls[0]["function"]["arguments"] for e in examples] == ['{"city":"x"}', '{"song":"x"}']


def test_parquet_classes_are_read_by_name(tmp_path):
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["ham", "spam"]}}}}
    cells = {"text": [b"a", b"b"], "label": [1, 0], "day": [date(2026, 1, 1)] * 2, "score": [float("nan"), 0.5]}
    parquet.write_table(pyarrow.table(cells, metadata={"huggingface": json.dumps(features)}), tmp_path / "a.parquet")
    assert outcomes(tmp_path / "a.parquet") == [("a", "spam"), ("b", "ham")]


def test_parquet_numbers_read_as_they_were_written_and_a_far_date_costs_its_row(tmp_path):
    cells = {
        "question": ["a", "b", "c"],
        "answer": pyarrow.array([0.1, None, 1], pyarrow.float32()),
        "until": pyarrow.array([0, 0, 3_000_000], pyarrow.date32()),
    }
    parquet.write_table(pyarrow.table(cells), tmp_path / "a.parquet")
    assert outcomes(tmp_path / "a.parquet") == [("a", "0.1"), ("b", ""), ("row 3", "INVALID_REQUEST")]


def test_verdicts_may_have_two_decimals_and_a_price_of_nothing_is_no_verdict(saved):
    rows = read_rows(saved("a.csv", "question,answer,label,cost\na,b,1.00,0.00\nc,d,0.00,0.00\n"))
    examples = parse_rows([row.fields for row in rows])
    assert [(one.verdict, one.objecting) for one in examples] == [("good", ()), ("bad", ())]


def test_batches_are_bounded_in_rows_and_bytes(saved, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 3)
    monkeypatch.setattr(batches, "BATCH_BYTES", 200)
    path = saved("a.csv", "question,answer\n" + "q,a\n" * 4 + f"q,{'a' * 200}\nq,a\n")
    pages = list(batches.batches(read_rows(path)))
    assert [len(batch.rows) for batch in pages] == [3, 2, 1]
    assert len({row_id for batch in pages for row_id in batch.row_ids}) == 6


def test_names_among_the_data_do_not_take_the_header_away(saved):
    path = saved("a.csv", ",text,target\n0,Why?,question\n1,question,answer\n")
    assert outcomes(path) == [("Why?", "question"), ("question", "answer")]
    path = saved("b.csv", "Export,May,Ada\nid,question,answer\n1,q,a\n")
    assert outcomes(path, question="question") == [("q", "a")]


def test_two_stray_quotes_do_not_merge_the_rows_of_a_tsv(saved):
    path = saved("a.tsv", 'question\tanswer\n"open\ta\nq\tb\nIs it 12"\tc\ncode\t"def f():\n\treturn"\n')
    assert outcomes(path) == [('"open', "a"), ("q", "b"), ('Is it 12"', "c"), ("code", "def f():\n\treturn")]


def test_numbered_classes_are_known_by_the_whole_file(saved):
    rows = "".join(f"q,a,{number}\n" for number in (0, 0, 1, 1, 2, 2))
    path = saved("a.csv", "question,answer,label\n" + rows)
    assert {code for _, code in outcomes(path)[:4]} == {"AMBIGUOUS_LABEL"}
    assert outcomes(path, answer="label") == outcomes(saved("b.csv", "text,note,label\n" + rows))
    assert outcomes(saved("c.csv", "question,answer,label\nq,a,0\nq,a,1\n")) == [("q", "a")] * 2


ODD_ROWS = {
    rb'{"question": "\ud83d and \udc00", "answer": 1.10}': ("\ufffd and \ufffd", "1.10"),
    b'{"question": "q", "answer": 12345678901234567890123, "score": NaN}': ("q", "12345678901234567890123"),
    b'{"question": "q", "answer": %s}' % (b"9" * 5000): "INVALID_JSON",
    b"{\"question\": 'q'}": "INVALID_JSON",
    b'{"question": "caf\xe9"}': "NOT_UTF8",
    b'{"input": {"0": "a", "1": "b"}, "output": {"0": "c", "1": "d"}}': "SAVED_BY_COLUMN",
    LINES[0].encode(): PAIRS[0],
}


@pytest.mark.parametrize(("around", "between"), [(b"%s", b"\n"), (b"[%s]", b","), (b'{"rows": [\n%s\n]}', b",\n")])
def test_json_rows_read_alike_as_lines_and_in_a_document(saved, around, between):
    found = outcomes(saved("a.json", around % between.join(ODD_ROWS)))
    assert [one[1] if one[1].isupper() else one for one in found] == list(ODD_ROWS.values())


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("broken", ["[broken", '{"question": "q", "answer":'])
@pytest.mark.parametrize("count", [1, 2])
def test_a_broken_first_line_costs_only_itself(saved, name, broken, count):
    path = saved(name, "\n".join([broken, *LINES[:count], ""]))
    assert outcomes(path) == [("line 1", "INVALID_JSON"), *PAIRS[:count]]


TEXTS = st.text('a"\\/*# `[]{},:\n', max_size=6)
VALUES = st.recursive(
    TEXTS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=6
)


@given(values=st.lists(VALUES, max_size=4), chunk=st.integers(1, 9))
def test_a_document_is_cut_into_its_values_wherever_a_chunk_ends(values, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_tokens, "_CHUNK", chunk)
        tokens = json_tokens.tokens(io.StringIO("// a [\n/* { */" + json.dumps(values, indent=1)))
        assert next(tokens) == "["
        assert list(map(json.loads, json_tokens.elements(tokens, 10**6))) == values
