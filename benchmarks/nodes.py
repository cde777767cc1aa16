"""Real `tuneloop serve` and `tuneloop worker` processes, which can be killed and started again."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.services import free_ports

KEY = "tl-made-up-0123456789abcdef0123456789"
_START_SECONDS = 180


class Node:
    def __init__(self, home: Path, name: str, words: str, variables: dict[str, str]) -> None:
        self.home, self.name, self.log = home, name, home.with_name(f"{home.name}-{name}.log")
        self.serves, self.trains = words.startswith("serve"), "--no-worker" not in words
        (self._port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self._port}"
        self._command = [str(Path(sys.executable).with_name("tuneloop")), *words.split(), "--home", str(home)]
        self._command += ["--port", str(self._port)] if self.serves else []
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("TUNELOOP_", "AWS_"))}
        self._environment = inherited | {"TUNELOOP_API_KEY": KEY} | variables
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=self._environment, stdout=subprocess.PIPE, stderr=log)
        self._announced = False

    def wait(self) -> "Node":
        """Until it says that it has started."""
        assert self.process.stdout
        while not self._announced:
            if not (line := self.process.stdout.readline()):
                raise RuntimeError(f"{self.name} did not start:\n{self.log.read_text()[-2000:]}")
            self._announced = line.startswith(b"tuneloop is")
        return self

    def engines(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return list(psutil.Process(self.process.pid).children())
        return []

    def stop(self, how: signal.Signals = signal.SIGKILL) -> int:
        self.process.send_signal(how)
        self.process.communicate(timeout=_START_SECONDS)
        return self.process.returncode

    def close(self) -> None:
        if self.process.returncode is None:
            self.stop()
