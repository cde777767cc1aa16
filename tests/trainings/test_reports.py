import json

import pytest

from tests.support.lessons import ids_in, lesson, refusal, row, state_of, teach, train_on, trainings
from tuneloop.base.errors import Invalid
from tuneloop.prompts.conversation import Answer

pytestmark = pytest.mark.slow


def benchmark(server, topic, name="Exam"):
    rows = [one | {"label": True} for one in lesson(topic, 20, start=1000)]
    sample_ids = server.loop.import_rows("exams", rows)["trace_ids"]
    return server.loop.create_benchmark(name, {"kind": "traces", "trace_ids": sample_ids}, "exact")["id"], sample_ids


def test_what_got_worse_goes_by_the_trainings_task(server):
    def rows(start, count):
        return [row(f"topic{n % 50} case {n}", f"Team {n % 50} desk") for n in range(start, start + count)]

    server.pipeline()
    teach(server, rows(0, 300))
    server.work()
    live = trainings(server)[0]["run_id"]
    server.engine.script = lambda weights, prompt: None if live in weights.adapter else Answer("Forgotten")
    teach(server, rows(300, 100))
    server.work()
    report = server.loop.get_evaluation(trainings(server)[1]["evaluation_id"])
    assert report["task"] == "label"
    assert sum(one["questions"] for one in report["got_worse"]) == report["losses"] > 0


def test_a_report_is_filtered_and_searched_and_names_what_got_worse(server):
    server.pipeline(holdout={"percent": 20})
    system = [{"role": "system", "content": "You sort messages."}]
    teach(server, [{"messages": system + one["messages"]} for one in lesson("cards", 100)])
    server.work()
    live = trainings(server)[0]["run_id"]
    server.engine.script = lambda weights, prompt: (
        Answer("Forgotten") if live not in weights.adapter and "cards" in prompt.question else None
    )
    teach(server, [{"messages": system + one["messages"]} for one in lesson("loans", 50)])
    server.work()
    report = server.loop.get_evaluation(trainings(server)[1]["evaluation_id"])
    assert (report["verdict"], report["wins"], report["losses"]) == ("not_better", 10, 30)
    assert report["got_worse"] == [
        {"kind": "label", "name": "about_cards", "questions": 30, "incumbent_passed": 30, "candidate_passed": 0}
    ]

    def found(**by):
        return server.loop.list_evaluation_items(report["id"], **by)

    filters = [
        {"winner": "serving"},
        {"candidate_passed": True},
        {"q": "FORGOTTEN"},
        {"q": "sort messages"},
        {"status": "failed"},
    ]
    assert [found(**by)["total"] for by in filters] == [30, 10, 30, 0, 0]
    best = found(sort="score_change", limit=1)["items"][0]
    assert (best["winner"], best["reference"]["answer"], best["candidate"]["completion"]) == (
        "candidate",
        "about_loans",
        "about_loans",
    )


def test_a_report_names_a_tool_that_got_worse(server):
    server.pipeline(holdout={"percent": 20})
    call = {"function": {"name": "block_card", "arguments": json.dumps({"now": True})}}
    teach(
        server,
        [
            {"messages": [one["messages"][0], {"role": "assistant", "tool_calls": [call]}]}
            for one in lesson("cards", 100)
        ],
    )
    server.work()
    live = trainings(server)[0]
    assert live["candidate_pass_rate"] == 1
    server.engine.script = lambda weights, prompt: None if live["run_id"] in weights.adapter else Answer("Sorry")
    report = server.loop.get_evaluation(train_on(server, "loans", 50)["evaluation_id"])
    assert [(one["kind"], one["name"]) for one in report["got_worse"]] == [("tool", "block_card")]


def test_a_report_keeps_the_right_answer_that_it_used_and_comparisons_notice_a_change(server):
    server.pipeline(holdout={"percent": 20})
    first = train_on(server, "cards")
    server.loop.correct(min(ids_in(server, first, "held_back")), "about_theft")
    second = train_on(server, "loans")
    assert {
        one["reference"]["answer"] for one in server.loop.list_evaluation_items(first["evaluation_id"])["items"]
    } == {"about_cards"}
    shared = server.loop.compare_attempts("support", first["run_id"], second["run_id"])["shared_sample"]
    assert (shared["rows"], shared["answer_changed"], shared["same"], shared["b"]["rows"]) == (30, 1, 29, 29)


