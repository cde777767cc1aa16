"""A benchmark measures only what the models have not learned, and holds no text of a sample that is gone."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from tests.console.visiting import Session
from tests.support import databases
from tests.support.lessons import ids_in, lesson, refusal, row, train_on
from tests.support.scoring import LOOP, answered
from tuneloop.operations import background_tasks, erasure
from tuneloop.prompts.conversation import Answer
from tuneloop.store import schema, tables
from tuneloop.trainings.run import contamination

pytestmark = pytest.mark.slow


def exam_samples(server, rows):
    return server.loop.import_rows("exams", [one | {"label": True} for one in rows])["trace_ids"]


def freeze(server, sample_ids, check="exact"):
    return server.loop.create_benchmark("Exam", {"kind": "traces", "trace_ids": sample_ids}, check)


def run_of(server, training):
    return server.loop.get_training_run(training["run_id"])["benchmark"]


def scores(run):
    return run["candidate_score"], run["incumbent_score"], run["rows_scored"]


def trained_but_not_live(server, topic):
    """A benchmark that is made now takes its samples."""
    server.loop.update_pipeline("support", promotion={"policy": "manual"})
    training = train_on(server, topic)
    server.loop.update_pipeline("support", promotion={"policy": "holdout"})
    return training


def test_what_a_live_version_learned_is_left_out_with_its_copies(server):
    server.pipeline(holdout={"percent": 20}, training={"replay_percent": 0})
    first, second = train_on(server, "cards"), train_on(server, "loans")
    long_ago = sorted(ids_in(server, first, "train") - ids_in(server, second, "train"))
    learned = [*long_ago[:2], *sorted(ids_in(server, second, "train"))[:2]]
    question = server.loop.get_trace(learned[0])["messages"][0]["content"]
    learned += exam_samples(server, [row(f" {question.upper()} ", "about_cards")])
    held_back = sorted(ids_in(server, first, "held_back"))[:20]

    too_few = refusal(freeze, server, [*learned, *held_back[:19]])
    assert (too_few.code, "That leaves 19" in str(too_few)) == ("BENCHMARK_ROWS_LEARNED", True)
    made = freeze(server, [*learned, *held_back])
    assert (made["item_count"], made["left_out_trace_ids"]) == (20, learned)
    assert [one["source_trace_id"] for one in server.loop.list_benchmark_items(made["id"])["items"]] == held_back
    shown = " ".join(server.cli("benchmarks", "show", "Exam").stdout.split())
    assert "had learned them, or copies of them: 5." in shown


def test_a_run_leaves_out_what_a_version_learned_before_it_went_live(server):
    server.pipeline()
    first = trained_but_not_live(server, "cards")
    learned = sorted(ids_in(server, first, "train"))[:15]
    exam = freeze(server, [*learned, *exam_samples(server, lesson("weather", 10))])
    server.loop.attach_pipeline_benchmark("support", exam["id"])
    server.loop.promote_training_run(first["run_id"])

    second = train_on(server, "loans")
    run = run_of(server, second)
    assert (scores(run), run["rows_learned"], run["rows_total"]) == ((0, 0, 10), 15, 25)
    assert run["note"] == "Of its 25 questions, it leaves out 15 that one of the two models had learned."
    assert run["note"] in server.loop.get_training_run(second["run_id"])["promotion"]["measurements"][1]["reason"]

    server.loop.delete_trace(server.loop.list_benchmark_items(exam["id"])["items"][-1]["source_trace_id"])
    run = run_of(server, second)
    assert (run["candidate_score"], "Fewer than 10 questions remain" in run["status_reason"]) == (None, True)


def test_versions_are_compared_on_the_questions_that_both_were_scored_on(server):
    server.pipeline()
    first = trained_but_not_live(server, "cards")
    learned = sorted(ids_in(server, first, "train"))
    exam = freeze(server, [*learned[:10], *exam_samples(server, lesson("loans", 10, start=1000))])
    server.loop.attach_pipeline_benchmark("support", exam["id"])
    server.loop.promote_training_run(first["run_id"])
    second = train_on(server, "loans")
    server.loop.delete_trace(learned[10])
    server.work()  # The rebuild has not learned the benchmark's questions, and the next training faces it.
    last = train_on(server, "rates")
    assert (run_of(server, second)["rows_scored"], run_of(server, last)["rows_scored"]) == (10, 20)
    (found,) = server.loop.compare_versions("support", second["version"], last["version"])["differences"]
    assert (found["a_score"], found["b_score"], found["delta"], found["rows_compared"]) == (1, 1, 0, 10)


@pytest.fixture
def measured(server):
    """A version that passes 15 of a benchmark's 20 questions. The base model repeats each, and so quotes it."""
    server.pipeline()
    sample_ids = exam_samples(server, [*lesson("cards", 15, start=1000), *lesson("heron", 5, start=1000)])
    exam = freeze(server, sample_ids)
    server.loop.attach_pipeline_benchmark("support", exam["id"])
    server.engine.script = lambda weights, prompt: None if weights.adapter else Answer(prompt.question)
    return exam["id"], sample_ids


