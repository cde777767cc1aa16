"""Training and serving the models that choose and copy their answers."""

import tuneloop.models.encoder.runtime  # noqa: F401 (It turns telemetry off, so it comes before ONNX Runtime.)
