"""Decides whether a training is better than its opponent, by six checks on the scores of one test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from tuneloop.evaluation import reweighting
from tuneloop.evaluation.judges.interface import Winner
from tuneloop.samples.scores import passes, reaches

MIN_ROWS = 30
MAX_FAILED_PERCENT = 10
MEAN_CHANGE = 0.02
MIN_WIN_RATE = 0.55
MAX_CHANCE = 0.05

BarKey = Literal["rows_scored", "failures", "rubric", "mean_change", "win_rate", "beyond_chance"]
Outcome = Literal["better", "not_better", "inconclusive"]


@dataclass(frozen=True)
class PairedScores:
    """Both models' scores on one question of a test. It went unscored if anything is None."""

    conversation: str
    candidate: float | None
    opponent: float | None
    winner: Winner | None
    was_passed_on: bool = False  # By a takeover's version, because of its reply.
    opponent_confidence: float | None = None


@dataclass(frozen=True)
class Bar:
    """One check that a training must pass to be better. The API's clients know it by this name."""

    key: BarKey
    label: str
    needed: float | None
    got: float | None
    met: bool


@dataclass(frozen=True)
class Baseline:
    """A first version against always giving the commonest answer. It holds figures, and never that answer."""

    outcome: Outcome
    reason: str
    rows_scored: int
    mean: float | None
    passed: int
    wins: int
    losses: int


@dataclass(frozen=True)
class Verdict:
    """A test's outcome and figures. It is "better" only if every bar is met."""

    outcome: Outcome
    worse: bool
    bars: list[Bar]
    first_missed: Bar | None
    reason: str
    rows_scored: int
    rows_failed: int
    wins: int
    losses: int
    ties: int
    win_rate: float | None
    candidate_mean: float | None
    opponent_mean: float | None
    mean_change: float | None
    mean_change_needed: float | None
    candidate_passed: int
    opponent_passed: int
    baseline: Baseline | None = None

    @property
    def sound(self) -> bool:
        """Whether the test met the first three bars, which are about the test and not about the model."""
        return all(bar.met for bar in self.bars[:3])


def sign_test(wins: int, losses: int) -> float:
    """The one-sided p-value of an exact sign test."""
    votes = wins + losses
    ways = tail = 1
    for lost in range(losses):
        ways = ways * (votes - lost) // (lost + 1)
        tail += ways
    return tail / (1 << votes)


