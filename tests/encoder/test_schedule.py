"""How long a fine-tuning goes on."""

import math

from hypothesis import given
from hypothesis import strategies as st

from tuneloop.engine.encoder.tuning import Schedule
from tuneloop.models.recipe import lr_scale

PLANNED = Schedule.of(200, 1e-4, seed=1)


def test_it_keeps_to_its_plan_while_it_learns_and_has_time():
    assert PLANNED.shortened([0.5] * 60, epoch_steps=10, steps_left=140) == PLANNED


def test_with_nothing_left_to_learn_it_goes_on_to_the_rows_that_it_left_out():
    shortened = PLANNED.shortened([1.0] * 20 + [0.001] * 30, epoch_steps=30, steps_left=math.inf)
    assert (shortened.trial_steps, shortened.steps) == (50, 80)


def test_a_slow_machine_takes_fewer_steps():
    shortened = PLANNED.shortened([0.5] * 20, epoch_steps=10, steps_left=80.5)
    assert (shortened.trial_steps, shortened.steps) == (60, 100)


@given(st.lists(st.sampled_from([0.0, 1.0]), min_size=1, max_size=120), st.integers(1, 300), st.floats(-50, 500))
def test_a_shortened_plan_can_be_carried_out(losses, epoch_steps, time_for):
    shortened = PLANNED.shortened(losses, epoch_steps, time_for)
    assert len(losses) <= shortened.trial_steps < shortened.steps <= PLANNED.steps
    assert all(0 < lr_scale(number, shortened.steps) <= 1 for number in range(1, shortened.steps + 1))
