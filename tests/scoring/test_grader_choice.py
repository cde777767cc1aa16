import pytest

from tests.support.scoring import LOOP, alternative, answered, grader
from tuneloop.operations import background_tasks
from tuneloop.store import tables

ORDER, SORRY = '{"order": 7}', "Sorry, I cannot do that"


@pytest.fixture
def two(server):
    """A pipeline that answers in JSON, and one whose heavier grader wants an apology."""
    grader(server, "json", {"kind": "json_schema", "schema": {"type": "object"}})
    grader(server, "apology", {"kind": "phrases", "required": ["sorry"]}, weight=3)
    server.pipeline("Orders", test={"graders": ["json"]})
    server.pipeline("Complaints", test={"graders": ["apology"]})
    return server


def graded_by(server, sample_id, **body):
    grade = server.call("POST", f"{LOOP}/traces/{sample_id}/grade", body)["grade"]
    return grade and sorted(grade["dimensions"])


def pair(server, sample_id):
    return server.call("GET", f"{LOOP}/traces/{sample_id}/candidates")["pair"]


def test_another_pipelines_grader_does_not_choose_the_answer(two):
    sample = answered(two, "Order 7?", ORDER, source="orders")
    refusal = alternative(two, sample, SORRY)
    assert (refusal["rating"]["dimensions"], graded_by(two, sample)) == ({"json": 0}, ["json"])
    assert pair(two, sample) == {"chosen": "answer", "rejected": refusal["id"]}


def test_a_run_over_several_pipelines_grades_each_sample_by_its_own(two):
    order, complaint = (answered(two, "Order 7?", ORDER, source=slug) for slug in ("orders", "complaints"))
    refusals = [alternative(two, sample, SORRY)["id"] for sample in (order, complaint)]
    two.call("POST", f"{LOOP}/sample-runs", {})
    background_tasks.work_on_runs(two.installation)
    assert [pair(two, sample)["chosen"] for sample in (order, complaint)] == ["answer", refusals[1]]


@pytest.mark.slow
def test_a_sample_with_no_graders_of_its_own_gets_nobody_elses(two):
    two.pipeline("Notes")
    for source in ("notes", "no-pipeline"):
        sample = answered(two, "Order 7?", ORDER, source=source)
        assert (graded_by(two, sample), alternative(two, sample, SORRY)["rating"]) == (None, None)
        assert graded_by(two, sample, grader_ids=["apology"]) == ["apology"]


@pytest.mark.slow
def test_the_pipeline_that_a_sample_was_sent_to_comes_before_one_that_also_selects_it(two):
    two.loop.update_pipeline("complaints", tags=["orders", "angry"])
    assert graded_by(two, answered(two, "Order 7?", ORDER, source="orders")) == ["json"]
    assert graded_by(two, answered(two, "Why?", ORDER, source="mail", labels=["angry"])) == ["apology"]
    both = answered(two, "Why 7?", ORDER, source="orders", labels=["complaints"])
    assert graded_by(two, both) == ["apology", "json"]


def test_a_grader_of_no_pipeline_joins_a_samples_own_only_by_its_tags(two):
    grader(two, "anywhere")
    grader(two, "urgent", tags=["urgent"])
    assert graded_by(two, answered(two, "Order 7?", ORDER, source="orders")) == ["json"]
    assert graded_by(two, answered(two, "Now!", ORDER, source="orders", labels=["urgent"])) == ["json", "urgent"]
    assert graded_by(two, answered(two, "Hello", ORDER, source="mail")) == ["anywhere"]


def test_an_upgrade_regrades_what_another_pipelines_grader_graded(two):
    wrong, right = (answered(two, question, ORDER, source="orders") for question in ("Order 7?", "Order seven?"))
    refusal, other = (alternative(two, sample, SORRY) for sample in (wrong, right))
    graded_by(two, wrong, grader_ids=["json", "apology"])
    assert pair(two, wrong)["chosen"] == refusal["id"]
    with two.installation.db.writing() as conn:
        conn.execute(tables.repairs.insert().values(name="grades"))
    two.work()
    assert pair(two, wrong) == {"chosen": "answer", "rejected": refusal["id"]}
    assert two.call("GET", f"{LOOP}/traces/{right}/candidates") == {"candidates": [other], "pair": None}
