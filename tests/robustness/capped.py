"""The `tuneloop` command in a process that cannot have more than a set amount of memory."""

import os
import subprocess
import sys

from tests.support.server import TUNELOOP

MEGABYTE = 2**20
# Not `preexec_fn`, which is unsafe beside the tests' threads.
_LAUNCH = "import os, resource, sys; resource.setrlimit(resource.RLIMIT_DATA, [int(sys.argv[1])] * 2); "
_LAUNCH += "os.execv(sys.argv[2], sys.argv[2:])"
# The limit counts each thread's stack and buffers, so their number must not follow the machine's cores.
_ENV = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def start(megabytes, *words, env=os.environ, **options):
    command = [sys.executable, "-c", _LAUNCH, str(megabytes * MEGABYTE), TUNELOOP, *map(str, words)]
    return subprocess.Popen(command, env=dict(env) | _ENV, text=True, **options)


def run(megabytes, *words, env=os.environ):
    """The exit code, and all that was printed."""
    with start(megabytes, *words, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            printed = process.communicate(timeout=300)[0]
        finally:
            process.kill()
    assert "Traceback" not in printed and "MemoryError" not in printed, printed[-2000:]
    return process.returncode, printed
