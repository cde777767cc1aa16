"""The base models that this installation can train, and why it cannot train the others."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

from tuneloop.base.errors import RequestError, Unprocessable
from tuneloop.base.settings import ExtraModel, Settings
from tuneloop.models import files, kinds, memory
from tuneloop.models.architecture import Architecture
from tuneloop.models.encoder import bases
from tuneloop.models.errors import not_trainable
from tuneloop.models.interface import AnyRecipe, Base, EncoderRecipe, KindName

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_DECODER = Base(DEFAULT_MODEL, "12fd25f77366fa6b3b4b768ec3050bf629380bac")
ENCODER_FAMILIES = ("bert", "roberta", "xlm-roberta", "mpnet", "distilbert")

_AUTOMATIC = (DEFAULT_MODEL, bases.AUTOMATIC.id)
# The billions of parameters that train on a thousand short rows in about a quarter of an hour.
_COMFORTABLE_PER_CORE = 0.05
_COMFORTABLE_ON = {"mps": 2.0, "cuda": 8.0}


@dataclass(frozen=True)
class ModelInfo:
    """A base model in the catalogue."""

    id: str
    family: str
    params_b: float | None  # None for an operator's hub model, of which only the name is known.
    revision: str | None = None  # None: `Catalogue.pin` finds it.
    path: Path | None = None
    recommended: bool = False
    unavailable: tuple[str, str] | None = None  # A code and a sentence.
    kind: KindName = "decoder"

    @property
    def name(self) -> str:
        return self.id.rpartition("/")[2]

    @property
    def author(self) -> str:
        return self.id.rpartition("/")[0]


def _pinned_entry(base: Base, family: str, params_b: float) -> ModelInfo:
    return ModelInfo(base.id, family, params_b, base.revision, kind=base.kind)


_BUILT_IN = [
    _pinned_entry(DEFAULT_DECODER, "llama", 0.135),
    ModelInfo("HuggingFaceTB/SmolLM2-360M-Instruct", "llama", 0.362, "a10cc1512eabd3dde888204e902eca88bddb4951"),
    ModelInfo("HuggingFaceTB/SmolLM2-1.7B-Instruct", "llama", 1.711, "31b70e2e869a7173562077fd711b654946d38674"),
    ModelInfo("Qwen/Qwen2.5-0.5B-Instruct", "qwen2", 0.5),
    ModelInfo("Qwen/Qwen3-4B-Instruct-2507", "qwen3", 4.0),
    _pinned_entry(bases.AUTOMATIC, "bert", 0.023),  # The smaller of the two that it chooses between.
    _pinned_entry(bases.ENGLISH, "bert", 0.023),
    _pinned_entry(bases.MULTILINGUAL, "bert", 0.118),
    _pinned_entry(bases.LARGE_ENGLISH, "mpnet", 0.109),
]


class Catalogue:
    """The built-in base models and the operator's, checked against this machine's memory."""

    def __init__(self, settings: Settings) -> None:
        device, device_bytes = memory.likely_device(settings.engine)
        budgets = memory.Budgets.of(settings.engine, device_bytes)
        precision = settings.engine.precision or ("bf16" if device == "cuda" else "fp32")
        listed = {entry.id.lower(): entry for entry in [*_BUILT_IN, *map(_added, settings.models)]}
        self._entries = {key: _within(budgets, entry, 2 if precision == "bf16" else 4) for key, entry in listed.items()}
        self._pinned = {bases.AUTOMATIC.id: bases.AUTOMATIC}  # The hub has no such model.

        comfortable = _COMFORTABLE_ON.get(device) or _COMFORTABLE_PER_CORE * (os.cpu_count() or 1)
        for key, entry in self._entries.items():
            quick = entry.id in _AUTOMATIC or (entry.params_b is not None and entry.params_b <= comfortable)
            self._entries[key] = replace(entry, recommended=quick and not entry.unavailable)

    @property
    def entries(self) -> list[ModelInfo]:
        return list(self._entries.values())

    def find(self, model_id: str) -> ModelInfo | None:
        return self._entries.get(model_id.lower())

    def pin(self, model_id: str) -> Base:
        """Fixes its revision. Without a known commit, the first call asks the hub or reads its folder."""
        entry = self.find(model_id)
        if entry is None:
            why = f"it is not in the catalogue; choose one that is, such as {DEFAULT_MODEL}, or add it under [[models]]"
            raise not_trainable(model_id[:200], why)
        if entry.unavailable:
            raise Unprocessable(entry.unavailable[1], "MODEL_NOT_TRAINABLE")
        if entry.id == bases.AUTOMATIC.id:
            self._pretrained()  # A wrong path is told now, and not passed over for the hub.
        return self._pin(entry)

    def pin_recipe(self, base: Base, recipe: AnyRecipe) -> AnyRecipe:
        """The automatic encoder's recipe gains the two encoders that it chooses between, as the operator lists them."""
        if base != bases.AUTOMATIC or not isinstance(recipe, EncoderRecipe):
            return recipe
        english, multilingual = self._pretrained()
        return replace(recipe, english=english, multilingual=multilingual)

    def _pretrained(self) -> list[Base]:
        """One that does not fit in memory is no error: the training skips it."""
        entries = [self._entries[base.id.lower()] for base in (bases.ENGLISH, bases.MULTILINGUAL)]
        for entry in entries:
            if entry.kind != "encoder":
                why = f"{entry.id} cannot be used: {entry.path} holds no encoder; correct its path under [[models]]."
                raise Unprocessable(entry.unavailable[1] if entry.unavailable else why, "MODEL_NOT_TRAINABLE")
        return [self._pin(entry) for entry in entries]

    def _pin(self, entry: ModelInfo) -> Base:
        if entry.id not in self._pinned:
            self._pinned[entry.id] = (
                Base(entry.id, files.fingerprint(entry.path), str(entry.path), entry.kind)
                if entry.path
                else Base(entry.id, files.commit_of(entry.id, entry.revision), kind=entry.kind)
            )
        return self._pinned[entry.id]


