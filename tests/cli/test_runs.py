"""Rubrics, and the runs that score by them."""

import json
from types import SimpleNamespace

import pytest

from tests.support.lessons import lesson, teach
from tuneloop.cli import runs
from tuneloop.cli.views import progress
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer


@pytest.fixture
def reviewed(server, cli):
    """20 good answers about cards, 10 bad ones about loans, and a rubric."""
    server.pipeline()
    teach(server, lesson("cards", 20))
    server.loop.import_into_pipeline("support", [one | {"feedback": "bad"} for one in lesson("loans", 10)])
    cli("rubrics", "create", "Tone", "--dimension", "tone=Warm, and x=y.")


def lines(*values):
    return "".join(f"{json.dumps(one)}\n" for one in values)


def test_a_rubric_is_made_edited_and_deleted(server, cli, tmp_path):
    file = tmp_path / "instructions.txt"
    file.write_text("Sei höflich.\n\nBe brief.\n", encoding="utf-8-sig", newline="\r\n")
    assert "needs a dimension" in cli.run("rubrics", "create", "Tone").err
    assert "needs a meaning" in cli.run("rubrics", "create", "Tone", "--dimension", "tone").err
    cli("rubrics", "create", "Tone", "--dimension", "Tone=a=b", "--instructions-file", file, "--model", DEFAULT_MODEL)
    now = cli.json("rubrics", "edit", "tone", "--name", "Manner", "--reset", "model")["judge"]
    assert (now["instructions"], now["model"]) == ("Sei höflich.\n\nBe brief.", None)
    assert cli("rubrics", "show", "manner").row("tone") == ["tone", "a=b"]
    assert "--outside" in cli.run("rubrics", "score", "manner").err
    assert cli.run("rubrics", "delete", "default", "--yes").code == 1
    cli("rubrics", "delete", "manner", "--yes")
    assert [one["name"] for one in cli.json("rubrics", "list")["judges"]] == ["default"]


@pytest.mark.slow
def test_a_run_is_stopped_resumed_and_followed(server, cli, reviewed, monkeypatch):
    def judge(unreadable):
        def script(weights, prompt):
            mark = 9 if "about_cards" in prompt.question else 2
            return Answer("Hmm." if unreadable and mark == 2 else json.dumps({"reason": "So.", "tone": mark}))

        server.engine.script = script

    monkeypatch.setattr(
        progress, "time", SimpleNamespace(sleep=lambda _: background_tasks.work_on_runs(server.installation))
    )
    assert cli.run("runs", "show").code == 4
    cli("rubrics", "edit", "tone", "--model", DEFAULT_MODEL)
    run = cli.json("rubrics", "score", "tone", "support")["run"]["id"]
    assert "--outside" in cli.run("runs", "work", run).err
    assert f"runs resume {run}" in cli("runs", "stop").err
    assert cli.run("runs", "watch", run).code == 6

    judge(unreadable=True)
    ran = cli.run("runs", "resume", "--watch")
    assert ran.code == 6 and "0 of 30 samples" in ran.out and "--only failed" in ran.err
    assert cli("runs", "items", "--only", "failed").out.count("no mark") == 10
    assert "too few pairs" in cli("rubrics", "agreement", "tone").out
    judge(unreadable=False)
    assert cli.json("runs", "resume", run, "--watch")["run"]["passed"] == 20
    ran = cli("rubrics", "agreement", "tone")
    assert (ran.row("judge passed")[2:], ran.row("kappa")[1]) == (["20", "0"], "1.00")

    later = [cli.json("alternatives", "score")["run"], cli.json("rubrics", "score", "default", "--outside")["run"]]
    listed = cli.json("runs", "list", "--offset", 1)
    assert ([one["id"] for one in listed["runs"]], listed["total"]) == ([later[0]["id"], run], 3)
    assert cli("runs", "list", "--rubric", "tone").row("run_")[:6] == [run, "done", "score", "by", "Tone", "30/30"]


def test_an_outside_program_works_a_run(server, cli, reviewed, monkeypatch):
    monkeypatch.setattr(runs, "_VERDICTS_AT_ONCE", 2)
    run = cli.json("rubrics", "score", "tone", "--outside", "--feedback", "bad", "--limit", 4)["run"]["id"]
    work = [json.loads(line) for line in cli("runs", "work", run).out.splitlines()]
    assert len(work) == 4 and all("about_loans" in one["messages"][-1]["content"] for one in work)

    verdicts = [work[0] | {"reply": '{"tone": 8}'}, {"item_id": 2, "dimensions": {"tone": 0.1}, "reason": "Cold."}]
    for words, faulty in {
        "Line 4 is not valid JSON": "{oops\n",
        "Line 4: dimensions.tone": lines({"item_id": 3, "dimensions": {"tone": 7}}),
        "Line 4 needs exactly these dimensions: tone. The verdicts before line 4 were recorded": lines(
            {"item_id": 3, "dimensions": {"style": 1}}
        ),
    }.items():
        ran = cli.run("runs", "post", run, "-", piped=f"{lines(*verdicts)}\n{faulty}")
        assert ran.code == 1 and words in ran.err
    assert [json.loads(line)["item_id"] for line in cli("runs", "work", run).out.splitlines()] == [3, 4]

    rest = lines({"item_id": 3, "error": "It timed out."}, work[3] | {"reply": '{"tone": 1}'})
    ran = cli("runs", "post", run, "-", piped=f"\ufeff{lines(*verdicts)} \r\n{rest}")
    assert "4 samples: 1 scored, 1 failed, 2 ignored" in ran.out
    assert [one["score"] for one in cli.json("runs", "items", run)["items"]] == [0.8, 0.1, None, 0.1]
    ran = cli("runs", "work", run)
    assert ran.out == "" and "There is no work" in ran.err
