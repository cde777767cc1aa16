"""Where a chart's marks go. Every position is a percent of the plot, so a chart fits any width with no script."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tuneloop.base.wording import counted
from tuneloop.console import formats
from tuneloop.evaluation.verdict import Bar

_MAX_LABELS = 6
_MAX_COLUMN_WIDTH = 7


@dataclass(frozen=True)
class Series:
    """The values that are drawn in one style."""

    name: str
    kind: Literal["line", "dots", "columns"]
    tone: Literal["main", "other", "second"]
    values: Sequence[float | None]  # One for each of the chart's labels.


@dataclass(frozen=True)
class Mark:
    """A point or a column, with its tooltip."""

    x: float
    y: float
    title: str


@dataclass(frozen=True)
class Chart:
    """All that the template needs to draw a chart."""

    title: str
    series: list[tuple[Series, list[Mark]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    zero: float
    column_width: float
    limit: tuple[float, str] | None
    marker: tuple[float, str] | None = None  # An upright line, with its label.


@dataclass(frozen=True)
class Gauge:
    """One of a test's bars: the stretch that passes, and where the training landed."""

    bar: Bar
    got: str
    needed: str
    at: float | None
    mark: float | None
    passes_below: bool


def chart(
    title: str,
    labels: Sequence[str],
    series: Sequence[Series],
    as_text: Callable[[float], str],
    *,
    top: float = 0,
    limit: tuple[float, str] | None = None,
    positions: Sequence[float] | None = None,
) -> Chart:
    """The labels stand at even distances, or at `positions` from 0 to 1. The scale reaches at least `top`."""
    values = [value for one in series for value in one.values if value is not None and math.isfinite(value)]
    ticks = _ticks(min([0, *values]), max([top, *values, limit[0] if limit else 0]))
    slot = 100 / max(len(labels), 1)
    xs = [100 * at for at in positions] if positions else [slot * (index + 0.5) for index in range(len(labels))]
    columns = [one for one in series if one.kind == "columns"]
    width = min(_MAX_COLUMN_WIDTH, 0.7 * slot / max(len(columns), 1))

    def height(value: float) -> float:
        return round(100 * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 2)

    def marks(one: Series) -> list[Mark]:
        shift = width * (columns.index(one) - len(columns) / 2) if one in columns else 0
        return [
            Mark(round(x + shift, 2), height(value), f"{label}, {one.name}: {as_text(value)}")
            for x, label, value in zip(xs, labels, one.values, strict=True)
            if value is not None and math.isfinite(value)
        ]

    return Chart(
        title,
        [(one, marks(one)) for one in series],
        _spread(xs, labels),
        [(height(tick), as_text(tick)) for tick in ticks],
        height(0),
        round(width * 0.92, 2),
        (height(limit[0]), limit[1]) if limit else None,
    )


def by_share(drawn: Chart, marked: float | None, name: str) -> Chart:
    """A chart whose positions are shares of the calls, with one share marked."""
    marker = None if marked is None else (round(100 * marked, 2), f"{name}, at {formats.percent(marked)}")
    return replace(drawn, x_ticks=[(share, f"{share}%") for share in range(0, 101, 25)], marker=marker)


def gauge(bar: Bar) -> Gauge:
    passes_below = bar.key in ("failures", "beyond_chance")
    if bar.needed is None:
        return Gauge(bar, "yes" if bar.met else "no" if bar.key == "rubric" else formats.NOTHING, "", None, None, False)
    reach = 1.0 if bar.key == "win_rate" else max(2.5 * bar.needed, 1.1 * abs(bar.got or 0)) or 1
    low = -reach if bar.key == "mean_change" and (bar.got or 0) < 0 else 0

    def as_text(value: float | None) -> str:
        if bar.key in ("rows_scored", "failures"):
            return counted(value or 0)
        return formats.score(value, "+") if bar.key == "mean_change" else formats.percent(value)

    def place(value: float) -> float:
        return round(100 * (value - low) / (reach - low), 2)

    at = None if bar.got is None else place(bar.got)
    return Gauge(bar, as_text(bar.got), as_text(bar.needed), at, place(bar.needed), passes_below)


def _spread(xs: Sequence[float], labels: Sequence[str]) -> list[tuple[float, str]]:
    shown: list[tuple[float, str]] = []
    for x, label in zip(xs, labels, strict=True):
        if not shown or x - shown[-1][0] >= 100 / _MAX_LABELS - 0.01:
            shown.append((round(x, 2), label))
    return shown


def _ticks(low: float, high: float) -> list[float]:
    """Round values that cover the range in about four steps."""
    high = high if high > low else low + 1
    rough = (high - low) / 4
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * size for size in (1, 2, 2.5, 5, 10) if unit * size >= rough * 0.999)
    return [step * index for index in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
