import json

import pytest

from tuneloop.base import clock
from tuneloop.cli.demo import made_up_log

pytestmark = pytest.mark.slow

SPAM, DRAFTS = "detect-spam-contact", "draft-first-customer"


@pytest.fixture
def log(tmp_path):
    """The demo's, without the tickets that are routed."""
    path = tmp_path / "log.jsonl"
    made_up_log.write(path, clock.now())
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "Route the support" not in line))
    return path


def test_only_the_job_is_sent_and_running_it_again_makes_no_copies(server, cli, log):
    first = cli("adopt", SPAM, log, "--max-error", "0.1")
    assert "[[upstreams]]" in first.out and "--good" not in first.out + first.err
    again = cli.json("adopt", SPAM, log)
    assert (again["own_tag"], again["model"], again["samples"], again["audits"]) == (SPAM, "gpt-4o-mini", 148, 59)
    assert server.call("GET", "/api/loop/traces")["total"] == 148
    status = cli.json("takeover", SPAM)
    assert (status["mode"], status["max_error"], status["interception"]["state"]) == ("shadow", 0.1, "on")
    assert len(server.start_trainings()) == 1


def test_a_refusal_sends_nothing(server, cli, log):
    server.pipeline("Mine")
    unknown, taken = cli.run("adopt", "nothing", log), cli.run("adopt", SPAM, log, "--name", "mine")
    other_model = cli.run("adopt", SPAM, log, "--model", "claude")
    assert (unknown.code, DRAFTS in unknown.err, "--name" in taken.err) == (4, True, True)
    assert "gpt-4o-mini" in other_model.err
    assert (server.call("GET", "/api/loop/traces")["total"], server.call("GET", "/api/loop/pipelines")["total"]) == (
        0,
        1,
    )


def test_rows_that_name_no_model_need_one_and_give_no_audits(server, cli, log):
    calls = [json.loads(line) for line in log.read_text().splitlines() if "Detect spam" in line]
    chats = [[*call["request"]["messages"], call["response"]["choices"][0]["message"]] for call in calls]
    log.write_text("\n".join(json.dumps({"messages": messages}) for messages in chats))
    assert "--model" in cli.run("adopt", SPAM, log).err
    assert cli.json("adopt", SPAM, log, "--model", "paid")["audits"] == 0
    assert len(server.start_trainings()) == 1
