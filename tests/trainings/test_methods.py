"""dpo, kto and grpo in the one workflow, and tests that graders or a rubric score."""

import pytest

from tests.support.lessons import ask, ids_in, lesson, refusal, row, said, state_of, teach, train_on, trainings
from tests.support.scoring import LOOP, alternative, answered, grader, rubric
from tuneloop.operations import background_tasks
from tuneloop.prompts.conversation import Answer
from tuneloop.trainings.advice import suggest_method

pytestmark = pytest.mark.slow

LABEL = {"kind": "pattern", "pattern": "^about_"}


def give(server, topic, count, verdict=None, answer="wrong"):
    """Imports answers with one verdict, and returns their IDs."""
    feedback = {"correction": f"about_{topic}"} if verdict == "corrected" else {"verdict": verdict}
    rows = [row(f"{topic} {verdict} {n}", answer, **feedback) for n in range(count)]
    return server.loop.import_into_pipeline("support", rows)["trace_ids"]


def pipeline_by(server, method):
    grader(server, "label", LABEL)
    server.pipeline(training={"method": method}, test={"graders": ["label"] if method == "grpo" else []})


def taught(job):
    return {(one.answer.text, one.rejected and one.rejected.text) for one in (*job.rows, *job.validation)}


def report_of(server, training):
    return server.loop.get_evaluation(training["evaluation_id"])


@pytest.mark.parametrize(
    ("method", "usable", "lessons"),
    [
        ("sft", 110, {("about_cards", None)}),
        ("dpo", 80, {("about_cards", "wrong")}),
        ("kto", 130, {("about_cards", "wrong"), ("about_cards", None), ("", "wrong")}),
        ("grpo", 140, {("about_cards", None), ("", None)}),
    ],
)
def test_each_method_learns_from_its_own_samples_is_tested_on_others_and_forgets(server, method, usable, lessons):
    grader(server, "label", LABEL)
    server.pipeline(training={"method": method}, test={"graders": ["label"]})
    for count, *feedback in ((80, "corrected"), (30, "good", "about_cards"), (20, "bad"), (10,)):
        give(server, "cards", count, *feedback)
    counted = server.loop.get_pipeline("support")["methods"]
    assert (counted["rows"], counted["suggested"]) == ({"sft": 110, "dpo": 80, "kto": 130, "grpo": 140}, "sft")
    server.work()
    (first,), (job,) = trainings(server), server.engine.jobs
    assert (first["version"], first["train_rows"], first["holdout_rows"]) == (1, usable - 30, 30)
    assert (job.recipe.method, taught(job), said(ask(server, "cards"))) == (method, lessons, "about_cards")
    tested = {prompt.question for _, prompt, _ in server.engine.asked} - {"cards"}
    assert (len(tested), tested & {one.prompt.question for one in (*job.rows, *job.validation)}) == (30, set())

    deleted = min(ids_in(server, first, "train"))
    server.loop.delete_trace(deleted)
    server.work()
    rebuild, job = trainings(server)[1], server.engine.jobs[-1]
    assert (rebuild["version"], rebuild["train_rows"], job.recipe.method, job.start.adapter) == (
        2,
        usable - 31,
        method,
        None,
    )


@pytest.mark.parametrize(("answer", "epochs"), [('{"order": %d}', 6), ("It is order %d.", 3)])
def test_the_recipe_follows_the_shape_of_the_answers(server, answer, epochs):
    server.pipeline()
    server.loop.import_into_pipeline("support", [row(f"Order {n}?", answer % n, verdict="good") for n in range(170)])
    server.work()
    assert server.engine.jobs[0].recipe.epochs == epochs