def decide(rows: Sequence[PairedScores], has_rubric: bool = True) -> Verdict:
    """The sign test counts each conversation once, since its turns are not independent."""
    candidate: list[float] = []
    opponent: list[float] = []
    winners: Counter[Winner] = Counter()
    leads: Counter[str] = Counter()
    votes: list[reweighting.Vote] = []
    for row in rows:
        if row.candidate is not None and row.opponent is not None and row.winner is not None:
            candidate.append(row.candidate)
            opponent.append(row.opponent)
            winners[row.winner] += 1
            won = (row.winner == "candidate") - (row.winner == "opponent")
            leads[row.conversation] += won
            votes.append(reweighting.Vote(row.conversation, won, row.was_passed_on, row.opponent_confidence))
    ours = _ModelScores(candidate, winners["candidate"], sum(lead > 0 for lead in leads.values()))
    theirs = _ModelScores(opponent, winners["opponent"], sum(lead < 0 for lead in leads.values()))

    scored, failed = len(candidate), len(rows) - len(candidate)
    may_fail = float(len(rows) * MAX_FAILED_PERCENT // 100)
    of_test = [
        Bar("rows_scored", "Questions scored, at least", float(MIN_ROWS), float(scored), scored >= MIN_ROWS),
        Bar("failures", "Questions that could not be scored, at most", may_fail, float(failed), failed <= may_fail),
        Bar("rubric", "A way of scoring is recorded", None, None, has_rubric),
    ]
    least_chance = reweighting.chance_of_lead(votes) if any(vote.was_passed_on for vote in votes) else 0
    change, win_rate, _ = of_model = _bars_against(ours, theirs, least_chance)
    first_missed = next((bar for bar in of_test + of_model if not bar.met), None)
    worse = all(bar.met for bar in of_test + _bars_against(theirs, ours))
    return Verdict(
        outcome=_outcome(first_missed),
        worse=worse,
        bars=of_test + of_model,
        first_missed=first_missed,
        reason=_reason(first_missed, worse, ours, theirs),
        rows_scored=scored,
        rows_failed=failed,
        wins=ours.wins,
        losses=theirs.wins,
        ties=winners["tie"],
        win_rate=win_rate.got,
        candidate_mean=ours.mean if scored else None,
        opponent_mean=theirs.mean if scored else None,
        mean_change=change.got,
        mean_change_needed=change.needed,
        candidate_passed=sum(map(passes, candidate)),
        opponent_passed=sum(map(passes, opponent)),
    )


def with_baseline(test: Verdict, against: Verdict) -> Verdict:
    """Adds to a test's verdict that each bar must also be met `against` the commonest answer."""
    # Where the commonest answer is never wrong no model can beat it, so to equal it is no failure.
    unbeatable = against.sound and reaches(against.opponent_mean or 0, 1) and not against.losses
    baseline = Baseline(
        "inconclusive" if unbeatable else against.outcome,
        _baseline_reason(against, unbeatable),
        against.rows_scored,
        against.opponent_mean,
        against.opponent_passed,
        against.wins,
        against.losses,
    )
    if against == test:
        reason = baseline.reason if test.sound else test.reason
        return replace(test, outcome=baseline.outcome, reason=reason, baseline=baseline)
    bars = [
        replace(other, label=f"Against the commonest answer: {other.label.lower()}")
        if own.met and not other.met
        else own
        for own, other in zip(test.bars, against.bars, strict=True)
    ]
    first_missed = next((bar for bar in bars if not bar.met), None)
    if first_missed == test.first_missed:
        score = "" if baseline.mean is None else f"Always giving the commonest answer scores {baseline.mean:.3f}."
        return replace(test, bars=bars, reason=f"{test.reason} {score}".strip(), baseline=baseline)
    outcome, reason = baseline.outcome, baseline.reason
    return replace(test, outcome=outcome, bars=bars, first_missed=first_missed, reason=reason, baseline=baseline)


def _baseline_reason(against: Verdict, unbeatable: bool) -> str:
    if not against.sound:
        return f"It could not be compared with always giving the commonest answer. {against.reason}"
    if unbeatable:
        return (
            f"The new model scored {against.candidate_mean:.3f}, and so does always giving the commonest answer, so "
            "the test cannot show that it has learned anything. Add samples that have other answers."
        )
    figures = (
        f"it scored {against.candidate_mean:.3f} against {against.opponent_mean:.3f}, "
        f"and won {against.wins} and lost {against.losses} of {against.rows_scored} questions"
    )
    match against.outcome:
        case "better":
            return f"The new model is better than always giving the commonest answer: {figures}."
        case "not_better":
            return f"The new model is not better than always giving the commonest answer: {figures}."
        case "inconclusive":
            return (
                f"The new model's lead over always giving the commonest answer could be luck: {figures}. "
                "More samples that have other answers would tell."
            )


@dataclass(frozen=True)
class _ModelScores:
    scores: list[float]
    wins: int
    votes: int  # The conversations in which it won more turns than it lost.

    @property
    def mean(self) -> float:
        return fmean(self.scores)


def _bars_against(model: _ModelScores, other: _ModelScores, least_chance: float = 0) -> list[Bar]:
    change = needed = chance = win_rate = None
    if model.scores:
        change = model.mean - other.mean
        needed = max(min(MEAN_CHANGE, (1 - other.mean) / 4), 1 / len(model.scores))
        chance = max(least_chance, sign_test(model.votes, other.votes))
    if model.wins + other.wins:
        win_rate = model.wins / (model.wins + other.wins)
    return [
        Bar("mean_change", "Rise in the mean score, at least", needed, change, _at_least(change, needed)),
        Bar("win_rate", "Share won, ties aside, at least", MIN_WIN_RATE, win_rate, _at_least(win_rate, MIN_WIN_RATE)),
        Bar(
            "beyond_chance", "Chance that the lead is luck, at most", MAX_CHANCE, chance, _at_least(MAX_CHANCE, chance)
        ),
    ]


def _at_least(got: float | None, needed: float | None) -> bool:
    return got is not None and needed is not None and reaches(got, needed)


def _outcome(first_missed: Bar | None) -> Outcome:
    if first_missed is None:
        return "better"
    return "not_better" if first_missed.key in ("mean_change", "win_rate") else "inconclusive"


def _reason(missed: Bar | None, worse: bool, ours: _ModelScores, theirs: _ModelScores) -> str:
    if not ours.scores:
        return "No question could be scored, so the test says nothing about the new model."
    means = f"scored {ours.mean:.3f} against its opponent's {theirs.mean:.3f}"
    record = f"won {ours.wins} and lost {theirs.wins} of {len(ours.scores)} questions"
    if missed is None or worse:
        return (
            f"The new model is {'worse' if worse else 'better'}: it {means}, and {record}, too wide a gap to be luck."
        )
    match missed.key:
        case "rows_scored":
            return f"A test needs {MIN_ROWS} scored questions to tell two models apart, and this had {missed.got:.0f}."
        case "failures":
            return f"The test is in doubt: {missed.got:.0f} questions, over {MAX_FAILED_PERCENT}%, could not be scored."
        case "rubric":
            return "No way of scoring was recorded, so the scores cannot be relied on."
        case "mean_change":
            return f"The new model is not better: it {means}, and had to lead by {missed.needed:.3f}."
        case "win_rate":
            return f"The new model is not better: it {record}, and had to win {MIN_WIN_RATE:.0%} of those not tied."
        case "beyond_chance":
            return (
                f"The new model {means}, but that could be luck: an equal model would do as well "
                f"{missed.got:.1%} of the time, and the limit is {MAX_CHANCE:.0%}."
            )
