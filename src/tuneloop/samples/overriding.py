"""Whether new feedback takes the place of what a sample has. Nobody replaces a correction without having seen it."""

from tuneloop.base.errors import Conflict
from tuneloop.samples.feedback import Feedback, Giver, Standing
from tuneloop.samples.records import Sample


class Corrected(Conflict):
    default_code = "ALREADY_CORRECTED"

    def __init__(self, correction: Feedback) -> None:
        super().__init__(
            "This sample has a correction, which this feedback would replace, so nothing was stored. "
            "Read the correction, and to replace it send its ID as replaces."
        )
        self.correction = correction


def decides(sample: Sample, new: Feedback, replaces: str | None) -> bool:
    """False for feedback that is only kept on record. Raises `Corrected` for a reviewer who has to look first.

    `replaces` is the ID of the correction that the giver saw, empty if they saw none, and None if they do not say.
    """
    from_app = new.given_by == "app"
    if from_app and not new.correction and any(one.given_by != "app" for one in sample.feedback):
        return False
    held = sample.feedback[-1] if sample.feedback else None
    if held is None or held.correction is None or replaces == held.id:
        return True
    is_their_own = held.key_id is not None and (new.key_id, new.author) == (held.key_id, held.author)
    if is_their_own and (new.correction or not from_app):
        return True  # Whoever wrote it has seen it.
    if from_app:
        return False  # An app has nobody to show the correction to.
    taught = (new.correction, new.marks) if new.correction else (sample.answer, sample.answer_marks)
    if new.verdict != "bad" and taught == (held.correction, held.marks):
        return True
    if new.verdict == "bad" and replaces is None:
        return False  # The correction says so already.
    raise Corrected(held)


def authority(standing: Standing, given_by: Giver | None) -> int:
    """Among copies of a question, the one with the most counts. Whoever judges one copy does not see the others."""
    if standing == "unreviewed":
        return 0
    return 1 + 2 * (standing == "corrected") + (given_by != "app")
