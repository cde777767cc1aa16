"""Runs a trained encoder. It needs only numpy, onnxruntime and tokenizers, so an export holds a copy of it."""

import os

# ONNX Runtime reports to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