def _added(model: ExtraModel) -> ModelInfo:
    if model.path is None:
        unknown = ModelInfo(model.id, "", None, kind=model.kind or "decoder")
        known = next((entry for entry in _BUILT_IN if entry.id.lower() == model.id.lower()), unknown)
        return replace(known, revision=model.revision or known.revision)
    folder = model.path.expanduser().resolve()
    if name := files.missing_file(folder):
        sentence = f"{model.id} cannot be used: {folder} has no {name}; correct its path under [[models]]."
        return ModelInfo(model.id, "", None, path=folder, unavailable=("FILES_MISSING", sentence))
    if (family := _model_type(folder)) in ENCODER_FAMILIES:
        parameters = sum(path.stat().st_size for path in files.weight_files(folder)) / 4  # They are stored in fp32.
        return ModelInfo(model.id, family, round(parameters / 1e9, 3), path=folder, kind="encoder")
    try:
        architecture = Architecture.read(folder, model.id)
    except RequestError as error:
        return ModelInfo(model.id, "", None, path=folder, unavailable=("UNSUPPORTED_ARCHITECTURE", error.message))
    return ModelInfo(model.id, architecture.family, round(architecture.parameters / 1e9, 3), path=folder)


def _model_type(folder: Path) -> str:
    try:
        return str(json.loads((folder / "config.json").read_bytes())["model_type"])
    except (OSError, ValueError, KeyError, TypeError):  # `Architecture.read` says what is wrong with it.
        return ""


def _within(budgets: memory.Budgets, entry: ModelInfo, bytes_per_parameter: int) -> ModelInfo:
    if entry.params_b is None:
        return entry
    for purpose, need in kinds.named(entry.kind).memory_needed(entry.params_b * 1e9, bytes_per_parameter).items():
        if need > (budget := getattr(budgets, purpose)):
            error = memory.over_budget(purpose, entry.id, need, budget)
            return replace(entry, unavailable=(error.code, error.message))
    return entry
