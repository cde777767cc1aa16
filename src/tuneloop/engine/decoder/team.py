"""The processes that share one training. Each takes some of a step's rows, and all take the same step."""

from torch import Tensor

from tuneloop.base.errors import Unavailable
from tuneloop.base.settings import EngineSettings
from tuneloop.engine.hardware import Hardware


class ProcessGroup:
    """A process alone. `tuneloop.engine.decoder.process_group` has the team of several."""

    rank, world_size = 0, 1

    @property
    def is_main(self) -> bool:
        """Only the leader writes files and reports."""
        return self.rank == 0

    def sum_loss(self, loss: float) -> float:
        return loss

    def all_reduce(self, gradient: Tensor) -> None:
        """Leaves the sum of every process's `gradient` in it."""


SINGLE_PROCESS = ProcessGroup()


def world_size_for(settings: EngineSettings, hardware: Hardware) -> int:
    gpus = hardware.gpus
    world_size = settings.training_processes or max(1, gpus)
    # Without `device`, no GPU is likelier to be a broken driver than a wish for several processes on the CPU.
    if world_size > max(1, gpus) and settings.device != "cpu":
        raise Unavailable(
            f"engine.training_processes is {world_size}, but torch finds {gpus} GPU{'' if gpus == 1 else 's'};"
            " lower or unset it, or check CUDA_VISIBLE_DEVICES.",
            "ENGINE_FAULT",
        )
    return world_size
