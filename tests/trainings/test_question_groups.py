"""The askings of one question stay on one side of the held-back split."""

from collections import Counter
from unittest.mock import patch

from tests.support.lessons import ids_in, state_of, teach, trainings
from tests.support.tickets import asked, ticket
from tuneloop.prompts import questions
from tuneloop.trainings.sample_index.question_groups import MAX_WORDINGS

DATED = ("Today is {day}. {asking}.", "From: {name}\n{question}")
FLOORS = {"first_train": 40, "new_samples": 20, "held_back": 30}


def teach_askings(server, numbers, seeds, wording=str):
    """Returns the number of each sample's ticket."""
    pairs = [(number, seed) for number in numbers for seed in seeds]
    answer = {"role": "assistant", "content": "billing"}
    rows = [{"messages": [*asked(DATED, wording(ticket(n)), seed).messages, answer]} for n, seed in pairs]
    return dict(zip(teach(server, rows), (number for number, _ in pairs), strict=True))


def sides(server, ticket_of):
    """The tickets that the last training tested on, and those that any trained on."""
    server.work()
    trained = {ticket_of[one] for training in trainings(server) for one in ids_in(server, training, "train")}
    return {ticket_of[one] for one in ids_in(server, trainings(server)[-1], "held_back")}, trained


def train_again(server):
    server.request("POST", "/api/loop/pipelines/support/run")
    server.work()
    assert len(trainings(server)) == 2


def lose_index(server):
    server.installation.sample_indexes.popitem()[1].delete()


def test_later_askings_and_near_duplicates_follow_the_first(serve):
    server = serve(floors=FLOORS)
    server.pipeline()
    ticket_of = teach_askings(server, range(40), range(3))
    tested, trained = sides(server, ticket_of)
    assert (len(tested), len(trained), tested & trained) == (10, 30, set())

    lose_index(server)
    ticket_of |= teach_askings(server, range(40), [3], lambda text: f"Hi, {text.upper()[:-1]}!")
    train_again(server)
    assert sides(server, ticket_of) == (tested, trained)


def test_a_held_back_question_that_an_earlier_release_trained_on_stops_counting(serve):
    server = serve(floors=FLOORS)
    server.pipeline()
    with patch.object(questions, "learn", return_value=None):
        ticket_of = teach_askings(server, range(40), range(3))
        tested, trained = sides(server, ticket_of)
    leaked = next(one for one in ids_in(server, trainings(server)[0], "held_back") if ticket_of[one] in trained)

    lose_index(server)
    ticket_of |= teach_askings(server, range(40, 100), [0])
    train_again(server)
    tested, trained = sides(server, ticket_of)
    assert not tested & trained
    assert len(ids_in(server, trainings(server)[-1], "held_back")) >= FLOORS["held_back"]
    assert state_of(server, leaked)["state"] == "left_out"


def test_small_steps_make_no_chain_and_the_index_keeps_nothing_of_deleted_samples(server):
    server.pipeline(enabled=False)
    text = " ".join(map(ticket, range(20))).split()
    steps = (" ".join(text[n : n + 9]) for n in range(40))
    ids = list(teach_askings(server, range(40), [0], lambda _: next(steps)))
    server.loop.get_pipeline("support")
    (index,) = server.installation.sample_indexes.values()
    with index.held():
        sizes = Counter(index.questions(ids).values())
    assert sizes.total() == 40
    assert 1 < max(sizes.values()) <= MAX_WORDINGS

    for sample_id in ids:
        server.loop.delete_trace(sample_id)
    server.loop.get_pipeline("support")
    with index.held():
        assert index.value("SELECT (SELECT count(*) FROM questions) + (SELECT count(*) FROM bands)") == 0
