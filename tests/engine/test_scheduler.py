from hypothesis import given
from hypothesis import strategies as st

from tuneloop.engine.decoder.scheduler import KVCacheSlots, ScheduledSequence, Scheduler

tokens = st.lists(st.integers(0, 1), min_size=1, max_size=6)
callers = st.tuples(tokens, tokens, st.sampled_from(["", "adapter"]), st.booleans(), st.integers(1, 40))


@given(st.lists(callers, max_size=10), st.integers(12, 30), st.integers(0, 10), st.integers(1, 4), st.integers(1, 8))
def test_every_run_ends_and_only_ever_reads_its_own_past(arrivals, capacity, spare, max_batch, step_tokens):
    scheduler = Scheduler(KVCacheSlots(capacity, spare), max_batch, step_tokens)
    to_write, patience, contents = {}, {}, {}
    for _ in range(200):
        if arrivals:
            prompt, answer, adapter, live, steps = arrivals.pop()
            scheduler.add(run := ScheduledSequence(prompt, adapter, live))
            to_write[run], patience[run] = answer, steps
        planned = scheduler.plan()
        assert bool(planned) == bool(scheduler.runs)
        for live in (True, False):
            counts = [count for run, count in planned if run.live == live]
            assert len(counts) <= max_batch
            assert sum(counts) <= step_tokens
        for run, count in planned:
            for at in range(len(run.slots) - count, len(run.slots)):
                contents[run.slots[at]] = run.adapter, run.tokens[: at + 1]
        for run in scheduler.runs:
            assert [contents[slot] for slot in run.slots] == [
                (run.adapter, run.tokens[: at + 1]) for at in range(len(run.slots))
            ]
        for run, _ in planned:
            if run.caught_up:
                run.tokens.append(to_write[run].pop())
        for run in list(scheduler.runs):
            patience[run] -= 1
            if not to_write[run] or (run.live and not patience[run]):
                scheduler.remove(run)
    assert not scheduler.runs
    assert scheduler.slots.allocated <= scheduler.slots.available == capacity


def test_a_shared_prefix_is_computed_once_and_remembered():
    scheduler = Scheduler(KVCacheSlots(1000, 1000), max_batch=8, step_tokens=256)
    for last in (1, 2):
        scheduler.add(ScheduledSequence([0] * 100 + [last], "", live=False))
    assert [count for _, count in scheduler.plan()] == [101, 1]
    for run in list(scheduler.runs):
        scheduler.remove(run)
    scheduler.add(ScheduledSequence([0] * 100 + [3], "", live=False))
    scheduler.add(ScheduledSequence([0] * 100 + [3], "adapter", live=False))
    assert [count for _, count in scheduler.plan()] == [1, 101]


def test_background_work_yields_but_does_not_starve():
    scheduler = Scheduler(KVCacheSlots(1000, 0), max_batch=1, step_tokens=256)
    scheduler.add(background := ScheduledSequence([1] * 500, "", live=False))
    scheduler.add(live := ScheduledSequence([2] * 10, "", live=True))
    assert scheduler.plan() == [(live, 10), (background, 16)]
