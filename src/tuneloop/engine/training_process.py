"""A training process: it joins the other data-parallel processes, if there are any, and trains."""

import threading

from tuneloop.base.settings import EngineSettings
from tuneloop.engine.decoder.data_parallel import SINGLE_PROCESS, DistributedGroup, world_size_for
from tuneloop.engine.hardware import Hardware, ThreadTuner
from tuneloop.models import protocol
from tuneloop.models.interface import EncoderRecipe, Step


def run(settings: EngineSettings, inbox: protocol.Inbox, emit: protocol.Emit) -> None:
    number, request = inbox.get()
    group, worker, is_encoder = SINGLE_PROCESS, request.worker, isinstance(request.job.recipe, EncoderRecipe)
    if worker is None:
        hardware = Hardware.choose(settings)
        if not is_encoder and request.job.recipe.method == "sft" and (size := world_size_for(settings, hardware)) > 1:
            emit(number, protocol.StartWorkers(size))
            _, worker = inbox.get()
    if worker:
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
        threading.Event().wait()  # To end before rank 0 has would look like a crash. The parent ends it.