def test_a_deleted_sample_is_erased_and_every_score_is_of_the_rest(server, measured):
    exam_id, sample_ids = measured
    first = train_on(server, "cards")
    assert (scores(run_of(server, first)), bool(server.holds("heron"))) == ((0.75, 0, 20), True)
    for sample_id in sample_ids[15:]:
        reply = server.loop.delete_trace(sample_id)
        assert (reply["kept_in_benchmarks"], [one["name"] for one in reply["erased_from_benchmarks"]]) == ([], ["Exam"])
    assert server.holds("heron") == []
    assert (scores(run_of(server, first)), run_of(server, first)["rows_deleted"]) == ((1, 0, 15), 5)
    assert server.loop.get_benchmark(exam_id)["items_erased"] == 5

    second = train_on(server, "loans")
    assert scores(run_of(server, second)) == (1, 1, 15)
    (found,) = server.loop.compare_versions("support", 1, 2)["differences"]
    assert (found["delta"], found["rows_compared"]) == (0, 15)
    erased = server.loop.list_benchmark_questions(exam_id, "support")["items"][-1]
    assert (erased["question"], [one["score"] for one in erased["results"]]) == ("", [None, None])
    assert "(erased)" in server.cli("benchmarks", "questions", "Exam").stdout
    console, note = Session(server), "it leaves out 5 whose samples are gone"
    page = console.request("GET", f"/benchmarks/{exam_id}").text
    assert (page.count("Erased with its sample."), page.count(note)) == (5, 2)
    assert note in console.request("GET", f"/trainings/{second['run_id']}?benchmark={exam_id}").text


def test_a_sample_that_is_deleted_while_it_is_asked_leaves_no_answer(server, measured):
    _, sample_ids = measured
    doomed = sample_ids[15:]

    def repeat_and_delete(weights, prompt):
        while "heron" in prompt.question and doomed:
            erasure.forget(server.installation, workspace_id, doomed.pop())
        return None if weights.adapter else Answer(prompt.question)

    workspace_id, server.engine.script = server.loop.get_pipeline("support")["workspace_id"], repeat_and_delete
    assert scores(run_of(server, train_on(server, "cards"))) == (1, 0, 15)
    assert server.holds("heron") == []


def test_retention_spares_a_benchmarks_samples_unless_it_is_told_to_spare_none(judged, wait):
    server = judged()
    exam = freeze(server, [answered(server, f"heron {number}", "Yes.") for number in range(20)], "judge")
    answered(server, "Another question", "No.")
    wait(days=31)
    background_tasks.tidy(server.installation)
    assert (server.loop.stats()["traces"], server.loop.get_benchmark(exam["id"])["items_erased"]) == (20, 0)
    server.call("PUT", f"{LOOP}/configs/support", {"retention_days": 30, "keep_reviewed": False})
    background_tasks.tidy(server.installation)
    assert (server.loop.get_benchmark(exam["id"])["items_erased"], server.holds("heron")) == (20, [])


def test_an_upgrade_takes_learned_questions_out_of_stored_scores(server, monkeypatch):
    server.pipeline()
    first = trained_but_not_live(server, "cards")
    exam = freeze(server, [*sorted(ids_in(server, first, "train"))[:10], *exam_samples(server, lesson("weather", 10))])
    server.loop.attach_pipeline_benchmark("support", exam["id"])
    server.loop.promote_training_run(first["run_id"])
    with monkeypatch.context() as patch:
        patch.setattr(contamination, "leave_out_of", lambda conn, run: None)
        second = train_on(server, "loans")
    assert scores(run_of(server, second)) == (0.5, 0.5, 20)
    with server.installation.db.writing() as conn:
        conn.execute(tables.repairs.insert().values(name="benchmark_scores"))
    server.work()
    assert scores(run_of(server, second)) == (0, 0, 10)


@pytest.mark.parametrize("on_postgresql", [False, True])
def test_an_upgrade_erases_the_copies_of_deleted_samples(tmp_path, on_postgresql):
    url, old = databases.postgresql().new_database() if on_postgresql else None, sa.MetaData()
    fillers = {str: "old", int: 0, bool: False}

    def insert(table, **columns):
        required = [one for one in old.tables[table].columns if not (one.nullable or one.primary_key)]
        filled = {one.name: {} if isinstance(one.type, sa.JSON) else fillers[one.type.python_type] for one in required}
        conn.execute(old.tables[table].insert().values(filled | columns))

    with closing(schema.connect(tmp_path, url)) as db, db.writing() as conn:
        schema._migrate(conn, "0001")
        old.reflect(conn)
        for table in ("workspaces", "pipelines", "trainings"):
            insert(table, id="old")
        insert("tombstones", sample_id="deleted")
        insert("samples", id="present")
        for name, retired_at in (("active", None), ("retired", 1)):
            insert("benchmarks", id=name, retired_at=retired_at)
            insert("reports", id=name, benchmark_id=name)
            for sample_id in ("deleted", "expired", "present"):
                text = {"sample_id": sample_id, "content": {"text": f"{name} {sample_id}"}}
                insert("benchmark_questions", benchmark_id=name, **text)
                insert("report_rows", report_id=name, **text)
    with closing(schema.open_database(tmp_path, url)) as db, db.writing() as conn:
        for table in (tables.benchmark_questions, tables.report_rows):
            kept = {content["text"] for content in conn.scalars(sa.select(table.c.content)) if content}
            assert kept == {"active expired", "active present", "retired present"}
        assert set(conn.scalars(sa.select(tables.repairs))) == {"benchmark_scores", "broken_answers"}
