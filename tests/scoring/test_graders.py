import pytest

from tests.support.samples import error_of, everything_stored
from tests.support.scoring import DIMENSIONS, LOOP, answered, grader

FANNING_OUT = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {}}


def pattern(text):
    return {"kind": "pattern", "pattern": text}


def schema(shape):
    return {"kind": "json_schema", "schema": shape}


@pytest.mark.slow
def test_a_bad_rule_or_rubric_is_refused_with_the_place_of_its_fault(server):
    rules = [
        (pattern("ab(c[(]"), "BAD_PATTERN", "rule.pattern", "character 3"),
        (pattern("a)b"), "BAD_PATTERN", "rule.pattern", "character 2"),
        (pattern("ab(?=c)"), "BAD_PATTERN", "rule.pattern", "Look-arounds"),
        (pattern(r"(a)\1"), "BAD_PATTERN", "rule.pattern", "character 4"),
        (pattern(r"\pL{1000}" * 99), "BAD_PATTERN", "rule.pattern", "too large"),
        (schema({"properties": {"a": {"type": "text"}}}), "BAD_SCHEMA", "rule.schema.properties.a.type", ""),
        (schema({"items": {"pattern": "("}}), "BAD_PATTERN", "rule.schema.items.pattern", "character 1"),
        (schema({"$ref": f"{server.url}/openapi.json"}), "BAD_SCHEMA", "rule.schema.$ref", "inside"),
        (schema({"$ref": "#"}), "BAD_SCHEMA", "rule.schema", "circle"),
        (schema({"$ref": "#/$defs/d0", "$defs": FANNING_OUT}), "BAD_SCHEMA", "rule.schema", "fan out"),
        (schema({"name": "order", "schema": {"type": "object"}}), "BAD_SCHEMA", "rule.schema", "wraps"),
        ({"kind": "phrases"}, "BAD_GRADER", "rule", "needs a phrase"),
        ({"kind": "phrases", "required": ["No way"], "forbidden": ["way"]}, "BAD_GRADER", "rule.forbidden.0", ""),
    ]
    bodies = [("graders", {"rule": rule}, *rest) for rule, *rest in rules] + [
        ("graders", {"rule": pattern("a"), "when": "*"}, "BAD_PATTERN", "when", "character 1"),
        ("judges", {"dimensions": DIMENSIONS * 2}, "BAD_RUBRIC", "dimensions.2.key", "repeats tone"),
        ("judges", {"dimensions": [{"key": "Reason", "description": "x"}]}, "BAD_RUBRIC", "dimensions.0.key", ""),
        (
            "judges",
            {"dimensions": [{"key": 'a": 1', "description": "x"}]},
            "BAD_RUBRIC",
            "dimensions.0.key",
            "one word",
        ),
    ]
    before = everything_stored(server)
    for route, body, code, place, words in bodies:
        reply = server.request("POST", f"{LOOP}/{route}", {"name": "Mine", **body})
        error = reply.json()["error"]
        assert (error_of(reply), reply.json()["place"], words in error["message"]) == ((422, code), place, True), error
    assert everything_stored(server) == before


def test_a_malformed_body_names_its_field(server):
    for body, start in (
        ({"rule": {"kind": "pattern"}}, "rule.pattern is required"),
        ({"rule": {"kind": "regex"}}, "rule: give an object whose kind is one of phrases, pattern"),
        ({"rule": pattern("a"), "name": "a/b"}, "name stands for"),
    ):
        assert (
            server.request("POST", f"{LOOP}/graders", {"name": "A"} | body).json()["error"]["message"].startswith(start)
        )
    made = grader(server, weight=2, when="a", tags=["eu"])
    edited = server.call("PUT", f"{LOOP}/graders/polite", dict.fromkeys(["weight", "when", "tags", "rule"]))["grader"]
    assert [edited[name] for name in ("weight", "when", "tags", "rule")] == [1, None, [], made["rule"]]


def test_a_preview_tries_a_rule_on_real_samples_and_saves_nothing(server):
    for question, completion in (("Refund?", "Gladly."), ("Refund now!", "No."), ("Hello", "Hi."), ("Refund", None)):
        answered(server, question, completion)
    before = everything_stored(server)
    body = {"rule": {"kind": "phrases", "required": ["gladly"]}, "when": "refund"}
    preview = server.call("POST", f"{LOOP}/graders/preview", body)
    assert [(one["completion"], one["result"]) for one in preview.pop("samples")] == [
        ("Hi.", "skipped"),
        ("No.", "failed"),
        ("Gladly.", "passed"),
    ]
    assert (preview, everything_stored(server)) == ({"passed": 1, "failed": 1, "skipped": 1}, before)


def test_a_grade_is_written_only_where_a_grader_applies_and_is_not_feedback(server):
    grader(server, tags=["eu"], weight=3)
    grader(server, "short", pattern("^.{0,5}$"), tags=["eu"])
    plain, tagged = answered(server, "One?", "No."), answered(server, "Two?", "We gladly will.", labels=["eu"])
    before = everything_stored(server)
    assert server.call("POST", f"{LOOP}/traces/{plain}/grade") == {"graded": False, "grade": None}
    assert everything_stored(server) == before
    grade = server.call("POST", f"{LOOP}/traces/{tagged}/grade")["grade"]
    assert (grade["score"], grade["passed"], grade["dimensions"]) == (0.75, True, {"polite": 1, "short": 0})
    assert (server.loop.get_trace(tagged)["grade"], server.loop.list_traces(unsignalled=True)["total"]) == (grade, 2)
    assert server.call("POST", f"{LOOP}/traces/{plain}/grade", {"grader_ids": ["Short"]})["grade"]["score"] == 1


def test_a_rule_sees_a_made_up_value_where_one_was_redacted(server):
    grader(server, rule=pattern(r"^\S+@\S+$"))
    sample = answered(server, "Where do I write?", "ann.lee@gmail.com")
    assert server.call("POST", f"{LOOP}/traces/{sample}/grade")["grade"]["score"] == 1
    assert server.holds("ann.lee") == []


@pytest.mark.slow
@pytest.mark.parametrize("route", ["graders", "judges"])
def test_editing_and_deleting(judged, route):
    server = judged()
    body = {"rule": pattern("a")} if route == "graders" else {"dimensions": DIMENSIONS}
    (made,) = server.call("POST", f"{LOOP}/{route}", {"name": "Mine", **body}).values()
    path = f"{LOOP}/{route}/{made['id']}"
    assert error_of(server.request("POST", f"{LOOP}/{route}", {"name": "MINE", **body})) == (409, "NAME_TAKEN")
    server.pipeline(test={"graders": ["mine"]} if route == "graders" else {"rubric": "mine"})
    (edited,) = server.call("PUT", path, {"name": "Ours", "expected_revision": 1}).values()
    assert {name for name in made if made[name] != edited[name]} == {"name", "revision", "updated_at", "used_by"}
    assert error_of(server.request("PUT", path, {"expected_revision": 1})) == (409, "REVISION_MISMATCH")
    assert error_of(server.request("DELETE", path)) == (409, "IN_USE")
    server.call("DELETE", f"{LOOP}/pipelines/support")
    server.call("DELETE", path)
    assert server.request("GET", path).status_code == 404
