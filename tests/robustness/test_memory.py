"""Input that is too large or too deep, or that grows when it is read, is refused by processes with little memory."""

import json
import sys
from contextlib import closing
from http.client import HTTPConnection

import pyarrow
import pytest

from tests.console.visiting import Session
from tests.robustness import capped, files
from tests.robustness.capped import MEGABYTE
from tests.robustness.seeds import ASK
from tests.support.server import KEY, Client
from tests.support.upstream import ScriptedUpstream
from tests.support.waiting import eventually
from tuneloop.base import home as homes
from tuneloop.base import http, strict_json
from tuneloop.models.catalogue import DEFAULT_MODEL

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux counts every allocation in RLIMIT_DATA."),
    pytest.mark.sqlite,
]

SERVER_MEGABYTES, COMMAND_MEGABYTES = 1024, 512
FULL = http.MAX_BODY_BYTES - 1000
MOST = strict_json.MAX_VALUES - 100
TRACES, IMPORT, CHAT = "/api/loop/traces", "/api/loop/pipelines/support/import", "/v1/chat/completions"
UPLOAD = "/pipelines/support/import"
SAMPLE = {"deployment_id": "support", "messages": [ASK]}
LOCAL = {"model": DEFAULT_MODEL, "messages": [ASK]}
HERE = "<here>"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    home, log = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("log") / "log"
    with ScriptedUpstream() as upstream, log.open("w") as output:
        (home / "tuneloop.toml").write_text(
            f'api_key = "{KEY}"\n[[upstreams]]\nname = "a"\nbase_url = "{upstream.base_url}"\nmodels = ["paid"]'
        )
        words = "serve", "--home", home, "--port", 0
        with capped.start(SERVER_MEGABYTES, *words, stdout=output, stderr=output) as process:
            try:
                eventually(lambda: "is serving" in log.read_text() or process.poll() is not None, 300)
                client = Client(homes.read_address(home).url, home)
                client.pipeline()
                client.log, client.console = log, Session(client)
                yield client
            finally:
                process.kill()


@pytest.fixture
def server(running):
    """It has met no fault of its own, and answers as ever afterwards."""
    logged = len(running.log.read_text())
    yield running
    assert "Error" not in running.log.read_text()[logged:]
    reply = running.request("POST", CHAT, {"model": "paid", "messages": [ASK]}, headers={"X-Loop-Pipeline": "support"})
    assert running.loop.get_trace(reply.headers["X-Loop-Sample-Id"])["completion"] == "ok"


