"""Several files, folders, gzip, envelopes and batches, and calls that are logged twice."""

import gzip
import io
import json
import random

import httpx
import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from rich.console import Console

from tests.support import file_rows
from tests.support.logged_calls import batch_request, batch_result, pair, reply, request, write
from tuneloop.base.errors import Invalid
from tuneloop.cli.connection import ServerConnection
from tuneloop.cli.import_file import send_files
from tuneloop.importing.logs import batch_join
from tuneloop.importing.logs.files import read_calls
from tuneloop.importing.readers import rows

EMBEDDING = {"request": {"model": "e", "input": "a"}, "response": {"data": [{"embedding": [0.5]}]}}


def outcomes(*paths, **options):
    """Each call's question and answer, or the code of its error."""
    found = (parsed for _, parsed in read_calls(paths, **options))
    return [one.code if isinstance(one, Invalid) else f"{one.prompt.question} {one.answer.text}" for one in found]


def send(server, *paths):
    connection, console = ServerConnection(server.url, server.key), Console(file=io.StringIO())
    return send_files(connection, "support", paths, good=True, question=None, answer=None, system=None, console=console)


def test_a_folder_is_read_in_order_and_one_bad_file_loses_no_other(tmp_path):
    write(tmp_path / "a" / "1.json.gz", pair("q1"))
    write(tmp_path / "a" / "2.log.3", pair("q2"))
    write(tmp_path / ".hidden" / "x.jsonl", pair("hidden"))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(json.dumps(pair()).encode())[:-20])
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(b"question,answer\nq3,a\n"))
    (tmp_path / "d.json").write_text(json.dumps(pair("q4"), indent=2))
    (tmp_path / "README.txt").write_text("These are our logs.\n")
    notes = []
    found = outcomes(tmp_path, tmp_path / "d.json", note=notes.append)
    assert found == ["q1 shipping", "q2 shipping", "UNREADABLE_FILE", "q3 a", "q4 shipping"]
    assert len(notes) == 1 and '"README.txt"' in notes[0]
    with pytest.raises(Invalid, match="No such file"):
        next(read_calls([tmp_path, tmp_path / "missing.jsonl"]))


def test_gzip_expands_only_to_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "EXPANDED_BYTES", 10_000)
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b"\n" * 10**6))
    assert outcomes(tmp_path / "a.jsonl.gz") == ["TOO_LARGE"]


def test_envelopes_give_a_row_for_each_call(tmp_path):
    events = [{"id": "1", "timestamp": 1, "message": text} for text in (json.dumps(pair("q1")), "Started.")]
    lines = [{"messageType": "DATA_MESSAGE", "logEvents": events}, {"data": [pair("q2"), EMBEDDING]}, [pair("q3")]]
    path = write(tmp_path / "a.jsonl", *lines)
    path.write_text(f"{path.read_text()}2026-03-01T12:00:00.000Z {json.dumps(pair('q4'))}\n")
    assert outcomes(path) == ["q1 shipping", "NOT_A_CALL", "q2 shipping", "NOT_A_CALL", "q3 shipping", "q4 shipping"]


def test_an_export_of_spans_is_read_from_json_and_from_protobuf(tmp_path):
    def said(role, text):
        return {"stringValue": json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])}

    values = {"gen_ai.input.messages": said("user", "q"), "gen_ai.output.messages": said("assistant", "a")}
    values["gen_ai.operation.name"] = {"stringValue": "chat"}
    span = {"name": "chat", "attributes": [{"key": key, "value": value} for key, value in values.items()]}
    export = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
    binary = ParseDict(export, ExportTraceServiceRequest()).SerializeToString()
    (tmp_path / "a.json").write_text(json.dumps(export, indent=1))
    (tmp_path / "b.pb.gz").write_bytes(gzip.compress(binary))
    (tmp_path / "c.pb").write_bytes(((len(binary).to_bytes(4) + binary) * 3)[:-1])
    assert outcomes(tmp_path) == ["q a"] * 4 + ["UNREADABLE_FILE"]


def test_a_scan_reads_tables_and_keeps_what_was_paid_for(tmp_path):
    (tmp_path / "a.csv").write_text("Frage,Antwort\nq,a\n")
    assert outcomes(tmp_path / "a.csv", question="Frage", answer="Antwort") == ["q a"]
    path = write(tmp_path / "a.jsonl", pair("half \ud83d", finish="length"))
    ((_, call),) = read_calls([path])
    assert (call.broken, call.prompt.question) == (True, "half \ufffd")


def test_a_call_is_known_by_its_id_and_content_together(tmp_path):
    with_schema = pair(id="1") | {"request": request(response_format={"type": "text"})}
    first = write(tmp_path / "a.jsonl", pair(id="1"), pair(id="2"), pair(answer="other", id="1"), pair())
    found = outcomes(first, write(tmp_path / "b.jsonl", pair(), with_schema))
    assert [one == "LOGGED_TWICE" for one in found] == [False] * 5 + [True]


