"""Always giving the commonest answer, which a first version of a `label` or `fields` task has to beat.

The answer is worked out from the training's rows whenever it is needed, and is not stored.
"""

from collections.abc import Callable

from tuneloop.evaluation import majority_baseline, report_search, verdict
from tuneloop.evaluation.judges.scores import Judge, winner_of
from tuneloop.evaluation.reports import Report, Terms
from tuneloop.evaluation.verdict import Verdict
from tuneloop.installation import Installation
from tuneloop.prompts.conversation import Answer
from tuneloop.store.queries import batches
from tuneloop.trainings import rows
from tuneloop.trainings.records import Training

_AT_A_TIME = 64


def applies(installation: Installation, training: Training, test: Report) -> bool:
    """Whether the training has to beat the commonest answer."""
    task = training.plan.task
    if test.faces_commonest:
        return True
    if test.opponent_id or task is None or task.kind == "text":
        return False
    # A job with one answer has nothing to tell apart, so to have learned that answer is all that a test can show.
    with installation.db.reading() as conn:
        answers = {row.right_key for row in rows.of_training(conn, training.id, "train", "practice", "test")}
    return len(answers - {None}) > 1 and (task.kind == "fields" or task.labels > 1)


def answer(installation: Installation, training: Training, terms: Terms) -> Answer:
    """From the rows that it learned, never from those held back. It is empty if none has a right answer."""
    with installation.db.reading() as conn:
        learned = [row for row in rows.of_training(conn, training.id, "train", "practice") if row.right_key]
    right_answers = (
        sample.example(row.feedback_id).answer for row, sample in rows.with_samples(installation.db, learned)
    )
    task = training.plan.task
    return majority_baseline.answer(task.with_rules(terms.fields), right_answers) if task else Answer()


def measure(
    installation: Installation, test: Report, judge: Judge, constant: Answer, before_batch: Callable[[], None]
) -> Verdict:
    """The training, by the scores that its test gave it, against `constant` on the same questions."""
    with installation.db.reading() as conn:
        items = [item for item in report_search.items(conn, test) if item.row.fault != "deleted"]
    cases = {item.row.id: case for item in items if item.row.status == "done" and (case := item.case)}
    scores: dict[int, float] = {}
    for batch in batches(cases, _AT_A_TIME):
        before_batch()
        scored = judge.score([cases[row_id] for row_id in batch], [constant] * len(batch))
        scores |= {row_id: score.value for row_id, score in zip(batch, scored, strict=True) if score}
    judged = []
    for row in (item.row for item in items if item.question):
        ours, theirs = row.candidate_score, scores.get(row.id)
        winner = None if ours is None or theirs is None else winner_of(ours, theirs)
        judged.append(verdict.Row(row.conversation, ours, theirs, winner))
    return verdict.decide(judged)
