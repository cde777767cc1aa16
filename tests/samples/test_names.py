"""A name that one part of a sample gives is stored in no part of it, then or later."""

from tests.support.samples import capture
from tuneloop.samples import records

TRACES = "/api/loop/traces"


def stored(server, sample_id):
    with server.installation.db.reading() as conn:
        return records.by_ids(conn, [sample_id])[sample_id]


def holds(server, *words):
    return [form for word in words for form in (word, word.lower()) if server.holds(form)]


def test_a_name_goes_from_every_part_whichever_gives_it(server):
    sample_id = capture(
        server,
        "Book it for Ngozi Okonkwo, as Nelson Mandela would.",
        completion="Okonkwo is booked.",
        metadata={"customer_name": "Ngozi Okonkwo", "note": "ngozi called"},
        attributes={"for": "Okonkwo"},
    )
    sample = server.loop.get_trace(sample_id)
    assert sample["messages"][0]["content"] == "Book it for [redacted:name], as Nelson Mandela would."
    assert sample["completion"] == "[redacted:name] is booked."
    assert holds(server, "Ngozi", "Okonkwo") == []


def test_later_feedback_and_alternatives_lose_it_and_share_its_stand_in(server):
    sample_id = capture(server, "My name is Ngozi Okonkwo, passport X1234567", metadata={"last_name": "Quansah"})
    correction = {"verdict": "corrected", "correction": "Okonkwo has X1234567, says Paris.", "reason": "Ask Quansah"}
    server.call("POST", f"{TRACES}/{sample_id}/signals", correction)
    alternative = {"completion": "It is for Ngozi.", "score": 0.5, "reason": "Okonkwo is missing"}
    server.call("POST", f"{TRACES}/{sample_id}/candidates", alternative)
    assert holds(server, "Ngozi", "Okonkwo", "Quansah", "X1234567") == []

    sample = stored(server, sample_id)
    example, (other,) = sample.reviewed(), sample.alternatives
    first, last, _, passport = example.prompt.question.removeprefix("My name is ").replace(",", "").split()
    assert example.answer.text == f"{last} has {passport}, says Paris."
    assert sample.filled(other.answer, other.marks).text == f"It is for {first}."


def test_a_name_that_a_correction_gives_is_known_to_what_follows(server):
    sample_id = capture(server)
    server.loop.correct(sample_id, "Dear Ms. Okonkwo, it has left.")
    server.call("POST", f"{TRACES}/{sample_id}/candidates", {"completion": "Okonkwo has it."})
    assert holds(server, "Okonkwo") == []


def test_an_imported_rows_correction_gives_a_name_to_its_question(server):
    row = {"question": "Where is the parcel of Okonkwo?", "answer": "Lost.", "correction": "Dear Ms. Okonkwo, here."}
    (sample_id,) = server.loop.import_rows("files", [row])["trace_ids"]
    example = stored(server, sample_id).reviewed()
    assert example.answer.text == f"Dear Ms. {example.prompt.question.split()[-1].rstrip('?')}, here."
    assert holds(server, "Okonkwo") == []


def test_a_name_stays_in_a_sample_that_only_talks_about_it(server):
    capture(server, "My name is Marie Curie")
    sample_id = capture(server, "Who found radium?", completion="Marie Curie")
    assert server.loop.get_trace(sample_id)["completion"] == "Marie Curie"


def test_a_correction_in_an_exported_row_loses_it(server):
    server.pipeline("parcels")
    sample_id = capture(server, "My name is Ngozi Okonkwo", labels=["parcels"])
    row = {"sample_id": sample_id, "question": "My name is [redacted:name]", "answer": "On its way."}
    server.loop.import_into_pipeline("parcels", [row | {"correction": "Okonkwo has it."}])
    example = stored(server, sample_id).reviewed()
    assert example.answer.text == f"{example.prompt.question.split()[-1]} has it."
    assert holds(server, "Okonkwo") == []
