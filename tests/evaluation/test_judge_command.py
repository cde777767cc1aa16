import json
import subprocess
import sys

import pytest

from tuneloop.base.errors import Invalid
from tuneloop.cli.judge import MAX_LINE_CHARACTERS, judge


def judged(content, tmp_path, capsys):
    """The printed rows, and the message that the command ended with, if any."""
    path = tmp_path / "rows.jsonl"
    path.write_bytes(content)
    message = None
    try:
        judge(path)
    except Invalid as refusal:
        message = refusal.message
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()], message


def test_a_file_as_people_save_it(tmp_path, capsys):
    call = {"tool_calls": [{"name": "f", "arguments": {"a": 1}}]}
    rows = [
        {"Question": "Cost?\u2028", "REFERENCE": 5, " answer ": "€5.00"},
        {"reference": ["card_lost", "card_stolen"], "answer": "CARD_STOLEN"},
        {"reference": {"a": [1]}, "answer": '{"a": [1.0]}'},
        {"reference": call, "answer": {"role": "assistant", "content": None} | call},
        {"reference": 0, "answer": None},
    ]
    content = "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode("utf-8-sig")
    printed, message = judged(content, tmp_path, capsys)
    assert [(row["score"], row["passed"]) for row in printed] == [(1, True)] * 4 + [(0, False)]
    assert message is None


@pytest.mark.parametrize(
    "bad",
    [
        b"{",
        b"[1]",
        b'{"reference": "a"}',
        b'{"reference": [], "answer": "a"}',
        b'{"reference": "caf\xe9", "answer": "a"}',
        b'{"reference": {"tool_calls": 1}, "answer": "a"}',
        json.dumps({"reference": list(range(101)), "answer": 1}).encode(),
        b"x" * (MAX_LINE_CHARACTERS * 2 + 5),
    ],
    ids=lambda bad: repr(bad[:30]),
)
def test_a_bad_row_keeps_its_place_and_loses_no_other(bad, tmp_path, capsys):
    good = b'{"reference": 1, "answer": 1}'
    printed, message = judged(b"\n".join([good, b"", bad, good]), tmp_path, capsys)
    assert [row["score"] for row in printed] == [1, None, 1]
    assert "Line 3" in printed[1]["reason"] and "Line 3" in message


def test_a_missing_or_empty_file_is_refused(tmp_path, capsys):
    with pytest.raises(Invalid, match="cannot be read"):
        judge(tmp_path / "missing.jsonl")
    assert "no rows" in judged(b"\n", tmp_path, capsys)[1]


def test_standard_input_and_the_exit_code():
    command = [sys.executable, "-c", "from tuneloop.cli.main import main; main()", "judge", "-"]
    done = subprocess.run(command, input='{"reference": 1, "answer": 2}\nnonsense', text=True, capture_output=True)
    assert [json.loads(line)["score"] for line in done.stdout.splitlines()] == [0, None]
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