def post(server, path, body):
    """Through any door: it has both the key and the console's session."""
    headers = {"X-API-Key": KEY, "Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers |= {"X-Loop-Pipeline": "support"} | ({"X-CSRF-Token": "signing-in"} if path == "/sign-in" else {})
    return server.console.request("POST", path, body.encode() if isinstance(body, str) else body, headers)


def many(item, count=None):
    return "[" + f"{item}," * ((count or FULL // (len(item) + 1)) - 1) + item + "]"


def fields(count=MOST // 2):
    return "{" + ",".join(f'"{number}":0' for number in range(count)) + "}"


def around(body, text):
    return json.dumps(body).replace(f'"{HERE}"', text)


def tool(name, **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


def calling(arguments):
    return {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}


@pytest.mark.slow
@pytest.mark.parametrize("chunked", [False, True], ids=["with a length", "chunked"])
@pytest.mark.parametrize(
    "path", [TRACES, CHAT, "/mcp", "/sign-in", f"{UPLOAD}?name=a.csv", "/pipelines/support/playground"]
)
def test_a_body_past_the_limit_is_refused_before_its_end(server, path, chunked):
    headers = {"X-API-Key": KEY, "X-CSRF-Token": "signing-in" if path == "/sign-in" else server.console.proof}
    headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in server.console.http.cookies.items())
    headers |= {"Transfer-Encoding": "chunked"} if chunked else {"Content-Length": str(2**40)}
    with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=120)) as connection:
        connection.request("POST", path, headers=headers)
        for _ in range(chunked * (http.MAX_BODY_BYTES // MEGABYTE + 1)):
            connection.send(b"100000\r\n" + b" " * MEGABYTE + b"\r\n")
        reply = connection.getresponse()
        assert reply.status == 413 and b"TOO_LARGE" in reply.read()


@pytest.mark.slow
@pytest.mark.parametrize("path", [TRACES, CHAT, "/mcp"])
def test_a_body_of_too_many_levels_or_values(server, path):
    for body, code in (
        ("[" * MEGABYTE, "TOO_DEEP"),
        ('{"a":' * 65 + "0" + "}" * 65, "TOO_DEEP"),
        (many('"ab"'), "TOO_LARGE"),
    ):
        assert code in post(server, path, body).text


DEEP = "[" * 100_000 + "]" * 100_000
# Each is within the limits of a body: the path, the body, what goes where it says HERE, and words of the reply.
GROWING = {
    "one wide character": (TRACES, SAMPLE | {"completion": HERE}, lambda: f'"😀\\u0000{"a" * FULL}"', "TOO_LARGE"),
    "tags": (IMPORT, {"rows": [], "labels": HERE}, lambda: many("0", MOST), "labels.0"),
    "many cells of JSON": (
        IMPORT,
        {"rows": HERE},
        lambda: many(json.dumps({"question": "a", "tools": many("{}", 20_000)}), 250),
        "TOO_LARGE",
    ),
    "a deep cell": (IMPORT, {"rows": [{"messages": HERE}]}, lambda: f'"{DEEP}"', "TOO_DEEP"),
    "deep arguments": (TRACES, SAMPLE | {"messages": [calling(HERE)]}, lambda: f'"{DEEP}"', '"captured":true'),
    "relayed arguments": (CHAT, {"model": "paid", "messages": [calling(HERE)]}, lambda: f'"{many("[]")}"', '"ok"'),
    "parameters": (CHAT, LOCAL | {"stream_options": HERE}, fields, "stream_options.0"),
    "tools": (CHAT, LOCAL | {"tools": HERE}, lambda: many("{}", MOST // 2), "50,000"),
    "items": (
        "/v1/responses",
        {"model": DEFAULT_MODEL, "input": HERE},
        lambda: many('{"type":"a"}', MOST // 2),
        "50,000",
    ),
    "a tool's arguments": (
        "/mcp",
        tool("loop_import_rows", rows=[{"messages": HERE}], source="a"),
        lambda: f'"{DEEP}"',
        "TOO_DEEP",
    ),
    "a greeting": (
        "/mcp",
        {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {"experimental": HERE}}},
        lambda: fields(20_000),
        "TOO_LARGE",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", GROWING)
def test_a_body_that_grows_when_it_is_read(server, name):
    path, body, text, words = GROWING[name]
    reply = post(server, path, around(body, text()))
    assert reply.status_code < 500 and words in reply.text and len(reply.text) < 10_000, reply.text[:500]


def test_forms(server):
    for body in ("a&" * MEGABYTE, "key=" + "%41" * (FULL // 3)):
        assert post(server, "/sign-in", body).status_code == 413
    assert "TOO_DEEP" in post(server, "/pipelines/support/playground", f"tools={DEEP}").text


def workbook(name, before, pieces, **others):
    """A workbook with `pieces` put into one of its parts."""
    parts = files.workbook_parts()
    head, mark, tail = parts[name].partition(before)
    assert mark
    return files.zipped(parts | {name: [head, *pieces, mark, tail]} | others)


def one_long_text(cells, rows):
    texts = files.workbook_parts()[files.STRINGS].replace(b"When?", b"a" * 8 * MEGABYTE)
    row = b"<row>" + b'<c t="s"><v>1</v></c>' * cells + b"</row>"
    return workbook(files.SHEET, b"</sheetData>", [row] * rows, **{files.STRINGS: texts})


def with_entity():
    entity = b'<!DOCTYPE sst [<!ENTITY a "' + b"a" * 10 * MEGABYTE + b'">]>'
    texts = files.workbook_parts()[files.STRINGS].replace(b"<sst", entity + b"<sst").replace(b"When?", b"&a;" * 90)
    return files.zipped(files.workbook_parts() | {files.STRINGS: texts})


def repeated(text, rows):
    column = pyarrow.DictionaryArray.from_arrays([0] * rows, [text])
    return files.as_parquet({"question": column}, store_schema=False, compression="zstd", write_statistics=False)


def nulls(count):
    column = pyarrow.ListArray.from_arrays([0, count], pyarrow.nulls(count))
    return files.as_parquet({"question": ["Why?"], "notes": column})


# The file's content, and words of the refusal.
FILES = {
    "deep.jsonl": (lambda: f'{{"question": {DEEP}}}'.encode(), "nested too deeply"),
    "deep.json": (lambda: b'{"a":' * 20_000 + b"0" + b"}" * 20_000, "nested too deeply"),
    "numbers.jsonl": (lambda: f'{{"question": {many("0.1", 4_000_000)}}}'.encode(), "1,000,000 values"),
    "cell.csv": (lambda: f'question\n"{many("[]", 5_000_000)}"'.encode(), "1,000,000 values"),
    "wide.csv": (lambda: b"question,answer\n" + (b"ab," * 100_000 + b"\n") * 10, "16,384 cells"),
    "spaces.xlsx": (lambda: workbook(files.SHEET, b"<sheetData>", [b" " * MEGABYTE] * 300), "200 times its size"),
    "styles.xlsx": (lambda: workbook(files.STYLES, b"</cellXfs>", [b"<xf/>" * 4 * MEGABYTE]), "too large"),
    "cells.xlsx": (lambda: workbook(files.SHEET, b"</row>", [b"<c/>" * 7 * MEGABYTE]), "too large"),
    "texts.xlsx": (lambda: one_long_text(cells=1000, rows=1), "larger than 16 MB"),
    "entity.xlsx": (with_entity, "damaged"),
    "texts.parquet": (lambda: repeated("a" * 17 * MEGABYTE, 35), "larger than 16 MB"),
    "nulls.parquet": (lambda: nulls(5_000_000), "1,000,000 values"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_file_that_grows_in_the_console(server, name):
    content, words = FILES[name]
    assert words in server.console.upload("support", name, content())[-1]["html"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["styles.xlsx", "texts.parquet"])
def test_a_file_that_grows_in_the_command(server, tmp_path, name):
    content, words = FILES[name]
    (tmp_path / name).write_bytes(content())
    code, printed = capped.run(COMMAND_MEGABYTES, "import", "support", tmp_path / name, env=server.env)
    assert code == 1 and words in printed


def test_a_preview_holds_few_of_many_large_rows(server):
    reply = post(server, f"{UPLOAD}/preview?name=a.parquet", repeated("a" * 2 * MEGABYTE, 1000))
    assert reply.ok and "aaaa" in reply.text


def endless(path, start):
    """A file that is larger than the memory, and takes no room on the disk."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate((COMMAND_MEGABYTES + 1) * MEGABYTE)
    return path


@pytest.mark.slow
def test_a_text_without_end_in_a_document(server, tmp_path):
    file = endless(tmp_path / "a.json", b'[{"question": "Why?"}, {"question": "')
    code, printed = capped.run(COMMAND_MEGABYTES, "import", "support", file, env=server.env)
    assert code == 1 and "Imported 1" in printed and "larger than 32 MB" in printed


@pytest.mark.slow
def test_the_judge_refuses_rows_one_by_one(tmp_path):
    calls = {"tool_calls": [{"name": "f"}] * 20_000}
    rows = [{"reference": calls, "answer": calls}, {"reference": calling("{}"), "answer": calling(DEEP)}]
    lines = [DEEP, *map(json.dumps, rows), '{"reference": "7", "answer": "7"}', ""]
    code, printed = capped.run(COMMAND_MEGABYTES, "judge", endless(tmp_path / "a.jsonl", "\n".join(lines).encode()))
    scores = [json.loads(line) for line in printed.splitlines()[:-1]]
    assert code == 1 and [one["score"] for one in scores] == [None, None, 0, 1, None]
    for place, words in ((0, "levels deep"), (1, "tool calls"), (4, "1,000,000 characters")):
        assert words in scores[place]["reason"]


def test_headers_without_end_are_cut_off_and_many_small_requests_are_not(server):
    host, port = server.url.removeprefix("http://").split(":")
    with closing(HTTPConnection(host, port)) as connection:
        for _ in range(40):
            connection.request("GET", "/healthz", headers={"X-Filler": "x" * 50_000})
            assert json.load(connection.getresponse()) == {"status": "ok"}
        connection.send(b"GET /healthz HTTP/1.1\r\nX-Filler: ")
        with pytest.raises(ConnectionError):
            for _ in range(100):
                connection.send(b"x" * MEGABYTE)
