from hypothesis import given
from hypothesis import strategies as st

from tuneloop.models.interface import Step
from tuneloop.pipelines.held_back import Links
from tuneloop.pipelines.selection import CandidateSample
from tuneloop.trainings import records
from tuneloop.trainings.planning import sample_mix


def candidate(number, reviewed):
    name = f"s{number}"
    return CandidateSample(
        name,
        number,
        Links(name, None, name, ()),
        name,
        "answer",
        "fb" if reviewed else None,
        None,
        None,
        1,
        None,
    )


@given(
    st.lists(st.tuples(st.sampled_from(["new", "had", "learned"]), st.booleans()), max_size=60),
    st.integers(0, 50),
    st.integers(1, 80),
)
def test_a_mix_keeps_to_its_shares_and_prefers_reviewed_then_new(kinds, percent, most):
    pool = [candidate(number, reviewed) for number, (_, reviewed) in enumerate(kinds)]
    kind_of = {one: kind for one, (kind, _) in zip(pool, kinds, strict=True)}
    had, learned = (
        {one.id: "answer" for one in pool if kind_of[one] in among} for among in (("had", "learned"), ("learned",))
    )
    mix = sample_mix.mix(pool, had, learned, percent, most, seed=1)

    assert len(set(mix.samples)) == len(mix.samples) <= most
    for part, kind in ((mix.new, "new"), (mix.carried, "had"), (mix.replayed, "learned")):
        assert {kind_of[one] for one in part} <= {kind}
    assert len(mix.replayed) * 100 <= percent * len(mix.samples)
    taken = [(one.feedback_id is not None, one.seq) for one in mix.new + mix.carried]
    left = [
        (one.feedback_id is not None, one.seq) for one in pool if kind_of[one] != "learned" and one not in mix.samples
    ]
    assert not left or (len(mix.samples) == most and max(left) < min(taken))

    groups = {one.seq: str(one.seq // 3) for one in pool}
    rows, practice = sample_mix.split(mix, 1, groups)
    assert len({groups[one.seq] for one in rows} & {groups[one.seq] for one in practice}) <= 1
    assert sorted(one.seq for one in rows + practice) == sorted(one.seq for one in mix.samples)
    assert bool(rows) == bool(mix.samples)
    assert sample_mix.split(sample_mix.mix(pool[::-1], had, learned, percent, most, seed=1), 1, groups) == (
        rows,
        practice,
    )


@given(st.integers(1, 900), st.integers(20, 300))
def test_a_curve_is_thinned_but_keeps_every_practice_check(count, every):
    steps = [Step(number, count, 1.0, None if number % every else 0.5) for number in range(1, count + 1)]
    thinned = records.thin_curve(steps)
    assert len(set(thinned)) == min(count, 200)
    assert {step for step in steps if step.practice_loss} <= set(thinned)
