"""The process that serves encoders, on ONNX Runtime. It does not import torch."""

import itertools
import os
import queue
import threading
from pathlib import Path

from tuneloop.base.errors import RequestError
from tuneloop.base.settings import EngineSettings
from tuneloop.engine.errors import as_request_error, is_out_of_memory
from tuneloop.models import memory, protocol
from tuneloop.models.encoder import answering
from tuneloop.models.encoder.runtime.model import Encoder
from tuneloop.store import checksums

_MIN_THREADS = 2  # So that one long prompt does not hold up the short ones.
_EVICTION_SECONDS = 1
_MEMORY_PER_FILE_BYTE = 3  # Of an encoder's files. The tokenizer grows most.


def run(settings: EngineSettings, inbox: protocol.Inbox, emit: protocol.Emit) -> None:
    cache = _EncoderCache(memory.Budgets.of(settings, memory.main_memory()).serving)
    waiting: dict[int, protocol.Generate] = {}
    order: queue.PriorityQueue[tuple[bool, int]] = queue.PriorityQueue()

    def work() -> None:
        while True:
            _, number = order.get()
            if request := waiting.pop(number, None):
                try:
                    event: object = answering.reply(cache.get(request.weights.adapter or ""), request.prompt)
                except Exception as error:
                    event = as_request_error(error)
                emit(number, event)

    for _ in range(settings.threads or max(_MIN_THREADS, os.cpu_count() or 1)):
        threading.Thread(target=work, daemon=True).start()
    while True:
        try:
            number, message = inbox.get(timeout=_EVICTION_SECONDS)
        except queue.Empty:
            continue
        finally:
            cache.drop_deleted()
        match message:
            case protocol.Generate():
                waiting[number] = message
                order.put((not message.live, number))
            case protocol.Cancel():
                waiting.pop(number, None)
            case protocol.Unload():
                cache.drop(message.adapter)


class _EncoderCache:
    """The loaded encoders. The least recently used are evicted to stay within the budget."""

    def __init__(self, budget: int) -> None:
        self._budget, self._loading = budget, threading.Lock()
        self._loaded: dict[str, tuple[Encoder, int]] = {}
        self._used: dict[str, int] = {}
        self._clock = itertools.count()

    def get(self, folder: str) -> Encoder:
        if (found := self._loaded.get(folder)) is None:
            with self._loading:
                found = self._loaded.get(folder) or self._load(folder)
        self._used[folder] = next(self._clock)
        return found[0]

    def drop(self, folder: str) -> None:
        with self._loading:
            self._loaded.pop(folder, None)
            self._used.pop(folder, None)

    def drop_deleted(self) -> None:
        """A call that was waiting may load an encoder again between its unloading and the deletion of its files."""
        for folder in list(self._loaded):
            if not Path(folder).exists():
                self.drop(folder)

    def _load(self, name: str) -> tuple[Encoder, int]:
        folder = Path(name)
        try:
            checksums.verify(folder)
            size = _MEMORY_PER_FILE_BYTE * sum(file.stat().st_size for file in folder.iterdir())
            while self._loaded and size + sum(taken for _, taken in self._loaded.values()) > self._budget:
                del self._loaded[min(self._loaded, key=lambda other: self._used.get(other, 0))]
            self._loaded[name] = Encoder(folder), size
        except Exception as error:  # ONNX Runtime's and the tokenizer's errors have no common class.
            if is_out_of_memory(error) or isinstance(error, RequestError):
                raise
            raise checksums.damaged(folder) from None
        return self._loaded[name]
