"""Stores an encoder's weights as 8-bit integers, as far as that leaves its vectors as they were."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import InferenceSession
from onnxruntime.quantization import quantize_dynamic

from tuneloop.engine.disk import reporting_disk_full
from tuneloop.models.encoder.runtime.hashing import Array
from tuneloop.models.encoder.runtime.pieces import Chunk

_MAX_ERROR = 0.08  # Squared, as a share of the variance between tokens.


def quantize(graph: bytes, probes: Sequence[Chunk], scratch: Path) -> bytes:
    """Some models, such as MPNet, have outliers in their widest layers that 8 bits cannot hold."""
    exact = _states(graph, probes)
    for spares_widest in (False, True):
        quantized = _quantized(onnx.load_from_string(graph), spares_widest, scratch)
        if np.square(_states(quantized, probes) - exact).mean() <= _MAX_ERROR * exact.var(0).mean():
            return quantized
    return graph


def _states(graph: bytes, probes: Sequence[Chunk]) -> Array:
    session = InferenceSession(graph, providers=["CPUExecutionProvider"])
    return np.concatenate(
        [session.run(None, {"ids": probe.ids[None], "shapes": probe.shapes[None]})[0][0] for probe in probes]
    )


def _quantized(model: onnx.ModelProto, spares_widest: bool, scratch: Path) -> bytes:
    narrowing = {
        tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 2 and tensor.dims[0] > tensor.dims[1]
    }
    widest = [node.name for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in narrowing]
    with reporting_disk_full(scratch):
        scratch.mkdir(parents=True, exist_ok=True)
        # The quantizer's own temporary files hold weights too, so they go where deleting the training finds them.
        with tempfile.TemporaryDirectory(dir=scratch) as temporary:
            path, before, tempfile.tempdir = Path(temporary, "quantized.onnx"), tempfile.tempdir, temporary
            try:
                # Weights use only 7 of the bits, since processors without VNNI would overflow on 8.
                spared = widest if spares_widest else []
                quantize_dynamic(model, path, per_channel=True, reduce_range=True, nodes_to_exclude=spared)
            finally:
                tempfile.tempdir = before
            return path.read_bytes()
