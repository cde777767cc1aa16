"""The serving process: it takes requests between steps, and steps every model that has work."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from tuneloop.base.errors import RequestError
from tuneloop.base.settings import EngineSettings
from tuneloop.engine.decoder.batcher import MAX_CACHE_TOKENS, Batcher, cache_bytes_per_token
from tuneloop.engine.decoder.generation import Generation
from tuneloop.engine.decoder.model import Decoder
from tuneloop.engine.errors import as_request_error, is_out_of_memory
from tuneloop.engine.hardware import Hardware, ThreadTuner
from tuneloop.models import files, memory, protocol
from tuneloop.models.architecture import Architecture
from tuneloop.models.errors import too_long
from tuneloop.models.interface import Base
from tuneloop.store import checksums

if TYPE_CHECKING:
    from tuneloop.engine.entailment import EntailmentModel

_MIN_CACHE_TOKENS = 1024


def run(settings: EngineSettings, inbox: protocol.Inbox, emit: protocol.Emit) -> None:
    Server(settings, inbox, emit).run()


class Server:
    """The serving loop of decoders and of the entailment model."""

    def __init__(self, settings: EngineSettings, inbox: protocol.Inbox, emit: protocol.Emit) -> None:
        self._max_batch, self._inbox, self._emit = settings.max_batch, inbox, emit
        self._hardware = Hardware.choose(settings)
        self._threads = ThreadTuner.of(settings, self._hardware)
        self._batchers: dict[Base, Batcher] = {}
        self._reserved: dict[Base, int] = {}
        # A call is None while its prompt and grammar are prepared, which happens beside the steps.
        self._calls: dict[int, Generation | None] = {}
        self._preparing = ThreadPoolExecutor(2)
        # Loading the entailment model takes seconds, which the steps must not wait for.
        self._comparing = ThreadPoolExecutor(1)
        self._entailment: EntailmentModel | None = None

    def run(self) -> None:
        while True:
            while not (self._inbox.empty() and any(self._calls.values())):
                self._take(*self._inbox.get())
            self._threads.update()
            for batcher in self._batchers.values():
                if batcher.scheduler.runs:
                    self._step(batcher)

    def _take(self, number: int, message: object) -> None:
        match message:
            case protocol.Generate():
                self._calls[number] = None
                self._preparing.submit(self._prepare, number, message)
            case Generation() if number in self._calls:
                try:
                    self._admit(message)
                except Exception as error:
                    # Loading changes nothing until it has succeeded. Another error may have broken the device.
                    if not (isinstance(error, RequestError) or is_out_of_memory(error)):
                        raise
                    self._finish(number, as_request_error(error))
            case RequestError():
                self._finish(number, message)
            case protocol.Cancel():
                self._finish(number, None)
            case protocol.Compare():
                self._comparing.submit(self._compare, number, message)
            case protocol.Unload():
                for batcher in self._batchers.values():
                    batcher.unload(message.adapter)

    def _prepare(self, number: int, request: protocol.Generate) -> None:
        try:
            self._inbox.put((number, Generation(number, request)))
        except Exception as error:
            self._inbox.put((number, as_request_error(error)))

    def _admit(self, generation: Generation) -> None:
        base = generation.base
        batcher = self._batchers.get(base) or self._load(base, generation.renderer.architecture)
        capacity = batcher.scheduler.slots.capacity
        if generation.prompt_length >= capacity:
            limit = f"the serving memory holds {capacity}"
            raise too_long(generation.prompt_length, capacity, limit, "engine.serving_memory_gb")
        generation.max_length = min(generation.max_length, capacity)
        batcher.add(generation)
        self._calls[generation.number] = generation

    def _load(self, base: Base, arch: Architecture) -> Batcher:
        """Loads a base model and reserves its KV cache, evicting idle models if memory is short."""
        hardware = self._hardware
        weights = int(arch.parameters * hardware.dtype.itemsize * 1.25)  # With adapters and a step's activations.
        token = cache_bytes_per_token(arch, hardware)
        for idle in [None, *(other for other, batcher in self._batchers.items() if not batcher.scheduler.runs)]:
            if idle:
                del self._batchers[idle], self._reserved[idle]
            taken = memory.RUNTIME_BYTES + sum(self._reserved.values()) + weights
            capacity_left = (hardware.budgets.serving - taken) // token
            if capacity_left >= arch.context_length:
                break
        if capacity_left < _MIN_CACHE_TOKENS:
            raise memory.over_budget("serving", base.id, taken + _MIN_CACHE_TOKENS * token, hardware.budgets.serving)
        # One whole context where that fits. Beyond it, most of the room is left for other models.
        tokens = min(capacity_left, max(arch.context_length, capacity_left // 4), MAX_CACHE_TOKENS)
        decoder = Decoder(files.full_folder(base), arch, hardware, forward_only=True)
        self._batchers[base], self._reserved[base] = Batcher(decoder, tokens, self._max_batch), weights + tokens * token
        return self._batchers[base]

    def _step(self, batcher: Batcher) -> None:
        for generation, logits in batcher.step():
            try:
                text, reply = generation.advance(logits)
            except Exception as error:
                failure = as_request_error(error)
                if generation.adapter and not logits.isfinite().all():
                    # Its numbers are finite but overflow. The next call reads the file again.
                    batcher.unload(generation.adapter)
                    failure = checksums.damaged(Path(generation.adapter))
                self._finish(generation.number, failure)
                continue
            if text and generation.live:
                self._emit(generation.number, text)
            if reply:
                self._finish(generation.number, reply)

    def _finish(self, number: int, event: object) -> None:
        if generation := self._calls.pop(number, None):
            self._batchers[generation.base].remove(generation)
        if event is not None:
            self._emit(number, event)

    def _compare(self, number: int, request: protocol.Compare) -> None:
        try:
            from tuneloop.engine.entailment import EntailmentModel

            # MPS cannot be used from two threads.
            device = self._hardware.device if self._hardware.device.type == "cuda" else torch.device("cpu")
            self._entailment = self._entailment or EntailmentModel(device)
            self._threads.update()
            self._emit(number, self._entailment.compare(request.pairs))
        except Exception as error:
            self._emit(number, as_request_error(error))
