"""Which of a job's stored calls become its first audits. These rules are pure.

A threshold holds only if its audits are a fair draw of the calls that the paid model answers.
"""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from tuneloop.takeover import guards

# Under any other route, a version or a template has looked at the call and passed it on.
_UNPICKED_ROUTES = {None, "audit", "shadow", "no_version", "no_threshold"}
_LATER_SHARE = 1 / 3
_SHARE_OF_MANY = 0.2


@dataclass(frozen=True, slots=True)
class StoredCall:
    """A sample with a whole answer, as the draw knows it."""

    id: str
    source: str
    route: str | None
    model: str | None
    called_at: datetime
    question_key: str
    by_paid_model: bool
    was_made: bool  # It was captured, or its log gives its time or its tokens. A row of a table may be made up.
    is_unexpired: bool  # Its source still has all the calls of its age, and not just the reviewed ones.
    came_reviewed: bool
    teaches: bool  # A training could learn it.


def later(calls: Sequence[StoredCall], at_least: int = 1) -> Sequence[StoredCall]:
    return calls[-max(at_least, round(_LATER_SHARE * len(calls))) :]


def unpicked(calls: Sequence[StoredCall]) -> list[StoredCall]:
    """The paid model's calls that nobody chose. A source whose calls mostly came with a verdict was chosen by it."""
    made = [call for call in calls if call.by_paid_model and call.was_made]
    sizes, reviewed = Counter(call.source for call in made), Counter(call.source for call in made if call.came_reviewed)
    whole = (call for call in made if 2 * reviewed[call.source] <= sizes[call.source])
    return [call for call in whole if call.is_unexpired and call.route in _UNPICKED_ROUTES]


def draw(calls: Sequence[StoredCall], max_error: float, to_train_on: int) -> list[StoredCall]:
    """`calls` and the result are oldest first. It leaves `to_train_on` different questions, if there are as many."""
    fair = unpicked(calls)
    # Those that another takeover drew are never trained on, so they cost nothing.
    drawn = {call.id for call in [call for call in fair if call.route == "audit"][-guards.WINDOW :]}
    size = min(guards.MAX_AUDIT_SHARE * len(fair), max(guards.ample(max_error), _SHARE_OF_MANY * len(fair)))
    wanted = max(0, min(int(size), guards.WINDOW) - len(drawn))
    pool = later([call for call in fair if call.route != "audit"], max(1, wanted))
    copies = Counter(call.question_key for call in calls if call.teaches)
    spare = len(copies) - to_train_on
    for call in random.Random(0).sample(pool, min(wanted, len(pool))) if spare > 0 else ():
        copies[call.question_key] -= call.teaches
        spare -= call.teaches and not copies[call.question_key]
        drawn.add(call.id)
        if not spare:
            break
    return [call for call in fair if call.id in drawn]
