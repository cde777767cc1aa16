"""From an empty install to a live version, and watching a training."""

import json
import re
import shlex
import threading

import pytest

from tests.support.lessons import learn_nothing, lesson, teach, train_on
from tuneloop.base.errors import Unavailable
from tuneloop.cli.views import progress

pytestmark = pytest.mark.slow


def suggested(ran):
    return [shlex.split(line) for line in re.findall(r"(?m): tuneloop (.*)$", ran.out + ran.err)]


def test_following_the_suggestions_alone_leads_to_a_live_version(serve, cli, tmp_path):
    server, sheet = serve(background=True), tmp_path / "my tickets.csv"
    sheet.write_text(
        "question,answer\n" + "".join(f"{t} case {n},about_{t}\n" for t in ("cards", "loans") for n in range(50))
    )
    mine = {"NAME": "Support Replies", "FILE": sheet, "QUESTION": "cards again"}
    ran, taken = cli("status", "--home", server.home), []
    while "ask" not in taken and len(taken) < 8:
        words = suggested(ran)[-1]
        assert words[-2:] == ["--home", str(server.home)]
        ran = cli(*(mine.get(word, word) for word in words))
        taken.append(words[0])
        if words[0] == "import" and suggested(ran)[-1][0] == "import":  # It went live within the import's reply.
            ran = cli("watch", "--home", server.home)
    assert taken[:2] == ["pipelines", "import"]
    assert (ran.out, "Answered by v1" in ran.err) == ("about_cards\n", True)


@pytest.fixture
def on_poll(server, monkeypatch):
    """Does the server's work between a watcher's polls, one deed for each."""

    def set_deeds(*deeds):
        waiting, sleep = list(deeds), progress.time.sleep
        mine = threading.current_thread()

        def poll(seconds):
            return waiting.pop(0)() if waiting and threading.current_thread() is mine else sleep(seconds)

        monkeypatch.setattr(progress.time, "sleep", poll)

    server.pipeline()
    return set_deeds


def test_watch_waits_for_a_training_that_is_due_and_ends_with_its_bars(server, cli, on_poll):
    train_on(server, "cards")
    teach(server, lesson("loans", 900))
    on_poll(server.start_trainings, server.work)
    ran = cli("watch")
    assert "Training #2 of support" in ran.out and "Went live as v2" in ran.out
    assert "1.000 to 0.333, kept step 3 of 3" in ran.out and "for v1" in ran.out
    assert ran.out.count(" met") >= 6 and "missed" not in ran.out
    assert "No training is running" in cli("watch").err


def test_watch_says_once_why_a_training_has_not_begun(server, cli, on_poll):
    teach(server, lesson("cards", 100))
    server.start_trainings()
    on_poll(*[lambda: None] * 12, server.work)
    assert " ".join(cli("watch").out.split()).count("Waiting to start. It starts when a worker is free.") == 1


def test_a_log_gets_a_line_of_progress_and_ctrl_c_leaves_the_training_running(serve, cli, monkeypatch):
    server, release = serve(background=True), threading.Event()
    train = server.engine.train
    monkeypatch.setattr("tuneloop.trainings.run.train_step._REPORT_SECONDS", 0)
    server.engine.train = lambda job, on_step, going: train(job, lambda step: (on_step(step), release.wait(60)), going)
    server.pipeline()
    teach(server, lesson("cards", 100))
    line = progress.line

    def interrupt(now):
        print(line(now))
        raise KeyboardInterrupt

    monkeypatch.setattr(progress, "line", interrupt)
    try:
        ran = cli.run("watch", "support")
    finally:
        release.set()
    assert (ran.code, "Training, steps: 1/3 loss 1.000" in ran.out) == (130, True)
    assert "tuneloop trainings cancel support 1" in ran.err
    monkeypatch.setattr(progress, "line", line)
    assert "Went live as v1" in cli("watch", "support", "1").out


def test_watch_next_waits_through_a_shortage(server, cli, on_poll):
    assert cli.run("watch").code == 4
    on_poll(*[lambda: None] * 15, lambda: train_on(server, "cards"))
    assert cli.json("watch", "--next")["run"]["version_no"] == 1


def test_the_exit_code_says_how_it_ended(server, cli, on_poll):
    learn_nothing(server)
    teach(server, lesson("cards", 100))
    on_poll(server.work)
    ran = cli.run("train", "support", "--watch")
    assert (ran.code, "Not put live" in ran.out, "missed" in ran.out) == (6, True, True)

    cli("pipelines", "edit", "support", "--policy", "manual")
    train_on(server, "loans")
    ran = cli.run("watch", "--json")
    assert (ran.code, json.loads(ran.out)["evaluation"]["verdict"]) == (7, "not_better")
    assert "tuneloop trainings promote support 2 --force" in cli.run("watch").err


def test_a_training_that_fails_says_why(server, cli, on_poll):
    def fail(job):
        raise Unavailable("The disk is full.")

    server.engine.before_training = fail
    teach(server, lesson("cards", 100))
    assert "Started training #1" in cli("train", "support").out
    on_poll(server.work)
    ran = cli.run("watch")
    assert (ran.code, "The disk is full." in ran.out) == (6, True)


def test_watch_without_a_slug_asks_which_among_several(server, cli):
    assert cli.run("watch").code == 4
    server.pipeline("One")
    server.pipeline("Two")
    assert "two, one" in cli.run("watch").err
