"""The pass mark and the tie band for scores, which all run from 0 to 1."""

PASS = 0.70
TIE_BAND = 0.02


def reaches(value: float, threshold: float) -> bool:
    """`value >= threshold` as in decimal arithmetic: in floats, 0.72 - 0.70 falls short of 0.02."""
    return value >= threshold - 1e-9


def passes(score: float) -> bool:
    return reaches(score, PASS)
