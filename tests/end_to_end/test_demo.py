"""The demo's own logic, on the scripted engine. The real engine is behind `test_real_loop`."""

import shlex
import subprocess

import pytest
from typer.testing import CliRunner

from tests.support.lessons import learn_nothing
from tests.support.scripted_engine import ScriptedEngine
from tests.support.server import TUNELOOP, serving
from tuneloop.cli.demo import lesson, story
from tuneloop.cli.main import app


@pytest.fixture
def demo(tmp_path, monkeypatch):
    def run(text, *flags):
        (tmp_path / "mine.csv").write_text(text)
        return CliRunner().invoke(app, ["demo", str(tmp_path / "mine.csv"), "--home", str(tmp_path / "home"), *flags])

    run.engine = ScriptedEngine()
    monkeypatch.setattr(story, "LocalEngine", lambda settings: run.engine)
    monkeypatch.setattr(story.files, "full_folder", lambda base: None)
    return run


def sorted_file(each):
    return "Text;Intent\n" + "".join(
        f"{topic} it's [/b] $HOME {n};{topic}_queue\n" for topic in ("cards", "loans") for n in range(each)
    )


@pytest.mark.sqlite
def test_it_samples_a_sorted_file_and_prints_a_curl_line_that_works(demo, tmp_path):
    output = demo(sorted_file(300), "--rows", "100").output
    assert "100 of 600 rows" in output and "Went live as v1" in output
    assert {one.answer.text for one in demo.engine.jobs[0].rows} == {"cards_queue", "loans_queue"}
    restart, curl = (
        next(line for line in output.splitlines() if line.startswith(word)) for word in ("tuneloop serve", "curl")
    )
    with serving(tmp_path / "home", port=int(shlex.split(restart)[-1]), api_key=None):
        assert "_queue" in subprocess.run(curl, shell=True, capture_output=True, text=True).stdout


def test_a_model_that_is_no_better_is_not_put_live(demo):
    learn_nothing(demo)
    result = demo(sorted_file(40))
    assert (result.exit_code, "Not put live" in result.output, "curl" in result.output) == (0, True, False)


def test_too_few_rows_are_refused_before_any_training(demo):
    assert "needs 50 different questions" in demo(sorted_file(5)).exception.message
    assert demo.engine.jobs == []
    assert demo(sorted_file(40)).exit_code == 0


def test_a_missing_file_gets_one_sentence(tmp_path):
    done = subprocess.run([TUNELOOP, "demo", tmp_path / "none.csv"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "none.csv" in done.stderr) == (1, 1, True)


def test_the_tickets_that_ship_are_all_readable_and_distinct():
    rows = lesson.from_tickets(1000).rows
    assert len({str(one.fields) for one in rows if not one.fault}) == len(rows) > 200
