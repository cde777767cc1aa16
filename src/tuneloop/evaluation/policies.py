"""Promotion policies: whether a training goes live, given its test and its benchmark results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal, get_args

from tuneloop.base.errors import Unprocessable
from tuneloop.evaluation.verdict import MAX_CHANCE, Verdict, sign_test
from tuneloop.samples.scores import reaches

Policy = Literal["holdout", "all", "primary", "k_of_n", "weighted", "manual"]
POLICIES: tuple[Policy, ...] = get_args(Policy)

BENCHMARK_CHANGE = 0.02
WEIGHTED_CHANGE = 0.02
REBUILD_DROP = 0.05

_MANUAL = "The policy is manual, so a person decides whether it goes live."
_NOT_TESTED = "The test has no scores, so it cannot go live until it is tested again."


@dataclass(frozen=True)
class BenchmarkResult:
    """A training against its opponent on one benchmark."""

    id: str
    name: str
    priority: int  # 1 is the first.
    change: float | None  # The training's score less its opponent's. None where the run has no score.
    wins: int
    losses: int
    note: str | None = None  # On the questions that were left out, and on why there is no score.

    @property
    def outcome(self) -> Literal["better", "worse", "same", "no_score"]:
        if self.change is None:
            return "no_score"
        if not reaches(abs(self.change), BENCHMARK_CHANGE):
            return "same"
        return "better" if self.change > 0 else "worse"

    @property
    def within_chance(self) -> bool:
        """Whether it reads better or worse by a lead that two equal models would often show."""
        if self.outcome == "better":
            return sign_test(self.wins, self.losses) > MAX_CHANCE
        return self.outcome == "worse" and sign_test(self.losses, self.wins) > MAX_CHANCE

    @property
    def weight(self) -> float:
        return 1 / self.priority


@dataclass(frozen=True)
class PolicyDecision:
    """What to do with a tested training, and why."""

    action: Literal["go_live", "wait", "turn_down"]
    met: bool  # Whether the policy has no objection. Under `manual`, whether the test would do by default.
    reason: str
    weighted_change: float | None = None


def apply(policy: Policy, k: int | None, test: Verdict, benchmarks: Sequence[BenchmarkResult]) -> PolicyDecision:
    """Turns a training down only if no missing result could meet the policy. Otherwise a person decides."""
    if not test.rows_scored:
        return PolicyDecision("wait", False, _NOT_TESTED)
    if policy == "manual":
        return PolicyDecision("wait", test.outcome == "better", _MANUAL)
    benchmarks = sorted(benchmarks, key=lambda benchmark: benchmark.priority)
    weighted = _weighted_change(test, benchmarks) if policy == "weighted" else None
    met, finding = _evaluate(policy, k, test, benchmarks)
    if met:
        return PolicyDecision("go_live", True, f"The {policy} policy is met: {finding}.", weighted)
    reason = f"The {policy} policy is not met: {finding}"
    # Retiring a benchmark can leave a policy that nothing could meet, which is no fault of the training.
    lacks_benchmarks = len(benchmarks) < {"primary": 1, "k_of_n": (k or 0) - 1}.get(policy, 0)
    ruled_out = test.worse or (test.baseline and test.baseline.outcome == "not_better")
    if (lacks_benchmarks and not ruled_out) or _evaluate(policy, k, *_at_best(test, benchmarks))[0]:
        return PolicyDecision(
            "wait", False, f"{reason}; fuller results could change that, so a person decides.", weighted
        )
    return PolicyDecision("turn_down", False, f"{reason}.", weighted)


def apply_to_rebuild(policy: Policy, test: Verdict) -> PolicyDecision:
    """A rebuild exists to forget deleted samples, so it need not be better, and is never turned down."""
    if test.mean_change is None:
        return PolicyDecision("wait", False, _NOT_TESTED)
    if not test.sound:
        doubt = "The rebuild's test scored too few questions to rely on, or recorded no way of scoring"
    elif test.worse:
        doubt = "The rebuild is worse than the live version"
    elif reaches(-test.mean_change, REBUILD_DROP):
        doubt = f"The rebuild's mean score is {-test.mean_change:.3f} below the live version's"
    elif policy == "manual":
        return PolicyDecision("wait", True, _MANUAL)
    else:
        return PolicyDecision(
            "go_live", True, "The rebuild drops the deleted samples and is not worse than the live version."
        )
    return PolicyDecision("wait", False, f"{doubt}, so a person decides whether it goes live.")


def check(policy: str, k: int | None, benchmarks: int | None) -> None:
    """Refuses a policy that could never be met. Without a count of `benchmarks`, only the choice itself is checked."""
    if policy not in POLICIES:
        raise Unprocessable(f"The policy must be one of {', '.join(POLICIES)}.", "PROMOTION_POLICY_UNKNOWN")
    if policy == "k_of_n" and (k is None or k < 1):
        raise Unprocessable(
            "The k_of_n policy needs k, 1 or more: how many of the test and the benchmarks must be better.",
            "PROMOTION_K_REQUIRED",
        )
    if benchmarks is None:
        return
    if policy == "k_of_n" and k is not None and k > benchmarks + 1:
        raise Unprocessable(
            f"k is {k}, but the test and the pipeline's benchmarks number {benchmarks + 1}. "
            "Lower k, or attach more benchmarks.",
            "PROMOTION_K_UNREACHABLE",
        )
    if policy == "primary" and not benchmarks:
        raise Unprocessable(
            "The primary policy needs a benchmark. Attach one to the pipeline, or choose another policy.",
            "PROMOTION_POLICY_NEEDS_BENCHMARK",
        )


def warning(policy: Policy, k: int | None) -> str | None:
    """For a policy under which a lucky benchmark can put a model live. `python -m benchmarks gate` gives the rates."""
    if policy == "k_of_n" and k != 1:
        risk = "Unless k counts the test and every benchmark, k_of_n can put 10% or more"
    elif share := {"primary": "30 to 40%", "k_of_n": "30 to 65%", "weighted": "15 to 35%"}.get(policy):
        risk = f"With small benchmarks, {policy} puts about {share}"
    else:
        return None
    return f"{risk} of the models that are no better live by luck, where the default, holdout, stays under 5%."


def _evaluate(policy: Policy, k: int | None, test: Verdict, benchmarks: Sequence[BenchmarkResult]) -> tuple[bool, str]:
    """Whether the policy is met, and the fact that settles it."""
    of_test = f"the test is {'worse' if test.worse else test.outcome.replace('_', ' ')}"
    if test.baseline and test.baseline.outcome != "better":
        found = "does not" if test.baseline.outcome == "not_better" else "has not been shown to"
        return False, f"a first version must beat always giving the commonest answer, and this one {found}"
    if test.worse:
        return False, of_test
    match policy:
        case "all" if test.outcome == "better":
            behind = next((benchmark for benchmark in benchmarks if benchmark.outcome != "better"), None)
            return (False, _of_benchmark(behind)) if behind else (True, "the test and every benchmark are better")
        case "primary":
            if not benchmarks:
                return False, "the pipeline has no benchmark"
            return benchmarks[0].outcome == "better", _of_benchmark(benchmarks[0])
        case "k_of_n":
            better = (test.outcome == "better") + sum(benchmark.outcome == "better" for benchmark in benchmarks)
            finding = f"it is better on {better} of {len(benchmarks) + 1} (the test and the benchmarks) and needs {k}"
            return k is not None and better >= k, finding
        case "weighted":
            if (change := _weighted_change(test, benchmarks)) is None:
                return False, "a benchmark has no score"
            finding = f"the weighted mean change is {change:+.3f} and needs to be {WEIGHTED_CHANGE:+.2f} or more"
            return reaches(change, WEIGHTED_CHANGE), finding
    return test.outcome == "better", of_test


def _of_benchmark(benchmark: BenchmarkResult) -> str:
    states = {"better": "is better", "worse": "is worse", "same": "is about the same", "no_score": "has no score"}
    return f'the benchmark "{benchmark.name}" {states[benchmark.outcome]}'


def _weighted_change(test: Verdict, benchmarks: Sequence[BenchmarkResult]) -> float | None:
    changes = [benchmark.change for benchmark in benchmarks if benchmark.change is not None]
    if test.mean_change is None or len(changes) < len(benchmarks):
        return None
    return fmean([test.mean_change, *changes], [1, *(benchmark.weight for benchmark in benchmarks)])


def _at_best(test: Verdict, benchmarks: Sequence[BenchmarkResult]) -> tuple[Verdict, list[BenchmarkResult]]:
    """The results, had everything that is unknown gone the training's way."""
    if test.baseline and test.baseline.outcome == "inconclusive":
        test = replace(test, baseline=None)
    if test.outcome == "inconclusive":
        test = replace(test, outcome="better", mean_change=test.mean_change if test.sound else 1.0)
    return test, [replace(result, change=1.0) if result.change is None else result for result in benchmarks]
