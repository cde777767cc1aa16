"""Every method of the Run BiOS client's `loop` works, and returns what its type declares."""

import inspect
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import pytest
from bios.loop import Loop

from tests.support.lessons import SECOND_MODEL, learn_again, lesson, teach, train_on, trainings, user
from tuneloop.base.errors import Invalid
from tuneloop.models.catalogue import DEFAULT_MODEL

pytestmark = pytest.mark.slow


def departures(value, declared, place):
    kind, inner = get_origin(declared), get_args(declared)
    if kind is Union:
        yield from min((list(departures(value, option, place)) for option in inner), key=len)
    elif is_typeddict(declared) and isinstance(value, dict):
        yield from (f"{place} lacks {name}" for name in declared.__required_keys__ - value.keys())
        for name, field in get_type_hints(declared).items():
            if name in value:
                yield from departures(value[name], field, f"{place}.{name}")
    elif kind in (list, dict) and isinstance(value, kind):
        for item in value.values() if kind is dict else value:
            yield from departures(item, inner[-1], f"{place}[]")
    elif not (
        declared is Any
        or (value in inner if kind is Literal else type(value) in {float: (int, float)}.get(declared, (declared,)))
    ):
        yield f"{place} is {value!r:.50}, not {declared}"


class Checked:
    def __init__(self, loop):
        self._loop, self.called = loop, set()

    def __getattr__(self, name):
        def call(*args, **kwargs):
            reply = getattr(self._loop, name)(*args, **kwargs)
            assert list(departures(reply, get_type_hints(getattr(Loop, name))["return"], name)) == []
            self.called.add(name)
            return reply

        return call


def test_the_check_notices_a_departure():
    declared = get_type_hints(Loop.list_training_runs)["return"]
    assert len(list(departures({"runs": [7], "total": None}, declared, "reply"))) == 2


def test_every_method(server):
    loop = server.loop = Checked(server.loop)
    use_samples(loop)
    dataset_id = loop.create_dataset("Extra", tags=["extra"], from_time="2020-01-01T00:00:00Z")["id"]
    assert loop.update_dataset(dataset_id, match="all", from_time=None)["revision"] == 2
    assert DEFAULT_MODEL in [model["id"] for model in loop.list_models()["models"]]
    options = {"holdout": {"percent": 20}, "promotion": {"policy": "manual"}, "datasets": [dataset_id]}
    pipeline_id = loop.create_pipeline("Support", {"id": DEFAULT_MODEL}, **options)["pipeline"]["rule_id"]
    exam = loop.import_rows("exams", [one | {"label": True} for one in lesson("loans", 20, 500)])["trace_ids"]
    benchmark_id = loop.create_benchmark("Exam", {"kind": "traces", "trace_ids": exam})["id"]
    loop.attach_pipeline_benchmark(pipeline_id, benchmark_id)
    loop.move_pipeline_benchmark(pipeline_id, benchmark_id, 1)

    def read_everything():
        for read in (
            loop.list_pipelines,
            loop.list_training_runs,
            loop.stats,
            loop.list_datasets,
            loop.list_benchmarks,
        ):
            read()
        for read in (loop.get_pipeline, loop.get_metrics_history, loop.list_pipeline_benchmarks, loop.compare_versions):
            read(pipeline_id)
        for read in (loop.get_benchmark, loop.list_benchmark_items, loop.get_benchmark_history):
            read(benchmark_id)
        loop.list_benchmark_questions(benchmark_id, pipeline_id)
        for training in trainings(server):
            loop.get_training_curve(training["run_id"])
            loop.compare_attempts(pipeline_id, trainings(server)[0]["run_id"], training["run_id"])
            for run in loop.get_training_run(training["run_id"])["benchmark_runs"]:
                loop.list_benchmark_run_items(loop.get_benchmark_run(run["run_id"])["id"])
            if training["evaluation_id"]:
                loop.list_evaluation_items(loop.get_evaluation(training["evaluation_id"])["id"])

    taught = teach(server, lesson("cards", 100))
    queued = loop.run_pipeline(pipeline_id)["pipeline"]["active_run"]["run_id"]
    read_everything()
    assert loop.cancel_training_run(queued, "not now")["run"]["state"] == "cancelled"

    server.engine.script = lambda weights, prompt: Invalid("Too long.")
    first = loop.run_pipeline(pipeline_id)["pipeline"]["active_run"]["run_id"]
    server.work()
    read_everything()
    learn_again(server)
    loop.retest_training_run(first)
    server.work()
    read_everything()
    assert loop.promote_training_run(first)["run"]["version_no"] == 1
    assert loop.chat("support", user("cards")).answer == "about_cards"
    loop.use_live_deployment(pipeline_id, loop.live_deployments(pipeline_id)["current_deployment_id"])

    assert loop.reject_training_run(train_on(server, "fees")["run_id"])["run"]["decision"] == "rejected"
    loop.update_pipeline(pipeline_id, promotion={"policy": "holdout"}, challenger_model={"id": SECOND_MODEL})
    train_on(server, "loans")
    assert loop.compare_versions(pipeline_id, 1, 2)["differences"][0]["delta"] == 1
    loop.rollback_training_run(trainings(server)[-2]["run_id"])
    assert loop.get_trace_pipelines(taught[0])["pipelines"]
    for sample_id in [*taught[:10], exam[0]]:
        loop.delete_trace(sample_id)
    read_everything()

    assert loop.get_dataset(dataset_id)["learned_by_total"] == 4
    assert len(loop.export_dataset(dataset_id)["lines"]) == loop.preview_dataset(tags=["extra"])["samples"] == 1
    loop.delete_dataset(dataset_id)
    loop.remove_pipeline_benchmark(pipeline_id, benchmark_id)
    loop.retire_benchmark(benchmark_id)
    read_everything()
    loop.delete_pipeline(pipeline_id)
    assert loop.called == {name for name, _ in inspect.getmembers(Loop, inspect.isfunction) if not name.startswith("_")}


def use_samples(loop):
    loop.set_config("helpdesk", enabled=True)
    assert loop.get_config("helpdesk") in loop.list_configs()
    sample_id = loop.capture("helpdesk", "teacher", user("hello"), "hi")["trace_id"]
    loop.upvote(sample_id)
    loop.correct(sample_id, "Hello")
    loop.gold(sample_id, "Hello!")
    loop.signal(sample_id, "good", labels=["extra"])
    assert "signal" in loop.signal_many([{"trace_id": sample_id, "verdict": "good"}])[0]
    loop.downvote(sample_id)
    assert len(loop.list_signals(sample_id)) == 6
    loop.label(sample_id, ["spare"])
    loop.set_attributes(sample_id, {"language": "en"})
    loop.unlabel(sample_id, "spare")
    assert len(loop.list_labels()) == len(loop.get_trace(sample_id)["labels"]) == 2
    assert loop.list_traces(label="extra")["total"] == 1
