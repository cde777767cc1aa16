"""llama.cpp's server, on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests

_FOLDERS = [*os.get_exec_path(), str(Path(__file__).parents[2] / ".tools" / "llama" / "bin")]
_PROGRAM = shutil.which("llama-server", path=os.pathsep.join(_FOLDERS))
# Its cache is fp16 unless told otherwise.
_OPTIONS = "--host 127.0.0.1 --offline --no-webui --no-warmup --fit off -c 512 -np 1 -t 1 -fa off -ctk f32 -ctv f32"

needs_llama_cpp = pytest.mark.skipif(not _PROGRAM, reason="llama-server is not on PATH or in .tools/llama/bin")


@contextmanager
def llama_server(folder):
    """Serves the GGUF file in `folder`. Gives a function that posts to one of its routes."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (model,), log, url = folder.glob("*.gguf"), folder.with_suffix(".log"), f"http://127.0.0.1:{port}"

    def post(route, **body):
        reply = requests.post(url + route, json=body, timeout=120)
        assert reply.ok, reply.text
        return reply.json()

    def ready():
        with suppress(requests.ConnectionError):
            return requests.get(f"{url}/health", timeout=120).ok

    command = [_PROGRAM, "-m", model, "--port", str(port), *_OPTIONS.split()]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            while not ready():
                assert process.poll() is None, log.read_text(errors="replace")[-3000:]
                time.sleep(0.02)
            yield post
        finally:
            process.kill()
