import io

import pytest
from rich.console import Console

from tuneloop.base.errors import Invalid
from tuneloop.cli.connection import ServerConnection
from tuneloop.cli.import_file import send_files
from tuneloop.importing import batches


@pytest.fixture
def send(server, tmp_path):
    """Imports a table, and returns the summary and what was printed."""
    server.pipeline("Support")

    def run(text, connection=None, good=False):
        path, console = tmp_path / "rows.csv", Console(file=io.StringIO())
        path.write_text(text, encoding="utf-8")
        connection = connection or ServerConnection(server.url, server.key)
        flags = {"good": good, "question": None, "answer": None, "system": None}
        return send_files(connection, "support", [path], **flags, console=console), console.file.getvalue()

    return run


def answers(server, **by):
    return sorted(sample["completion"] for sample in server.loop.list_traces(label="support", **by)["traces"])


def test_running_again_after_an_interruption_and_edits_makes_no_copies(server, send, monkeypatch):
    class Interrupted(ServerConnection):
        def call(self, *request):
            super().call(*request)
            raise KeyboardInterrupt

    monkeypatch.setattr(batches, "BATCH_ROWS", 2)
    text = "question,answer\nq,a\nq,b\nq,a\nq,c,too many\n"
    with pytest.raises(KeyboardInterrupt):
        send(text, Interrupted(server.url, server.key))
    assert answers(server) == ["a", "b"]

    summary, printed = send(text)
    assert (summary.imported, summary.already_present, summary.refused) == (1, 2, 1)
    assert "Refused row 5: " in printed

    summary, _ = send("Answer;Question;note\nd;q;new\nc;q;fixed\na;q;\nb;q;\na;q;\n", good=True)
    assert (summary.imported, summary.already_present, summary.reviewed) == (2, 3, 5)
    assert answers(server, signal="good") == answers(server) == ["a", "a", "b", "c", "d"]


def test_places_that_have_commas_are_told_apart(server, tmp_path):
    server.pipeline("Support")
    path, console = tmp_path / "spans.jsonl", Console(file=io.StringIO(), width=200)
    spans = '{"resourceSpans": [{"scopeSpans": [{"spans": [{"spanId": "0%d", "attributes": [%s]}]}]}]}\n'
    chat = '{"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}}'
    path.write_text('{"question": "q", "answer": "a"}\n' + spans % (1, chat) + spans % (2, chat))
    flags = {"good": False, "question": None, "answer": None, "system": None}
    send_files(ServerConnection(server.url, server.key), "support", [path], **flags, console=console)
    assert "line 2, entry 1; line 3, entry 1" in console.file.getvalue()


def test_many_bad_rows_make_a_short_report(send):
    summary, printed = send("Title\n\nquestion,answer\nq,a\n" + ",no question\n" * 500)
    assert (summary.imported, summary.refused) == (1, 500)
    assert printed.startswith("rows.csv has its header in row 3. Rows skipped above it: 1.\nRefused row 5, row 6, ")
    assert "row 24 and 480 more: The question is empty." in printed


@pytest.mark.parametrize(("text", "cause"), [("question,answer\n", "no rows"), ("text,[/bold]\nProse.,x\n", "prose")])
def test_a_file_without_a_readable_row_names_the_cause(send, text, cause):
    with pytest.raises(Invalid, match=cause):
        send(text)


@pytest.mark.slow
def test_the_command_under_an_ascii_locale(server, tmp_path):
    server.pipeline("Support")
    path, ascii_only = tmp_path / "Größen.jsonl", {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    path.write_text('{"Größe": "für?", "Antwort": "大"}\n{"Maß": 1}\n', encoding="utf-8")

    failed = server.cli("import", "support", path, **ascii_only)
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert '"Antwort"' in failed.stderr
    assert "--question" in failed.stderr

    flags = ["--question", "größe", "--answer", "Antwort", "--system", "Höflich", "--good"]
    done = server.cli("import", "support", path, *flags, **ascii_only)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Refused line 2: " in done.stdout
    assert r'Columns read: "gr\xf6\xdfe", "Antwort".' in done.stdout
    (listed,) = server.loop.list_traces(signal="good")["traces"]
    sample = server.loop.get_trace(listed["id"])
    assert [*(message["content"] for message in sample["messages"]), sample["completion"]] == ["Höflich", "für?", "大"]


def test_the_command_names_the_columns_that_it_read_and_left(send):
    _, printed = send("Question,Category,Agent\nHow do I pay?,billing,Ann\n")
    assert 'Columns read: "Question", "Category".\nColumns not read: "Agent".' in printed
    with pytest.raises(Invalid, match='or be in "Agent reply"'):
        send("Question,Category,Agent reply\nHow do I pay?,billing,By card\n")


@pytest.mark.slow
@pytest.mark.parametrize(("yes", "no"), [("true", "false"), ("1", "0"), ("fine", "Bad")])
def test_nothing_is_marked_good_against_a_column_that_is_not_read(server, send, yes, no):
    _, printed = send(f"id,question,answer,approved,wait\n0,q,right,{yes},0\n1,q,wrong,{no},30\n", good=True)
    assert (answers(server), answers(server, signal="good")) == (["right", "wrong"], ["right"])
    assert 'under "approved" were not marked good' in printed


def test_replacing_an_earlier_files_choice_is_said(server, send):
    assert "replaced" not in send("prompt,chosen,rejected\nq,first,bad\n")[1]
    assert "earlier import: 1." in send("prompt,chosen,rejected\nq,second,bad\n")[1]
    assert answers(server, q="second") == ["bad"]
