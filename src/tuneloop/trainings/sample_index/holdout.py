"""The free conversations that the next training would hold back."""

from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from tuneloop.pipelines import held_back
from tuneloop.trainings.sample_index.index import SampleIndex

_FROM = """
SELECT draw, count(*), sum(unseen), sum(unseen AND feedback_id IS NULL) FROM candidates
WHERE side = 'free' AND draw >= ? GROUP BY draw ORDER BY draw
"""
_AFTER_EVERY_DRAW = "~"


class _Lot(NamedTuple):
    """A conversation, or all those whose draws begin with `draw`."""

    draw: str
    samples: int
    new: int
    unreviewed: int  # Of `new`.


@dataclass(frozen=True)
class Drawn:
    """Every conversation whose draw comes `before`, and then those of `also`, in that order."""

    before: str
    also: list[str]
    samples: int
    new: int
    unreviewed: int  # Of `new`.


NOTHING = Drawn("", [], 0, 0, 0)


def draw(register: SampleIndex, count: int) -> Drawn:
    """What `held_back.choose` would take. It takes each conversation until one is too many, so whole lots at first."""
    whole, before = [], _AFTER_EVERY_DRAW
    with closing(register.run("SELECT * FROM lots WHERE samples ORDER BY lot")) as lots:
        for lot in map(_Lot._make, lots):
            if lot.samples > count:
                before = lot.draw
                break
            whole.append(lot)
            count -= lot.samples
    least = register.value("SELECT min(together) FROM totals WHERE side = 'free' AND samples") or 1
    with closing(register.run(_FROM, before)) as rest:
        also = held_back.choose(((one, one.samples) for one in map(_Lot._make, rest)), count, least)
    taken = [*whole, *also]
    sums = (sum(one.samples for one in taken), sum(one.new for one in taken), sum(one.unreviewed for one in taken))
    return Drawn(before, [one.draw for one in also], *sums)
