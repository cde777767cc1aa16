"""A first version of a label or fields task has to beat always giving the commonest answer."""

import json

import pytest

from tests.console.visiting import Session
from tests.support.lessons import SECOND_MODEL, ids_in, lesson, refusal, row, teach, train_on, trainings
from tuneloop.base.errors import Invalid
from tuneloop.models.catalogue import DEFAULT_MODEL
from tuneloop.models.encoder.bases import ENGLISH
from tuneloop.prompts.conversation import Answer

OUTSIDE = Invalid("It was not trained for this.", "OUTSIDE_TASK")
EITHER_KIND = pytest.mark.parametrize("model", [DEFAULT_MODEL, ENGLISH.id])


def first_training(server, model, rows=None, **settings):
    server.pipeline(model={"id": model}, holdout={"percent": 20}, **settings)
    teach(server, rows or lesson("cards", 60) + lesson("loans", 25) + lesson("fees", 15))
    server.work()
    return trainings(server)[0]


def report_of(server, training):
    return server.loop.get_evaluation(training["evaluation_id"])


def items_of(server, training):
    return server.call("GET", f"/api/loop/evaluations/{training['evaluation_id']}/items?limit=100")["items"]


def trained_models_say(server, said):
    server.engine.script = lambda weights, prompt: said(prompt.question) if weights.adapter else None


@pytest.mark.slow
@EITHER_KIND
def test_one_that_has_learned_only_the_commonest_answer_does_not_go_live(server, model):
    trained_models_say(server, lambda question: Answer("about_cards"))
    training = first_training(server, model)
    report = report_of(server, training)
    assert (training["outcome"], training["verdict"], training["version"]) == ("not_better", "not_better", None)
    assert 0 < report["baseline"]["mean"] == report["candidate_mean"] < 1
    assert "must beat always giving the commonest answer" in training["reason"]
    assert "not better than always giving the commonest answer" in training["missed_bar"]["what"]
    shown = " ".join(server.cli("trainings", "show", "support", 1).stdout.split())
    assert f"{report['baseline']['pass_rate']:.1%} for the commonest answer" in shown
    assert "not better than always giving the commonest" in Session(server).get(f"/trainings/{training['run_id']}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "compared_with", "name"),
    [(DEFAULT_MODEL, "original", DEFAULT_MODEL), (ENGLISH.id, "commonest_answer", "the commonest answer")],
)
def test_one_that_beats_it_goes_live_and_later_ones_face_only_the_live_version(server, model, compared_with, name):
    first = first_training(server, model)
    report = report_of(server, first)
    assert (first["version"], first["compared_with"], report["incumbent_ref"]["name"]) == (1, compared_with, name)
    assert report["baseline"]["wins"] == report["rows_scored"] - report["baseline"]["passed"] > 0
    assert any(not weights.adapter for weights, *_ in server.engine.asked) == (compared_with == "original")
    second = train_on(server, "rates")
    assert (second["version"], second["compared_with"], report_of(server, second)["baseline"]) == (2, "version", None)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "outcome"), [(DEFAULT_MODEL, "became_version"), (ENGLISH.id, "waiting_for_review")])
def test_a_single_label_can_be_shown_to_beat_only_an_untrained_model(server, model, outcome):
    assert first_training(server, model, lesson("cards", 100))["outcome"] == outcome


def test_under_manual_it_is_shown_and_takes_force(server):
    trained_models_say(server, lambda question: Answer("about_cards"))
    training = first_training(server, DEFAULT_MODEL, promotion={"policy": "manual"})
    assert "commonest answer" in training["explanation"]["detail"]
    assert refusal(server.loop.promote_training_run, training["run_id"]).code == "INCONCLUSIVE_REQUIRES_FORCE"
    assert server.loop.promote_training_run(training["run_id"], force=True)["run"]["version_no"] == 1


@pytest.mark.slow
def test_the_commonest_answer_is_that_of_the_training_rows(server):
    server.pipeline(model={"id": ENGLISH.id}, holdout={"percent": 20})
    teach(server, lesson("cards", 90) + lesson("loans", 30))
    (running,) = server.start_trainings()
    server.loop.cancel_training_run(running.id)
    for sample_id in ids_in(server, trainings(server)[0], "held_back"):
        server.loop.correct(sample_id, "about_loans")
    server.loop.run_pipeline("support")
    server.work()
    items = items_of(server, trainings(server)[1])
    assert {(one["reference"]["answer"], one["incumbent"]["completion"]) for one in items} == {
        ("about_loans", "about_cards")
    }


