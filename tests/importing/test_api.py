import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tuneloop.prompts.conversation import Answer, Message, Prompt, tool_call
from tuneloop.providers.formats import broken_answers
from tuneloop.samples import answer_validation, capture, records
from tuneloop.samples.feedback import NewFeedback
from tuneloop.store.tables import datasets


def pair(number, **more):
    return {"question": f"Question {number}?", "answer": f"Answer {number}"} | more


def counts(reply):
    return [reply[name] for name in ("imported", "already_present", "reviewed", "needs_review", "refused")]


def verdicts(server, sample_id):
    return [signal["verdict"] for signal in server.loop.list_signals(sample_id)]


def test_the_reply_accounts_for_every_row(server):
    pipeline = server.pipeline()
    unwanted = {"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a", "weight": 0}]}
    rows = [pair(1), {"text": "Prose."}, pair(3, label=False), {"question": "Mail ada@example.org?"}, 5]
    rows += [{"text": "More prose."}, pair(7, answer="a" * capture.MAX_SAMPLE_BYTES), unwanted]
    reply = server.loop.import_into_pipeline(
        pipeline["rule_id"], rows, default_feedback="good", row_offset=100, labels=["May"], attributes={"team": "north"}
    )
    assert counts(reply) == [4, 0, 2, 2, 4]
    assert reply["by_shape"] == {"question_answer": 2, "question_only": 1, "openai_chat": 1}
    refused = {reason["code"]: reason["rows"] for reason in reply["refused_reasons"]}
    assert refused == {"PROSE": [102, 106], "NOT_AN_OBJECT": [105], "TOO_LARGE": [107]}
    assert [verdicts(server, sample_id) for sample_id in reply["trace_ids"]] == [["accepted"], ["rejected"], [], []]
    for by in ({"label": "support"}, {"label": "may"}, {"attributes": {"team": "north"}}, {"origin": "imported"}):
        assert [sample["id"] for sample in server.loop.list_traces(**by)["traces"]] == reply["trace_ids"][::-1]
    assert not server.holds("ada@example.org")


def test_only_a_repeated_import_id_place_and_text_make_a_retry(server):
    rows = [pair(1), pair(1), pair(2)]
    first = server.loop.import_rows("files", rows)
    again = {"import_id": first["import_id"]}
    reordered = [dict(reversed(row.items())) for row in rows]
    assert counts(first) == [3, 0, 0, 3, 0]
    assert counts(server.loop.import_rows("files", reordered, **again)) == [0, 3, 0, 0, 0]
    assert counts(server.loop.import_rows("files", [pair(2), pair(2)], row_offset=2, **again)) == [1, 1, 0, 1, 0]
    assert server.loop.import_rows("files", [pair(9)], **again)["imported"] == 1
    assert server.loop.import_rows("files", rows)["imported"] == 3


def test_a_row_id_is_the_row_and_a_retry_undoes_no_deletion(server):
    kept, deleted = server.loop.import_rows("files", [pair(1), pair(2)], row_ids=["a", "b"])["trace_ids"]
    server.loop.delete_trace(deleted)
    reply = server.loop.import_rows("files", [pair(2), pair(9, label=True)], row_ids=["b", "a"])
    assert counts(reply) == [0, 2, 0, 0, 0]
    (sample,) = server.loop.list_traces()["traces"]
    assert (sample["id"], sample["completion"], verdicts(server, kept)) == (kept, "Answer 1", [])


def test_a_retry_brings_new_verdicts_but_never_overrules_a_person(server):
    def send(rows, **more):
        return server.call("POST", "/api/loop/import", {"source": "s", "rows": rows, "row_ids": list("abcd")} | more)

    ids = send([pair(1), pair(2, label=True), pair(3, label=True), pair(4, label=False)])["trace_ids"]
    server.loop.upvote(ids[2])
    rows = [pair(1), pair(2, label=False), pair(3, label=False), pair(4)]
    assert [send(rows, default_feedback="good")["reviewed"] for _ in range(2)] == [2, 0]
    assert [verdicts(server, sample_id)[-1] for sample_id in ids] == ["accepted", "rejected", "accepted", "rejected"]
    assert server.loop.list_traces(signal="good")["total"] == 2


def test_a_faulty_call_stores_nothing(server):
    bodies = [
        ({"rows": [pair(1)] * 5001}, 413, "TOO_MANY_ROWS"),
        ({"rows": []}, 400, "INVALID_REQUEST"),
        ({"rows": [pair(1), pair(2)], "row_ids": ["a", "a"]}, 400, "INVALID_REQUEST"),
        ({"rows": [pair(1), pair(2)], "row_ids": ["a"]}, 400, "INVALID_REQUEST"),
        ({"rows": [pair(1)], "labels": ["no spaces"]}, 400, "INVALID_REQUEST"),
    ]
    for body, status, code in bodies:
        reply = server.request("POST", "/api/loop/import", {"source": "files", "import_id": "mine"} | body)
        assert (reply.status_code, reply.json()["error"]["code"], reply.json()["import_id"]) == (status, code, "mine")
    assert server.request("POST", "/api/loop/pipelines/nobody/import", {"rows": [pair(1)]}).status_code == 404
    assert server.loop.list_traces()["total"] == 0


