"""The real engine, for tiny encoders."""

from tuneloop.backends.local_engine import LocalEngine
from tuneloop.base.settings import EngineSettings
from tuneloop.engine.encoder import trainer
from tuneloop.engine.hardware import Hardware

SETTINGS = EngineSettings(device="cpu", precision="fp32", threads=1)
CPU = Hardware.choose(SETTINGS)
TUNED = {"epochs": 12, "learning_rate": 3e-3}  # What a tiny encoder needs to learn to copy.


class TrainingHere(LocalEngine):
    """It serves as ever, but trains in this process, which has torch imported already."""

    def __init__(self):
        super().__init__(SETTINGS)

    def train(self, job, on_step, keep_going):
        return trainer.train(job, CPU, on_step)


def added(base):
    """For the setting `models`."""
    return [{"id": "tiny", "path": base.path}]
