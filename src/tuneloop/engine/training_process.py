"""A training process: it finds its team, if it is to have one, and trains."""

import queue
import threading
from collections.abc import Callable
from typing import Any

from tuneloop.base.settings import EngineSettings
from tuneloop.engine.cores import ThreadTuner
from tuneloop.engine.decoder.team import SINGLE_PROCESS, world_size_for
from tuneloop.engine.hardware import Hardware
from tuneloop.models import protocol
from tuneloop.models.interface import EncoderRecipe, Step


def run(settings: EngineSettings, inbox: queue.SimpleQueue[Any], emit: Callable[[int, object], None]) -> None:
    number, request = inbox.get()
    group, worker, is_encoder = SINGLE_PROCESS, request.worker, isinstance(request.job.recipe, EncoderRecipe)
    if worker is None:
        hardware = Hardware.choose(settings)
        if not is_encoder and request.job.recipe.method == "sft" and (size := world_size_for(settings, hardware)) > 1:
            emit(number, protocol.StartWorkers(size))
            _, worker = inbox.get()
    if worker:
        from tuneloop.engine.decoder.process_group import DistributedGroup

        group = DistributedGroup(worker, settings)
        hardware = group.hardware
    threads = ThreadTuner.of(settings, hardware)

    def on_step(step: Step) -> None:
        if group.is_main:
            emit(number, step)
        threads.update()

    # Each kind's libraries take seconds to import.
    if is_encoder:
        from tuneloop.engine.encoder import trainer as encoder_trainer

        trained = encoder_trainer.train(request.job, hardware, on_step)
    else:
        from tuneloop.engine.decoder import trainer as decoder_trainer

        trained = decoder_trainer.train(request.job, hardware, on_step, group=group)
    if group.is_main:
        emit(number, trained)
    else:
        threading.Event().wait()  # To end before the leader has would look like a fault. The parent ends it.
