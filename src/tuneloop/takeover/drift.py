"""CUSUM: the evidence that a version errs at twice its bound, and not at the bound. These rules are pure."""

import math

LIMIT = 9.0


def step(evidence: float, wrong: bool, max_error: float) -> float:
    change = math.log(2) if wrong else math.log((1 - 2 * max_error) / (1 - max_error))
    return max(0.0, evidence + change)


def alarmed(evidence: float) -> bool:
    return evidence >= LIMIT
