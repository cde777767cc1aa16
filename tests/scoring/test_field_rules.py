"""A run for a pipeline follows its `test.fields`."""

import json

import pytest

from tests.support.scoring import LOOP, alternative, answered, grader, rubric
from tuneloop.operations import background_tasks

FOR_PIPELINE = {"samples": {"pipeline_id": "support"}}


def triaged(server):
    server.pipeline(test={"fields": {"reason": "ignore"}})
    return answered(server, "Refund?", json.dumps({"team": "billing", "reason": "Charged twice"}), "good")


@pytest.mark.slow
@pytest.mark.parametrize(("body", "shown"), [(FOR_PIPELINE, False), ({}, True)])
def test_the_judge_is_not_shown_an_ignored_field(server, body, shown):
    triaged(server)
    rubric(server)
    run = server.call("POST", f"{LOOP}/judges/manners/runs", body | {"worker": "outside"})["run"]
    work = json.dumps(server.call("GET", f"{LOOP}/runs/{run['id']}/work"))
    assert ("billing" in work, "Charged twice" in work) == (True, shown)


@pytest.mark.slow
@pytest.mark.parametrize("by", ["judge", "grader"])
def test_an_alternative_may_differ_in_an_ignored_field(server, by):
    sample = triaged(server)
    graders = [grader(server, "right", {"kind": "right_answer"})["id"]] if by == "grader" else []
    alternative(server, sample, json.dumps({"team": "billing", "reason": "Who knows"}))
    server.call("POST", f"{LOOP}/sample-runs", FOR_PIPELINE | {"grader_ids": graders})
    background_tasks.work_on_runs(server.installation)
    (found,) = server.call("GET", f"{LOOP}/traces/{sample}/candidates")["candidates"]
    assert (found["rating"]["score"], found["rating"]["source"]) == (1, by)
