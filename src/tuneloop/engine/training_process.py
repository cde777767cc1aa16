"""A training process: it finds its team, if it is to have one, and trains."""

import queue
import threading
from collections.abc import Callable
from typing import Any

from tuneloop.base.settings import EngineSettings
from tuneloop.engine.cores import Cores
from tuneloop.engine.decoder.team import ALONE, team_size
from tuneloop.engine.hardware import Hardware
from tuneloop.models import protocol
from tuneloop.models.interface import EncoderRecipe, Step


def run(settings: EngineSettings, inbox: queue.SimpleQueue[Any], emit: Callable[[int, object], None]) -> None:
    number, request = inbox.get()
    team, seat, is_encoder = ALONE, request.seat, isinstance(request.job.recipe, EncoderRecipe)
    if seat is None:
        hardware = Hardware.choose(settings)
        if not is_encoder and request.job.recipe.method == "sft" and (size := team_size(settings, hardware)) > 1:
            emit(number, protocol.TeamOf(size))
            _, seat = inbox.get()
    if seat:
        from tuneloop.engine.decoder.process_group import ProcessGroup

        team = ProcessGroup(seat, settings)
        hardware = team.hardware
    cores = Cores.of(settings, hardware)

    def on_step(step: Step) -> None:
        if team.leads:
            emit(number, step)
        cores.follow()

    # Each kind's libraries take seconds to import.
    if is_encoder:
        from tuneloop.engine.encoder import trainer as encoder_trainer

        trained = encoder_trainer.train(request.job, hardware, on_step)
    else:
        from tuneloop.engine.decoder import trainer as decoder_trainer

        trained = decoder_trainer.train(request.job, hardware, on_step, team=team)
    if team.leads:
        emit(number, trained)
    else:
        threading.Event().wait()  # To end before the leader has would look like a fault. The parent ends it.
