"""The demo's own logic, on the scripted engine. The real engine is behind `test_real_loop`."""

import csv
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.lessons import learn_nothing
from tests.support.scripted_engine import ScriptedEngine
from tests.support.server import TUNELOOP, serving
from tuneloop.cli.demo import data, log_walkthrough, steps, table_walkthrough
from tuneloop.cli.main import app
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.encoder import bases
from tuneloop.models.interface import Reply
from tuneloop.prompts.conversation import Answer


@pytest.fixture
def demo(tmp_path, monkeypatch):
    def run(text, *flags):
        (tmp_path / "mine.csv").write_text(text)
        return CliRunner().invoke(app, ["demo", str(tmp_path / "mine.csv"), "--home", str(tmp_path / "home"), *flags])

    run.engine, run.fetched = ScriptedEngine(), []
    monkeypatch.setattr(steps, "LocalEngine", lambda settings: run.engine)
    monkeypatch.setattr(table_walkthrough.files, "full_folder", run.fetched.append)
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


@pytest.mark.slow
@pytest.mark.sqlite
def test_without_a_file_it_scans_adopts_trains_and_takes_calls_over(demo, tmp_path, monkeypatch):
    with Path(data.__file__).with_name("tickets.csv").open(encoding="utf-8") as file:
        queues = dict(csv.reader(file))

    def script(weights, prompt):
        """It is unsure and wrong about bugs."""
        queue = queues.get(prompt.question)
        return Reply(Answer(queue.replace("bug", "account")), "end", 1, 1, logprob=-3.0 if queue == "bug" else -0.1)

    demo.engine.script = script
    monkeypatch.setattr(log_walkthrough.scanning, "LocalEngine", lambda settings: demo.engine)
    output = said(CliRunner().invoke(app, ["demo", "--home", str(tmp_path / "home")]))
    assert all(verdict in output for verdict in ("Found 3 jobs", " worth it", "not worth it", "cannot tell"))
    share, wrong = re.search(r"small model keeps \d+ \((\d+)%\), and gets (\d+) of those wrong", output).groups()
    assert 50 < int(share) < 100 and wrong == "0" and re.search(r"That saved \$0\.0?[1-9]", output)
    assert {"made-up-log.jsonl", "tuneloop-scan.html"} <= {path.name for path in (tmp_path / "home").iterdir()}


def said(result):
    assert result.exit_code == 0, result.exception
    return " ".join(result.output.split())


@pytest.mark.parametrize(
    ("flags", "trained", "fetched"),
    [([], bases.AUTOMATIC.id, bases.ENGLISH.id), (["--model", DEFAULT_MODEL], DEFAULT_MODEL, DEFAULT_MODEL)],
)
def test_the_model_is_automatic_unless_one_is_named(demo, flags, trained, fetched):
    assert "takes 200 different questions" in said(demo(sorted_file(40), *flags))
    assert (demo.engine.jobs[0].start.base.id, demo.fetched[0].id) == (trained, fetched)


def test_an_unknown_model_is_refused_before_any_training(demo):
    assert "not in the catalogue" in demo(sorted_file(40), "--model", "nobody/nothing").exception.message
    assert demo.engine.jobs == []


def test_the_share_is_of_calls_that_neither_the_model_nor_the_threshold_saw(demo, tmp_path):
    (tmp_path / "same.csv").write_text(sorted_file(200))
    drawn = data.from_file(tmp_path / "same.csv", None, None, None, 900)
    audits, calls = ([one.prompt.question for one in part] for part in (drawn.audits, drawn.calls))
    unsure, surely_wrong = {*audits[:30], *calls[:20]}, calls[20:23]

    def script(weights, prompt):
        if prompt.question in unsure or prompt.question in surely_wrong:
            return Reply(Answer("other"), "end", 1, 1, logprob=-3.0 if prompt.question in unsure else -0.01)
        return None

    demo.engine.script = script
    assert "Of 80 other calls, it keeps 60 (75%), and gets 3 of those wrong (5.0%)." in said(demo(sorted_file(200)))
    (job,) = demo.engine.jobs
    assert {one.prompt.question for one in (*job.rows, *job.validation)}.isdisjoint([*audits, *calls])


def test_a_model_that_errs_too_often_takes_no_calls(demo):
    demo.engine.script = lambda weights, prompt: Answer("other") if prompt.question.endswith("7") else None
    output = said(demo(sorted_file(200)))
    assert "None yet. On 120 of the rows set aside, no confidence threshold" in output and "it keeps" not in output


def test_copies_and_turns_of_a_conversation_stay_on_one_side_and_bad_answers_play_no_calls(tmp_path):
    def rows(n):
        first = [{"role": "user", "content": f"Case {n}"}, {"role": "assistant", "content": "a"}]
        yield {"question": f"CASE  {n}", "answer": "a"}
        yield {"messages": [*first, {"role": "user", "content": "And?"}, {"role": "assistant", "content": "a"}]}
        yield {"question": f"Case {n}", "answer": "wrong", "verdict": "bad"}

    (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps(row) for n in range(220) for row in rows(n)))
    drawn = data.from_file(tmp_path / "rows.jsonl", None, None, None, 900)
    later = [int(one.prompt.messages[0]["content"].split()[1]) for one in (*drawn.audits, *drawn.calls)]
    learned = {(row.number - 1) // 3 for row in drawn.rows if "verdict" not in row.fields}
    assert (len(set(later)), len(later), len(learned), learned & set(later)) == (110, 110, 110, set())
    assert {one.answer.text for one in (*drawn.audits, *drawn.calls)} == {"a"}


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
    tickets = data.from_tickets(1000)
    assert len({str(one.fields) for one in tickets.rows if not one.error}) == len(tickets.rows) > 300
    assert len(tickets.rows) + len(tickets.audits) + len(tickets.calls) == tickets.rows_in_file
