"""Data parallelism on one machine: each process takes some of a batch's rows, and their gradients are summed."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import torch
from torch import Tensor

from tuneloop.base.errors import Unavailable
from tuneloop.base.settings import EngineSettings
from tuneloop.engine.errors import is_out_of_memory
from tuneloop.engine.hardware import Hardware
from tuneloop.models import protocol

# For a process that is alive but stuck. The parent notices a dead one at once.
_TIMEOUT = timedelta(minutes=30)
_GRACE_SECONDS = 10
_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


class ProcessGroup:
    """The processes of one training. This base class is the group of one."""

    rank, world_size = 0, 1

    @property
    def is_main(self) -> bool:
        """Only rank 0 writes files and reports progress."""
        return self.rank == 0

    def sum_loss(self, loss: float) -> float:
        return loss

    def all_reduce(self, gradient: Tensor) -> None:
        """Sums `gradient` over the processes, in place."""


SINGLE_PROCESS = ProcessGroup()


def world_size_for(settings: EngineSettings, hardware: Hardware) -> int:
    """How many processes train: one for each GPU, unless the settings say otherwise."""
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


class DistributedGroup(ProcessGroup):
    """Several processes, joined through accelerate, which a single process never imports."""

    def __init__(self, worker: protocol.WorkerRank, settings: EngineSettings) -> None:
        """Waits for the others."""
        from accelerate import PartialState

        self.rank, self.world_size = worker.rank, worker.world_size
        on_cpu = settings.device == "cpu"
        threads = max(1, torch.get_num_threads() // worker.world_size)
        _set_environment(worker, on_cpu)
        store = torch.distributed.FileStore(worker.store, worker.world_size)  # type: ignore[attr-defined]
        store.set_timeout(_TIMEOUT)
        with _collective():
            state = PartialState(
                cpu=on_cpu,
                backend="gloo" if on_cpu else "nccl",
                store=store,
                rank=worker.rank,
                world_size=worker.world_size,
                timeout=_TIMEOUT,
            )
        torch.set_num_threads(threads)
        # Only now is this process's own GPU the current one.
        self.hardware = replace(Hardware.choose(settings), device=state.device)
        if on_cpu:
            budgets = self.hardware.budgets
            self.hardware = replace(
                self.hardware, budgets=replace(budgets, training=budgets.training // worker.world_size)
            )

    def sum_loss(self, loss: float) -> float:
        losses = torch.tensor([loss], dtype=torch.float64, device=self.hardware.device)
        self.all_reduce(losses)
        return losses.item()

    def all_reduce(self, gradient: Tensor) -> None:
        from accelerate.utils import reduce

        with _collective():
            gradient.copy_(reduce(gradient, "sum"))


def _set_environment(worker: protocol.WorkerRank, on_cpu: bool) -> None:
    """It outranks the operator's, which may be meant for a cluster."""
    from accelerate.utils import check_cuda_p2p_ib_support

    for name in list(os.environ):
        if name.startswith("ACCELERATE_") or name == "NCCL_COMM_ID":
            del os.environ[name]
    os.environ.update(
        RANK=str(worker.rank),
        LOCAL_RANK=str(worker.rank),
        WORLD_SIZE=str(worker.world_size),
        LOCAL_WORLD_SIZE=str(worker.world_size),
        GLOO_SOCKET_IFNAME=_LOOPBACK,
        NCCL_SOCKET_IFNAME=f"={_LOOPBACK}",
        NCCL_NET="Socket",  # Only where GPUs can reach each other neither directly nor by shared memory.
        NCCL_IB_DISABLE="1",
        NCCL_RAS_ENABLE="0",  # It would listen on a fixed port.
    )
    if not on_cpu and not check_cuda_p2p_ib_support():
        os.environ.update(NCCL_P2P_DISABLE="1")  # Or accelerate refuses these cards.


@contextmanager
def _collective() -> Iterator[None]:
    """A broken connection means that another process has ended, and the parent should report why that one did."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            time.sleep(_GRACE_SECONDS)
        raise
