"""Tags, search, datasets and stats."""

from datetime import timedelta

import pytest

from tests.support.lessons import lesson, teach
from tests.support.samples import capture, error_of, listed
from tuneloop.base import clock
from tuneloop.samples import actions
from tuneloop.samples.records import JudgeScore

GOOD, BAD = {"verdict": "good"}, {"verdict": "bad"}


def test_a_parent_selects_its_children_until_it_is_taken_away(server):
    child, orphan = capture(server), capture(server, labels=["refunds"])
    server.loop.label(child, [" Refunds "], parent="Billing")
    server.loop.label(child, ["refunds"])
    assert (listed(server, label="billing"), listed(server, label="REFUNDS")) == ([child], [orphan, child])
    assert server.loop.list_labels() == [
        {"key": "tag", "label": "refunds", "traces": 2, "parent": None, "parents": [{"parent": "billing", "traces": 1}]}
    ]
    server.loop.label(child, ["refunds"], parent="")
    assert listed(server, label="billing") == []
    server.loop.unlabel(child, "Refunds")
    assert listed(server, unlabelled=True) == [child]
    assert error_of(server.request("DELETE", f"/api/loop/traces/{child}/labels/refunds")) == (404, "NOT_FOUND")


def test_an_attribute_has_one_value_and_matches_within_its_key(server):
    sample_id = capture(server, labels=["support"])
    server.loop.set_attributes(sample_id, {"team": "Sales", "page": "a/b:c,d"})
    server.loop.set_attributes(sample_id, {"Team": "support"})
    assert listed(server, attributes={"team": "support", "page": "a/b:c,d"}) == [sample_id]
    for attributes in ({"team": "Sales"}, {"source": "support"}, {"team": "support", "page": "a"}):
        assert listed(server, attributes=attributes) == []
    left = server.loop.unlabel(sample_id, "a/b:c,d", key="page")["labels"]
    assert [(one["key"], one["label"]) for one in left] == [("tag", "support"), ("team", "support")]


def test_search_is_literal_and_ignores_case_in_every_script(server):
    searches = {
        "Die Größe": ["GRÖSSE", "größe"],
        "ΟΔΥΣΣΕΎΣ": ["οδυσσεύς", "ΥΣΣ"],
        "Возврат": ["вОЗВРАТ"],
        "İSTANBUL ılık": ["istanbul", "ILIK"],
        "cafe\u0301 返品 🙂🙂": ["CAFÉ", "返品", "🙂🙂"],
        "100% lost_parcel a/b c\\d": ["100%", "t_p", "a/b", "c\\d"],
        '\' OR "1"="1': ["' OR \""],
        "nul\0here": ["l\0h"],
    }
    capture(server, "1000 lostXparcel ab cd")
    ids = {text: capture(server, text) for text in searches}
    for text, queries in searches.items():
        for query in queries:
            assert listed(server, q=query) == [ids[text]], query
    assert listed(server, q="%%") == listed(server, q="__") == listed(server, q="role") == []
    call = {"function": {"name": "find_shop", "arguments": '{"city": "K\\u00f6ln"}'}}
    calling = capture(server, completion="Looking", tool_calls=[call])
    assert listed(server, q="KÖLN") == listed(server, q="find_shop") == listed(server, q="looking") == [calling]


def test_search_combines_with_every_filter(server, wait):
    pipeline = server.pipeline("Sales")
    dataset = server.loop.create_dataset("Europe", tags=["eu"])
    ids = {}

    def add(kind, **fields):
        ids[kind] = capture(server, "Größe", **fields)
        return [ids[kind], capture(server, "Other words", **fields)]

    add("early", model="mini", conversation_id="c1")
    wait(days=2)
    add("good", source="sales", feedback=GOOD, attributes={"lang": "de"})
    for kind, score in (("picked", 0.8), ("below_bar", 0.79)):
        for sample_id in add(kind, labels=["eu"]):
            with server.installation.db.writing() as conn:
                actions.record_judge_score(conn, sample_id, JudgeScore(score, "Fine.", {}))
    rows = [{"question": text, "answer": "No", "label": False} for text in ("Größe", "Other words")]
    ids["imported"], _ = server.loop.import_rows("file", rows, labels=["old"])["trace_ids"]
    yesterday = (clock.now() - timedelta(days=1)).isoformat()
    for filters, kinds in (
        ({"deployment_id": "sales"}, "good"),
        ({"conversation_id": "c1"}, "early"),
        ({"model": "mini"}, "early"),
        ({"to_time": yesterday}, "early"),
        ({"from_time": yesterday}, "imported below_bar picked good"),
        ({"origin": "imported"}, "imported"),
        ({"signal": "good"}, "good"),
        ({"signalled": True}, "imported good"),
        ({"unsignalled": True}, "below_bar picked early"),
        ({"label": "eu"}, "below_bar picked"),
        ({"unlabelled": True}, "early"),
        ({"attributes": {"lang": "de"}}, "good"),
        ({"judge": "picked"}, "picked"),
        ({"judge": "below_bar"}, "below_bar"),
        ({"judge": "unscored"}, "early"),
        ({"pipeline": pipeline["rule_id"]}, "good"),
        ({"dataset": dataset["id"], "judge": "picked"}, "picked"),
    ):
        assert listed(server, q="GRÖSSE", **filters) == [ids[kind] for kind in kinds.split()], filters
    page = server.loop.list_traces(q="größe", limit=2, offset=1)
    assert (page["total"], [one["id"] for one in page["traces"]]) == (5, [ids["below_bar"], ids["picked"]])
    assert [server.loop.list_traces(q="größe", offset=offset)["total"] for offset in (0, 4, 9)] == [5, 5, 5]


