"""A fair test on held-back questions of which some are there because a version passed them on. These rules are pure.

A takeover keeps the calls that its version is sure of, so only the others get a paid answer and can be held back. On
those, an equally good model wins most of the disagreements, and it loses as many on the kept calls, which nobody sees.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

# Questions are grouped by the opponent's confidence, with this many in each group that were not passed on.
_GROUP_SIZE = 10
_MIN_GROUPS = 3
# Disagreements are rare where the opponent is sure, and weigh the most. So seeing none must not pass for certainty.
_UNSEEN_DISAGREEMENTS = 2
_CONTINUITY_CORRECTION = 0.25  # Half of a typical weight.
# Of the disagreements on questions that were passed on. Equal encoders won 50 to 77%, the more the fewer were.
_EQUAL_WIN_RATE = 0.75


@dataclass(frozen=True)
class Vote:
    """The outcome of one question."""

    conversation: str
    lead: int  # 1 where the candidate won, -1 where the opponent did, and otherwise 0.
    was_passed_on: bool
    opponent_confidence: float | None


def chance_of_lead(votes: Sequence[Vote]) -> float:
    """The one-sided p-value of the candidate's lead over all calls, kept ones included.

    Each group of questions weighs as much as those of them that were not passed on, which are a fair sample. With too
    few of those, the candidate has to win more often than an equal model could.
    """
    leads: dict[str, float] = defaultdict(float)
    if sum(not vote.was_passed_on for vote in votes) < _MIN_GROUPS * _GROUP_SIZE:
        for vote in votes:
            leads[vote.conversation] += vote.lead
        return _chance_of_wins(sum(lead > 0 for lead in leads.values()), sum(map(bool, leads.values())))
    for group in _groups(votes):
        weight = sum(not vote.was_passed_on for vote in group) / len(group)
        for vote in group:
            leads[vote.conversation] += weight * vote.lead
    variance = sum(lead**2 for lead in leads.values()) + _UNSEEN_DISAGREEMENTS
    return 1 - NormalDist().cdf((sum(leads.values()) - _CONTINUITY_CORRECTION) / math.sqrt(variance))


def _groups(votes: Sequence[Vote]) -> Iterator[list[Vote]]:
    group, fair = list[Vote](), 0
    for vote in sorted(
        votes, key=lambda one: -math.inf if one.opponent_confidence is None else one.opponent_confidence
    ):
        if fair == _GROUP_SIZE and not vote.was_passed_on:
            yield group
            group, fair = [], 0
        group.append(vote)
        fair += not vote.was_passed_on
    yield group


def _chance_of_wins(wins: int, disagreements: int) -> float:
    from scipy.special import bdtr  # Loaded late: an installation without a takeover never needs SciPy.

    return float(bdtr(disagreements - wins, disagreements, 1 - _EQUAL_WIN_RATE))