@pytest.mark.parametrize(
    ("method", "needs"), [("dpo", "corrected answers"), ("kto", "good or bad"), ("grpo", "graders")]
)
def test_a_method_without_usable_rows_says_what_it_needs(server, method, needs):
    server.pipeline(training={"method": method})
    sample, *_ = give(server, "cards", 80)
    assert needs in server.loop.get_pipeline("support")["next_reason"]
    assert needs in refusal(server.loop.run_pipeline, "support").message
    assert state_of(server, sample)["state"] == "left_out"


def test_a_change_of_method_keeps_the_held_back_side_and_continues_the_live_version(server):
    server.pipeline()
    give(server, "cards", 70, "good", "about_cards")
    server.work()
    held = ids_in(server, trainings(server)[0], "held_back")
    server.call("PUT", f"{LOOP}/pipelines/support", {"training": {"method": "dpo"}})
    for sample in sorted(held)[:5]:
        alternative(server, sample, "worse", score=0)
    give(server, "loans", 70, "corrected")
    server.work()
    second, job = trainings(server)[1], server.engine.jobs[-1]
    assert (second["version"], taught(job), bool(job.start.adapter)) == (2, {("about_loans", "wrong")}, True)
    assert held < ids_in(server, second, "held_back")


def test_kto_learns_a_good_and_a_bad_answer_to_one_question_and_keeps_them_on_one_side(server):
    pipeline_by(server, "kto")
    said_of = (("about_cards", "bad"), ("about_cards", "good"), ("wrong", "bad"))
    rows = [row(f"cards {n}", answer, verdict=verdict) for n in range(70) for answer, verdict in said_of]
    server.loop.import_into_pipeline("support", rows)
    server.work()
    (training,), (job,) = trainings(server), server.engine.jobs
    assert (training["train_rows"], taught(job)) == (110, {("about_cards", None), ("", "wrong")})
    assert {prompt.question for _, prompt, _ in server.engine.asked}.isdisjoint(one.prompt.question for one in job.rows)
    assert (report_of(server, training)["rows_left_out"], server.start_trainings()) == (15, [])


def test_a_change_of_method_trains_even_after_a_training_that_was_full(serve):
    server = serve(max_train_rows=60)
    server.pipeline()
    give(server, "cards", 150, "corrected")
    server.work()
    server.call("PUT", f"{LOOP}/pipelines/support", {"training": {"method": "dpo"}})
    server.work()
    assert [one["method"] for one in trainings(server)] == ["sft", "dpo"]


def test_a_rubrics_own_model_counts_toward_the_monthly_limit(serve, judge):
    prices = {"cents_per_million_tokens": {"judge": {"input": 1e5, "output": 1e5}}, "monthly_limit_cents": 5}
    server = serve(upstreams=[{"name": "provider", "base_url": judge.base_url}], prices=prices)
    rubric(server, model="judge")
    server.pipeline(test={"rubric": "manners"})
    teach(server, lesson("cards", 70))
    assert refusal(server.loop.run_pipeline, "support").code == "MONTHLY_LIMIT_REACHED"


def test_best_against_worst_alternative_is_a_pair_until_one_is_deleted(server):
    pipeline_by(server, "dpo")
    give(server, "cards", 69, "corrected")
    (sample,) = give(server, "loans", 1, answer="about_nothing")
    alternative(server, sample, "about_loans", score=0.9)
    worst = alternative(server, sample, "dunno")
    assert (state_of(server, sample)["state"] in ("waiting", "held_back"), len(server.start_trainings())) == (True, 1)
    server.call("DELETE", f"{LOOP}/traces/{sample}/candidates/{worst['id']}")
    server.work()
    assert taught(server.engine.jobs[0]) == {("about_cards", "wrong")}


def test_questions_that_nothing_can_score_are_left_out_until_a_grader_is_named(server):
    pipeline_by(server, "kto")
    give(server, "cards", 70, "bad")
    assert "name graders or a rubric" in server.loop.get_pipeline("support")["warnings"][0]
    server.work()
    (training,) = trainings(server)
    assert (training["outcome"], "Name graders or a rubric" in training["reason"]) == ("not_tested", True)
    server.call("PUT", f"{LOOP}/pipelines/support", {"test": {"graders": ["label"]}})
    server.engine.script = lambda weights, prompt: Answer("about_cards" if weights.adapter else "wrong")
    server.loop.retest_training_run(training["run_id"])
    server.work()
    assert [one["version"] for one in trainings(server)] == [1]