def test_a_dataset_is_evaluated_whenever_it_is_read(server, wait):
    dataset = server.loop.create_dataset("Größe", tags=["a", "b"])
    assert dataset["samples"] == 0
    both = capture(server, labels=["a", "b"], model="mini", feedback=GOOD)
    first_day = server.loop.get_trace(both)["created_at"][:10]
    wait(days=1)
    one = capture(server, labels=["a"], feedback=BAD)
    capture(server)
    for change, expected in (
        ({}, [one, both]),
        ({"match": "all"}, [both]),
        ({"match": "any", "feedback": ["bad", "unreviewed"]}, [one]),
        ({"feedback": [], "model": "mini"}, [both]),
        ({"model": None, "origin": "imported"}, []),
        ({"origin": None, "from_time": first_day, "to_time": first_day}, [both]),
        ({"to_time": None}, [one, both]),
    ):
        assert server.loop.update_dataset(dataset["id"], **change)["samples"] == len(expected), change
        assert listed(server, dataset=dataset["id"]) == expected
    assert server.loop.list_datasets(q="GRÖSS")["total"] == 1

    path = f"/api/loop/datasets/{dataset['id']}"
    assert error_of(server.request("PUT", path, {"expected_revision": 1})) == (409, "REVISION_MISMATCH")
    assert error_of(server.request("PUT", path, {"to": "2001-01-01"})) == (400, "INVALID_REQUEST")
    assert error_of(server.request("POST", "/api/loop/datasets", {"name": "GRÖSSE"})) == (409, "DATASET_NAME_TAKEN")


@pytest.mark.slow
def test_a_dataset_knows_its_pipelines_and_leaves_its_samples(server):
    server.pipeline("Feeder", enabled=False)
    ids = teach(server, lesson("refund", 90, start=100), "feeder")
    dataset = server.loop.create_dataset("Fed", tags=["feeder"])
    learner = server.pipeline("Learner", datasets=[dataset["id"]])
    server.loop.create_benchmark("Frozen", {"kind": "traces", "trace_ids": ids[:20]}, check="exact")
    server.work()
    read = server.loop.get_dataset(dataset["id"])
    assert (read["samples"], read["in_benchmarks"]) == (90, 20)
    assert [(one["pipeline_id"], one["version"]) for one in read["learned_by"]] == [(learner["rule_id"], 1)]
    assert server.loop.delete_dataset(dataset["id"])["removed_from"] == read["used_by"] != []
    assert (len(listed(server)), listed(server, pipeline=learner["rule_id"])) == (90, [])


def test_a_preview_adds_datasets_as_a_pipeline_does(server):
    for tag, model, feedback in (("a", "big", GOOD), ("b", "big", GOOD), ("b", "mini", BAD), ("c", "big", GOOD)):
        capture(server, labels=[tag], model=model, feedback=feedback)
    saved = [server.loop.create_dataset("B", tags=["b"])["id"]]
    assert server.loop.preview_dataset(tags=["a"], datasets=saved) == {
        "samples": 3,
        "feedback_counts": {"good": 2, "corrected": 0, "bad": 1, "unreviewed": 0},
        "in_benchmarks": 0,
        "models": [{"model": "big", "samples": 2}, {"model": "mini", "samples": 1}],
    }
    assert server.loop.preview_dataset(datasets=saved, feedback=["good"])["samples"] == 1
    assert server.loop.preview_dataset()["samples"] == 4


def test_stats_add_up(server, wait):
    server.loop.gold(capture(server, feedback=BAD), "Monday.")
    wait(days=3)
    for feedback in (GOOD, BAD, None):
        capture(server, feedback=feedback)
    server.loop.delete_trace(capture(server, feedback=GOOD))
    server.pipeline(enabled=False)
    stats = server.loop.stats()
    assert [stats[name] for name in ("traces", "signalled_traces", "signals", "samples_recent")] == [4, 3, 4, 3]
    assert stats["feedback"] == {"good": 1, "corrected": 1, "bad": 1, "unreviewed": 1}
    assert (stats["by_verdict"], stats["ready"]) == ({"accepted": 1, "rejected": 2, "gold": 1}, {"sft": 2})
    assert stats["pipelines"] == {"total": 1, "training": 0, "needs_you": 0, "serving": 0, "paused": 1}
    history = server.loop.get_metrics_history()
    assert [(day["corrected"], day["good"]) for day in history["samples"]] == [(1, 0), (0, 1)]
    assert [day["total"] for day in server.loop.get_metrics_history(days=2)["signals"]] == [2]
