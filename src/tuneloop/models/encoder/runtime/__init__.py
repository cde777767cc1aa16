"""Runs a trained encoder. It needs only numpy, onnxruntime and tokenizers, so an export holds a copy of it."""
