"""The catalogue as it goes on the wire, with the floors of each kind of model."""

from typing import get_args

from tuneloop.api.common import Json
from tuneloop.installation import Installation
from tuneloop.models import kinds
from tuneloop.models.catalogue import ModelInfo
from tuneloop.models.interface import KindName
from tuneloop.pipelines import held_back
from tuneloop.pipelines.settings import DEFAULT_HELD_BACK_PERCENT, MAX_HELD_BACK_PERCENT
from tuneloop.trainings.planning import floors


def catalogue(installation: Installation) -> Json:
    """Recommended models come first. `floors` are a decoder's, which are enough for any model."""
    entries = sorted(installation.catalogue.entries, key=lambda entry: not entry.recommended)
    by_kind = {
        name: _floors(floors.in_force(installation.settings.floors, kinds.named(name))) for name in get_args(KindName)
    }
    return {
        "models": [
            _names(one)
            | {"author": one.author, "params_b": one.params_b or 0.0}
            | {"revision": one.revision, "recommended": one.recommended}
            for one in entries
            if not one.unavailable
        ],
        "unavailable": [
            _names(one) | {"reason_code": why[0], "reason": why[1]} for one in entries if (why := one.unavailable)
        ],
        "floors": {
            "first_version_samples": by_kind["decoder"]["first_version_samples"],
            "new_samples": by_kind["decoder"]["new_samples"],
            "held_back": {
                "min_rows": installation.settings.floors.held_back,
                "default_percent": DEFAULT_HELD_BACK_PERCENT,
                "max_percent": MAX_HELD_BACK_PERCENT,
                "scored_rows": held_back.MAX_TEST_QUESTIONS,
            },
        },
        "floors_by_kind": by_kind,
    }


def _names(entry: ModelInfo) -> Json:
    return {"id": entry.id, "name": entry.name, "family": entry.family, "kind": entry.kind}


def _floors(floor: floors.PipelineFloors) -> Json:
    return {
        "first_version_samples": held_back.first_need(floor.first_train, DEFAULT_HELD_BACK_PERCENT, floor.held_back),
        "new_samples": floor.new_samples,
        "growth_percent": None if floor.new_samples else floors.GROWTH_PERCENT,
    }