def test_an_encoder_faces_it_on_a_benchmark_too(server):
    exam = [one | {"label": True} for one in lesson("cards", 5, 500) + lesson("loans", 15, 500)]
    sample_ids = server.loop.import_rows("exams", exam)["trace_ids"]
    benchmark = server.loop.create_benchmark("Exam", {"kind": "traces", "trace_ids": sample_ids}, "exact")
    server.pipeline(model={"id": ENGLISH.id}, holdout={"percent": 20})
    server.loop.attach_pipeline_benchmark("support", benchmark["id"])
    teach(server, lesson("loans", 30))
    training = train_on(server, "cards", 70)
    run = server.loop.get_training_run(training["run_id"])["benchmark"]
    assert (run["candidate_score"], run["incumbent_score"]) == (1, 0.25)
    assert run["incumbent_ref"]["kind"] == "commonest_answer"


def test_a_second_decoder_faces_its_own_base_where_the_main_model_is_an_encoder(server):
    trained_models_say(server, lambda question: Answer("about_cards"))
    first_training(server, ENGLISH.id, challenger_model={"id": SECOND_MODEL})
    second = trainings(server)[1]
    assert (second["outcome"], report_of(server, second)["incumbent_ref"]["name"]) == ("not_better", SECOND_MODEL)
    assert {weights.base.id for weights, *_ in server.engine.asked if not weights.adapter} == {SECOND_MODEL}


def test_a_decoder_that_faces_an_encoder_has_room_counted_in_its_own_tokens(server):
    by_bytes = server.engine.count_tokens
    server.engine.count_tokens = lambda base, one: by_bytes(base, one) * (10 if base.kind == "decoder" else 1)
    first_training(server, DEFAULT_MODEL, challenger_model={"id": ENGLISH.id})
    rooms = [report_of(server, one)["decoding"]["max_tokens"] for one in trainings(server)]
    assert rooms == [10 * len("about_cards") * 3 // 2 + 8] * 2


def test_a_question_that_is_refused_as_outside_the_task_is_answered_wrongly(server):
    trained_models_say(server, lambda question: OUTSIDE if question.startswith("cards") else None)
    training = first_training(server, ENGLISH.id)
    refused = [one for one in items_of(server, training) if one["reference"]["answer"] == "about_cards"]
    assert {(one["candidate"]["score"], one["winner"]) for one in refused} == {(0, "incumbent")}
    assert (training["outcome"], training["rows_failed"], training["losses"]) == ("not_better", 0, len(refused))


def test_what_the_live_version_refuses_is_won_by_one_that_answers_it(server):
    first = first_training(server, ENGLISH.id)
    server.engine.script = lambda weights, prompt: (
        OUTSIDE if prompt.question.startswith("rates") and first["run_id"] in weights.adapter else None
    )
    second = train_on(server, "rates")
    assert (second["version"], second["rows_failed"], second["wins"] > 0) == (2, 0, True)


@pytest.mark.slow
@EITHER_KIND
def test_an_ignored_field_does_not_hide_the_commonest_answer(server, model):
    def ticket(number):
        team = "billing" if number % 4 else "shipping"
        return row(f"{team[:4].upper()}: case {number}", json.dumps({"team": team, "why": f"By rule {number}00, yes."}))

    trained_models_say(server, lambda question: Answer('{"team": "billing", "why": ""}'))
    training = first_training(server, model, [ticket(n) for n in range(100)], test={"fields": {"why": "ignore"}})
    assert training["outcome"] == "not_better"
    assert report_of(server, training)["baseline"]["mean"] == training["candidate_mean"] > 0.5


def test_it_leaves_the_report_with_the_samples_that_it_came_from(server):
    server.pipeline(model={"id": ENGLISH.id}, holdout={"percent": 20})
    secret = teach(server, [row(f"cards case {number}", "about_zanzibar") for number in range(12)])
    teach(server, [one for topic in range(12) for one in lesson(f"topic{topic}", 5)])
    server.work()
    assert items_of(server, trainings(server)[0])[0]["incumbent"]["completion"] == "about_zanzibar"
    for sample_id in secret:
        server.loop.delete_trace(sample_id)
    assert not server.holds("about_zanzibar")


def test_a_miss_on_the_commonest_label_is_not_listed_as_what_got_worse(server):
    trained_models_say(server, lambda question: Answer("about_loans"))
    report = report_of(server, first_training(server, ENGLISH.id))
    assert report["losses"] > 0 and report["got_worse"] == []
