"""What holds for every command: exit codes, safe text, pipes, completion and a quick start."""

import json
import os
import pty
import re
import select
import subprocess
import sys
import termios

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.cli.commands import every_command
from tests.support.lessons import lesson, row, teach
from tests.support.server import TUNELOOP
from tests.support.waiting import eventually
from tuneloop.cli.output import Output
from tuneloop.prompts.conversation import Answer

HOSTILE = "[/b][red]:smile:\x1b]0;title\x07\x9b2J\u202e\r"
HEAVY = {"torch", "transformers", "numpy", "scipy", "pyarrow", "openpyxl", "huggingface_hub", "pydantic_settings"}
HEAVY |= {"sqlalchemy", "fastapi", "aiohttp", "asyncio", "dbos", "mcp"}
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def test_exit_codes(serve, cli, monkeypatch):
    assert cli.run("status").code == 5
    server = serve()
    server.pipeline()
    assert [cli.run(*words).code for words in (["train", "support"], ["train"], ["train", "none"])] == [1, 2, 4]
    refused = cli.run("train", "support", "--json")
    assert refused.out == "" and json.loads(refused.err)["need"] == 70
    for key in (cli("keys", "create", "app").out.strip(), "tl-wrong"):
        monkeypatch.setenv("TUNELOOP_API_KEY", key)
        ran, said = cli.run("pipelines", "list"), server.request("GET", "/api/loop/pipelines", key=key).json()
        assert (ran.code, ran.out, ran.err) == (3, "", said["error"]["message"] + "\n")


def test_every_command_with_a_result_has_json_and_every_one_that_asks_has_yes():
    options = {name: {flag for one in command.params for flag in one.opts} for name, command in every_command().items()}
    without = {name for name, flags in options.items() if "--json" not in flags}
    assert without == {"demo", "init", "serve", "worker", "review", "judge", "mcp"}
    assert all("--yes" in flags for name, flags in options.items() if name.endswith(("delete", "retire", "rollback")))


@pytest.mark.slow
def test_users_text_stays_text(server, cli):
    server.pipeline(f"x{HOSTILE}x", use_case=HOSTILE)
    slug = cli.json("pipelines", "list")["pipelines"][0]["own_tag"]
    ids = teach(server, [row(f"{HOSTILE} {n}", f"{HOSTILE}x") for n in range(100)], slug)
    server.work()
    server.engine.script = lambda weights, prompt: Answer(HOSTILE)
    name = HOSTILE.replace("/", "")
    for words in (
        ["pipelines", "show", slug],
        ["samples", "list"],
        ["samples", "show", ids[0]],
        ["trainings", "answers", slug],
        ["trainings", "answers", slug, "--full"],
        ["datasets", "create", HOSTILE],
        ["datasets", "list"],
        ["datasets", "delete", HOSTILE],
        ["graders", "create", name, "--require", HOSTILE],
        ["graders", "list"],
        ["graders", "preview", "--require", f"y{HOSTILE}"],
        ["rubrics", "create", name, "--dimension", f"tone={HOSTILE}", "--instructions", HOSTILE],
        ["rubrics", "score", name, "--outside"],
        ["runs", "list"],
        ["runs", "items"],
        ["alternatives", "add", ids[0], HOSTILE, "--score", 1, "--reason", HOSTILE],
        ["alternatives", "list", ids[0]],
        ["samples", "grade", ids[0]],
        ["sources", "set", HOSTILE, "--on"],
        ["status", name],
        ["ask", slug, "hello", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct"],
    ):
        ran = cli.run(*words)
        assert "[red]:smile:" in ran.out + ran.err and not CONTROL.search(ran.out + ran.err), words
    assert cli.json("samples", "show", ids[0])["trace"]["completion"] == f"{HOSTILE}x"


@settings(max_examples=30)
@given(
    st.integers(50, 120),
    st.lists(st.tuples(st.text(max_size=80), st.text("ab 大", max_size=80)), min_size=1, max_size=3),
)
def test_a_table_fits_any_width_and_breaks_no_id(width, texts):
    screen, ids = Output(), [f"smp_{n:031}" for n in range(len(texts))]
    screen.console.width = width
    with screen.console.capture() as printed:
        screen.table(("ID", "question", "answer"), [(one, *pair) for one, pair in zip(ids, texts, strict=True)])
    shown = printed.get()
    assert all(one in shown for one in ids) and "…" not in shown.replace("…", "", str(texts).count("…"))
    assert max(map(cell_len, shown.split("\n"))) <= width and shown.count("大") == str(texts).count("大")


@pytest.mark.slow
def test_a_closed_pipe_ends_quietly(server):
    server.pipeline()
    teach(server, lesson("cards", 3))
    for flags in ([], ["--json"]):
        reading, writing = os.pipe()
        os.close(reading)
        done = subprocess.run(
            [TUNELOOP, "samples", "list", *flags], env=server.env, stdout=writing, stderr=subprocess.PIPE
        )
        os.close(writing)
        assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.slow
def test_a_review_in_a_real_terminal(server):
    server.pipeline()
    (one,) = server.loop.import_into_pipeline("support", lesson("cards", 1))["trace_ids"]
    ours, theirs = pty.openpty()
    with subprocess.Popen([TUNELOOP, "review"], env=server.env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            for awaited, typed in ((b"q quit", b"c"), (b"right answer: ", "größe\n".encode()), (b"Reviewed 1", b"")):
                seen = b""
                while awaited not in seen:
                    assert select.select([ours], [], [], 60)[0], seen
                    seen += os.read(ours, 4096)
                # Keys that come before the terminal is switched are thrown away.
                eventually(lambda typed=typed: not typed or not termios.tcgetattr(theirs)[3] & termios.ICANON)
                os.write(ours, typed)
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert server.loop.get_trace(one)["signals"][-1]["correction"] == "größe"


def test_the_shell_completes_slugs(serve, cli, monkeypatch):
    def completed(line):
        monkeypatch.setenv("_TUNELOOP_COMPLETE", "complete_bash")
        monkeypatch.setenv("COMP_WORDS", line)
        monkeypatch.setenv("COMP_CWORD", str(line.count(" ")))
        monkeypatch.setattr(sys.modules["__main__"], "__package__", None)
        return cli().out.split()

    assert completed("tuneloop watch s") == []
    server = serve()
    for name in ("Support", "Other"):
        server.pipeline(name)
    assert completed("tuneloop trainings show s") == ["support"]
    assert completed("tuneloop pipelines edit other --reset ep") == ["epochs"]
    monkeypatch.setenv("TUNELOOP_HOME", str(server.home / "elsewhere"))
    assert completed(f"tuneloop watch --home {server.home} o") == ["other"]


# Typer itself loads pydantic once it has read an option.
@pytest.mark.parametrize(("words", "also"), [(["--help"], {"pydantic"}), (["pipelines", "edit", "--help"], set())])
def test_help_imports_nothing_heavy(words, also):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([TUNELOOP, *words], env=env, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & (HEAVY | also)