def test_an_export_is_oldest_first_across_pages_and_stops_at_the_limit(server):
    server.loop.import_rows("files", [pair(f"{n}\u2028") for n in range(450)], labels=["all"])
    dataset_id = server.loop.create_dataset("All", tags=["all"])["id"]
    export = server.loop.export_dataset(dataset_id)
    assert [line["messages"][1]["content"] for line in export["lines"]] == [f"Answer {n}\u2028" for n in range(450)]
    assert (len(export["jsonl"].splitlines()), export["stored_elsewhere"]) == (450, 0)
    assert server.loop.export_dataset(dataset_id, limit=2)["lines"] == export["lines"][:2]


LOOKS_LIKE_MORE = [
    '{"role": "assistant", "content": "x"}',
    '[{"role": "user"',
    "true",
    "null",
    '"x"',
    "Hi ada@example.org",
]
TEXTS = st.text(min_size=1, max_size=8).map("x".__add__) | st.sampled_from(LOOKS_LIKE_MORE)
ARGUMENTS = st.dictionaries(st.sampled_from("ab"), TEXTS | st.none()) | st.just("{cut")
CALLS = st.lists(st.builds(tool_call, st.sampled_from(["find", "book"]), ARGUMENTS, st.just("c1")), max_size=2)
ANSWERS = st.builds(Answer, TEXTS | st.just(""), CALLS)
MESSAGES = (
    st.builds(Message, role=st.sampled_from(["system", "user"]), content=TEXTS)
    | st.builds(Message, role=st.just("tool"), content=TEXTS, tool_call_id=st.just("c1"))
    | st.just(Message(role="user", content="", omitted=["image_url"]))
    | ANSWERS.filter(bool).map(Answer.to_message)
)
PROMPTS = st.builds(
    Prompt,
    st.lists(MESSAGES, min_size=1, max_size=3),
    st.sampled_from([None, [{"type": "function", "function": {"name": "find", "parameters": {"default": None}}}]]),
    st.sampled_from([None, "required", {"type": "function", "function": {"name": "find"}}]),
    st.sampled_from([None, {"type": "json_object"}]),
)
FEEDBACK = (
    st.none()
    | st.builds(NewFeedback, st.sampled_from(["good", "bad"]), reason=st.sampled_from([None, "too curt"]))
    | st.builds(NewFeedback, st.sampled_from(["corrected", "gold"]), ANSWERS.filter(bool))
)


def can_be_stored(case):
    prompt, answer, feedback, _ = case
    if feedback and feedback.correction:
        return answer_validation.is_usable(prompt, answer, feedback.correction)
    if feedback and feedback.verdict == "bad":
        return True
    return (answer or not feedback) and not broken_answers.why_broken(prompt, answer)


CASES = st.tuples(PROMPTS, ANSWERS, FEEDBACK, st.sampled_from([None, "007"])).filter(can_be_stored)


def essence(sample):
    said = [(given.verdict, given.correction, given.reason) for given in sample.feedback]
    return sample.prompt, sample.answer, sample.conversation_id, sample.model, sample.feedback_status, said


@pytest.mark.slow
def test_an_export_imports_back_the_same(server):
    installation, rounds = server.installation, itertools.count()
    dataset_id = server.loop.create_dataset("Latest")["id"]
    with installation.db.reading() as conn:
        workspace_id = conn.execute(datasets.select()).one().workspace_id

    @settings(max_examples=30)
    @given(st.lists(CASES, min_size=4, max_size=10))
    def round_trip(cases):
        tag = f"round-{next(rounds)}"
        originals = [
            capture.NewSample(workspace_id, "app", *case[:2], feedback=case[2], conversation_id=case[3], tags=[tag])
            for case in cases
        ]
        with installation.db.writing() as conn:
            ids = capture.insert(
                conn, [capture.prepare(installation.redactor, installation.secret, new) for new in originals]
            )
        server.loop.update_dataset(dataset_id, tags=[tag])
        reply = server.loop.import_rows("copy", server.loop.export_dataset(dataset_id)["lines"])
        assert reply["refused_rows"] == []
        with installation.db.reading() as conn:
            found = records.by_ids(conn, ids + reply["trace_ids"])
        assert [essence(found[one]) for one in reply["trace_ids"]] == [essence(found[one]) for one in ids]

    round_trip()