def test_a_benchmark_is_frozen_and_never_trained_on(server):
    server.pipeline(holdout={"percent": 20})
    first = train_on(server, "cards")
    benchmark_id, sample_ids = benchmark(server, "loans")
    server.loop.attach_pipeline_benchmark("support", benchmark_id)
    assert refusal(server.loop.attach_pipeline_benchmark, "support", benchmark_id).code == "BENCHMARK_ALREADY_ATTACHED"
    assert [one["name"] for one in server.loop.delete_trace(sample_ids[0])["erased_from_benchmarks"]] == ["Exam"]
    (copy,) = teach(server, lesson("loans", 1, start=1000))
    assert "in a benchmark" in state_of(server, copy)["reason"]

    second = train_on(server, "loans")
    run = server.loop.get_training_run(second["run_id"])["benchmark"]
    assert (run["candidate_score"], run["incumbent_score"], run["rows_scored"], run["learned_by_version"]) == (
        1,
        0,
        19,
        0,
    )
    compared = server.loop.compare_versions("support", first["version"], second["version"])
    assert [version["benchmarks"][0]["state"] for version in compared["versions"]] == ["not_measured", "scored"]
    assert (compared["differences"][0]["delta"], compared["differences"][0]["comparable"]) == (None, False)

    server.loop.retire_benchmark(benchmark_id)
    assert [one["attached"] for one in server.loop.list_pipeline_benchmarks("support")["benchmarks"]] == [False]
    assert refusal(server.loop.attach_pipeline_benchmark, "support", benchmark_id).code == "BENCHMARK_RETIRED"


def test_a_benchmark_needs_enough_samples_and_their_right_answers(server):
    sample_ids = server.loop.import_rows("exams", [row(f"question {n}", "answer") for n in range(20)])["trace_ids"]
    for chosen, code in (
        (sample_ids[:19], "INVALID_REQUEST"),
        ([*sample_ids, "gone"], "NOT_FOUND"),
        (sample_ids, "BENCHMARK_ROW_HAS_NO_ANSWER"),
    ):
        assert refusal(server.loop.create_benchmark, "Exam", {"kind": "traces", "trace_ids": chosen}).code == code
    assert server.loop.list_benchmarks()["total"] == 0


def test_a_policy_reads_the_benchmarks_in_their_order(server):
    server.pipeline()
    unrelated, related = benchmark(server, "weather", "Unrelated")[0], benchmark(server, "cards", "Related")[0]
    for benchmark_id in (related, unrelated):
        server.loop.attach_pipeline_benchmark("support", benchmark_id, priority=1)
    server.loop.update_pipeline("support", promotion={"policy": "primary"})
    first = train_on(server, "cards")
    assert (first["verdict"], first["decision"]) == ("better", "auto_rejected")
    server.loop.move_pipeline_benchmark("support", related, 1)
    assert train_on(server, "loans")["version"] == 1
    server.loop.remove_pipeline_benchmark("support", unrelated)
    assert refusal(server.loop.remove_pipeline_benchmark, "support", related).code == "PROMOTION_POLICY_NEEDS_BENCHMARK"


def test_a_benchmark_with_an_unscored_row_has_no_score_and_a_person_decides(server):
    server.pipeline(promotion={"policy": "all"})
    server.loop.attach_pipeline_benchmark("support", benchmark(server, "cards")[0])
    server.engine.script = lambda weights, prompt: (
        Invalid("Too long.") if prompt.question == "cards case 1003" else None
    )
    training = train_on(server, "cards")
    run = server.loop.get_training_run(training["run_id"])["benchmark"]
    assert (run["candidate_score"], run["rows_scored"], training["outcome"]) == (None, 19, "waiting_for_review")
    assert refusal(server.loop.promote_training_run, training["run_id"]).code == "INCONCLUSIVE_REQUIRES_FORCE"


def test_trainings_are_compared_by_question_even_after_newer_copies_arrive(server):
    server.pipeline(holdout={"percent": 20})
    first = train_on(server, "cards")
    server.loop.import_into_pipeline("support", lesson("cards", 100), default_feedback="good")
    second = train_on(server, "loans")
    assert server.loop.compare_attempts("support", first["run_id"], second["run_id"])["shared_sample"]["same"] == 30


def test_a_policy_that_lost_its_benchmark_warns_and_asks_a_person(server):
    server.pipeline()
    benchmark_id, _ = benchmark(server, "cards")
    server.loop.attach_pipeline_benchmark("support", benchmark_id)
    server.loop.update_pipeline("support", promotion={"policy": "k_of_n", "k": 2})
    server.loop.retire_benchmark(benchmark_id)
    assert "Lower k" in server.loop.get_pipeline("support")["warnings"][-1]
    assert train_on(server, "cards")["outcome"] == "waiting_for_review"