def test_graders_are_frozen_on_a_training_and_on_its_report(server):
    pipeline_by(server, "grpo")
    give(server, "cards", 70)
    (running,) = server.start_trainings()
    edit = lambda pattern: server.call("PUT", f"{LOOP}/graders/label", {"rule": LABEL | {"pattern": pattern}})  # noqa: E731
    edit("sure")
    server.step(running, "train")
    edit("_cards")
    server.step(running, "test")
    edit("never")
    server.step(running, "decide")
    report = report_of(server, trainings(server)[0])
    assert server.engine.jobs[0].reward.max_tokens == report["decoding"]["max_tokens"] == 256
    assert (report["verdict"], report["graders"][0]["rule"]["pattern"]) == ("better", "_cards")


def test_a_grader_cannot_pass_a_wrong_answer_or_fail_the_one_a_person_approved(server):
    grader(server, "label", LABEL)
    grader(server)
    server.pipeline(test={"graders": ["label", "polite"]})
    server.engine.script = lambda weights, prompt: None if weights.adapter else Answer("about_nothing gladly")
    report = report_of(server, train_on(server, "cards"))
    assert (report["candidate_mean"], report["incumbent_mean"]) == (1, 0)


@pytest.mark.parametrize(("mistakes", "version"), [(None, None), (10, None), (2, 1)])
def test_a_rubric_scores_the_test_and_a_pipeline_can_require_its_agreement(judged, mistakes, version):
    server = judged()
    rubric(server)
    server.pipeline(training={"method": "kto"}, test={"rubric": "manners", "min_agreement": 0.8})
    give(server, "cards", 70, "bad")
    if mistakes:
        reviewed = [
            answered(
                server, f"Q{n}", "no" if n < 8 + mistakes else "gladly", "bad" if n < 8 else "good", source="other"
            )
            for n in range(25)
        ]
        server.call("POST", f"{LOOP}/judges/manners/runs", {"samples": {"trace_ids": reviewed}})
        background_tasks.work_on_runs(server.installation)
    server.engine.script = lambda weights, prompt: Answer("We gladly will." if weights.adapter else "We will not.")
    server.work()
    (training,) = trainings(server)
    report = report_of(server, training)
    assert (training["version"], report["verdict"], report["judge_name"]) == (version, "better", "manners")
    if not version:
        assert (training["state"], "agrees with people 80%" in training["reason"]) == ("awaiting_review", True)


def test_sft_leaves_out_what_only_a_judge_liked_and_a_grader_fails(judged):
    server = judged()
    grader(server, "label", LABEL)
    server.pipeline(test={"graders": ["label"]})
    (failing,), (passing,) = give(server, "cards", 1, answer="gladly"), give(server, "loans", 1, answer="about_ gladly")
    teach(server, lesson("other", 1))
    background_tasks.score_samples(server.installation)
    assert [state_of(server, one)["state"] == "left_out" for one in (failing, passing)] == [True, False]


@pytest.mark.parametrize(
    ("sft", "dpo", "kto", "grpo", "suits"),
    [
        (0, 0, 0, 0, "sft"),
        (100, 900, 900, 900, "sft"),
        (5, 200, 10, 0, "dpo"),
        (30, 2, 150, 0, "kto"),
        (5, 0, 5, 500, "grpo"),
    ],
)
def test_the_suggested_method(sft, dpo, kto, grpo, suits):
    assert suggest_method({"sft": sft, "dpo": dpo, "kto": kto, "grpo": grpo}, kto - sft, 100)[0] == suits