@pytest.mark.parametrize("seed", range(6))
def test_batches_that_share_their_ids_are_joined_rightly_in_any_order(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(batch_join, "HELD_BYTES", 1000)
    chance, paths, expected = random.Random(seed), [], []
    for batch in range(3):
        numbers = range(8 + batch * (seed % 3 == 2))  # Files whose names say nothing are known by their IDs.
        names = [(f"b{batch}_input", f"b{batch}_output"), (f"{batch}/x", f"{batch}/y"), (f"x{batch}", f"y{batch}")]
        requests = [batch_request(f"r{n}", f"q{batch}{n}") for n in numbers]
        results = [batch_result(f"r{n}", f"a{batch}{n}") for n in chance.sample(numbers, len(numbers))]
        paths += [
            write(tmp_path / f"{n}.jsonl.gz", *one) for n, one in zip(names[seed % 3], (requests, results), strict=True)
        ]
        expected += [f"q{batch}{n} a{batch}{n}" for n in numbers]
    assert sorted(outcomes(*chance.sample(paths, len(paths)))) == expected


def test_a_batchs_lines_without_a_sure_partner_are_refused(tmp_path):
    requests = write(tmp_path / "requests.jsonl", *(batch_request(name, name) for name in "abc"))
    results = write(tmp_path / "x.jsonl", batch_result("a", "A"), batch_result("d", "D"))
    errors = write(tmp_path / "y.jsonl", {"custom_id": "b", "response": None, "error": {"code": "batch_expired"}})
    assert sorted(outcomes(results, errors, requests)) == ["FAILED_CALL", *["UNMATCHED_BATCH_LINE"] * 2, "a A"]
    assert outcomes(requests) == ["a ", "b ", "c "]
    others = write(tmp_path / "z.jsonl", batch_request("a", "another"))
    assert set(outcomes(requests, others, results)) == {"UNMATCHED_BATCH_LINE"}


def test_anthropics_batches_are_joined_and_priced_as_batches(tmp_path):
    message = {"role": "assistant", "content": [{"type": "text", "text": "A"}], "stop_reason": "end_turn"}
    result = {"custom_id": "a", "result": {"type": "succeeded", "message": message}}
    (tmp_path / "a.json").write_text(json.dumps({"requests": [{"custom_id": "a", "params": request()}]}))
    ((_, call),) = read_calls([write(tmp_path / "b.jsonl", result), tmp_path / "a.json"])
    assert (call.answer.text, call.facts.usage.batch) == ("A", True)


def test_an_import_counts_a_call_once_across_files_imports_and_the_api(server, tmp_path):
    server.pipeline("Support")
    timed = pair(id="1") | {"timestamp": "2026-03-01T12:00:00Z", "job": "router"}
    first = write(tmp_path / "a.jsonl", timed, pair(id="1"), pair(id="2"), EMBEDDING, pair(finish="length"))
    summary = send(server, first, write(tmp_path / "b.jsonl", pair(id="2")))
    assert (summary.imported, summary.by_shape.total(), summary.already_present) == (2, 2, 2)
    assert (summary.skipped, summary.refused) == (1, 1)
    (sample,) = [one for one in server.loop.list_traces()["traces"] if one["request_id"] == "1"]
    assert (sample["called_at"][:16], sample["job_name"], sample["cache_read_tokens"]) == (
        "2026-03-01T12:00",
        "router",
        64,
    )
    assert send(server, write(tmp_path / "c.jsonl", pair(id="3"), pair(id="2"))).imported == 1

    with_schema = pair(id="1") | {"request": request(response_format={"type": "text"})}
    page = {"data": [with_schema, pair(id="4"), EMBEDDING, pair(finish="length"), pair(answer=None)]}
    given = [batch_result("a", "A"), page, batch_request("a", "q")]
    result = server.loop.import_into_pipeline("support", given)
    assert (result["imported"], result["already_present"], result["skipped"]) == (2, 1, 1)
    assert [row["row"] for row in result["refused_rows"]] == [2, 2]


def test_a_call_that_was_captured_under_its_id_is_not_imported_again(server, tmp_path):
    server.pipeline("Support")
    server.loop.capture("support", "gpt-4o", request()["messages"], completion="shipping", request_id="1")
    summary = send(server, write(tmp_path / "a.jsonl", pair(id="1")))
    assert (summary.imported, summary.already_present, summary.reviewed) == (0, 1, 1)


def test_a_call_that_came_live_is_not_imported_again(server, tmp_path):
    server.pipeline("Support")
    payload = {"call_type": "acompletion", "messages": request()["messages"], "response": reply(id="1")}
    payload["model_parameters"] = {"response_format": {"type": "json_object"}}
    headers = {"X-API-Key": server.key, "X-Loop-Pipeline": "support"}
    httpx.post(f"{server.url}/v1/litellm", json=[payload], headers=headers).raise_for_status()
    assert server.loop.list_traces(label="support")["total"] == 1
    summary = send(server, write(tmp_path / "a.jsonl", pair(id="1")))
    assert (summary.imported, summary.already_present) == (0, 1)


def test_a_log_that_was_imported_as_a_table_makes_no_copies(server, tmp_path):
    server.pipeline("Support")
    assert file_rows.send(server, [{"messages": request()["messages"], "response": "shipping"}]) == (1, 0)
    logged = {"call_type": "acompletion", "messages": request()["messages"], "response": reply(id="1")}
    assert file_rows.send(server, [logged | {"model_parameters": {"response_format": {"type": "text"}}}]) == (0, 1)


def test_an_import_fails_for_a_bad_file_only_after_the_others(server, tmp_path):
    server.pipeline("Support")
    (tmp_path / "a.xlsx").write_text("no workbook")
    with pytest.raises(Invalid, match=r"Of 2 files, 1 could not be read to the end. a\.xlsx is damaged"):
        send(server, tmp_path / "a.xlsx", write(tmp_path / "b.jsonl", pair()))
    assert server.loop.list_traces(label="support")["total"] == 1
