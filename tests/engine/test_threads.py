import pytest
import torch

from tests.support.threads import torch_threads
from tuneloop.engine import hardware
from tuneloop.engine.hardware import CpuReading, ThreadTuner, threads_for


@pytest.mark.parametrize(("available", "threads"), [(0, 1), (1.0, 1), (1.6, 1), (1.7, 2), (3.0, 3), (64.0, 4)])
def test_a_thread_for_each_core_that_is_mostly_free(available, threads):
    assert threads_for(CpuReading(10, 100), CpuReading(12, 100 + 2 * available), max_threads=4) == threads


@pytest.mark.parametrize(("fixed", "expected"), [(False, [2, 1, 2]), (True, [2, 2, 2])])
def test_threads_give_way_to_other_work_and_return_unless_their_number_is_set(monkeypatch, fixed, expected):
    readings = iter([CpuReading(-9, 0), CpuReading(-8, 2), CpuReading(-7, 3), CpuReading(-6, 5)])
    monkeypatch.setattr(hardware.CpuReading, "now", lambda: next(readings))
    with torch_threads(2):
        following, seen = ThreadTuner(fixed), [torch.get_num_threads()]
        for _ in range(2):
            following.update()
            seen.append(torch.get_num_threads())
    assert seen == expected
