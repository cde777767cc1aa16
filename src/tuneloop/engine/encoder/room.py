"""Whether a candidate fits in `engine.training_memory_gb`."""

from tuneloop.base.errors import Unavailable
from tuneloop.engine.encoder.body import Body
from tuneloop.engine.hardware import Hardware
from tuneloop.models import files, kinds, memory
from tuneloop.models.interface import Base

_COPIES_TO_TUNE = 6  # The gradients, the optimizer's two averages, and a checkpoint while it is written.


def load_body(base: Base, hardware: Hardware, *, copies: bool) -> Body:
    """Refuses an encoder that would not fit even frozen."""
    stored = sum(path.stat().st_size for path in files.weight_files(files.full_folder(base)))
    if (need := _frozen_bytes(stored / 4)) > hardware.budgets.training:
        raise memory.over_budget("training", base.id, need, hardware.budgets.training)
    return Body(base, hardware, copies=copies)


def tuning_memory_error(body: Body) -> Unavailable | None:
    """The refusal of an encoder that would not fit while it is tuned."""
    tuned = sum(parameter.nbytes for parameter in body.parameters() if parameter.requires_grad)
    need = _frozen_bytes(sum(parameter.numel() for parameter in body.parameters())) + _COPIES_TO_TUNE * tuned
    budget = body.hardware.budgets.training
    return memory.over_budget("training", body.base.id, need, budget) if need > budget else None


def _frozen_bytes(parameters: float) -> int:
    return kinds.ENCODER.memory_needed(parameters, 4)["training"]
