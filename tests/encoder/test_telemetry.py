"""ONNX Runtime must not report to its maker, which it does by default."""

import os
import subprocess
import sys

import pytest

# It stops at the import, so that even a failure sends nothing.
_AT_THE_IMPORT = """
import importlib, os, sys

def stop(event, details):
    if event == "import" and details[0].startswith("onnxruntime"):
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(stop)
importlib.import_module(sys.argv[1])
"""


@pytest.mark.parametrize("module", ["models.encoder.runtime.model", "engine.encoder.server", "engine.encoder.saving"])
def test_telemetry_is_off_before_onnx_runtime_is_imported(module):
    unset = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", _AT_THE_IMPORT, f"tuneloop.{module}"]
    assert subprocess.run(command, env=unset, capture_output=True, text=True).stdout == "1\n"
