import json
import os
import socket
import subprocess
import sys

import pytest

from tests.support.tiny_model import make_tiny_model
from tuneloop.base.errors import RequestError
from tuneloop.base.settings import Settings
from tuneloop.models import files
from tuneloop.models.catalogue import DEFAULT_MODEL, Catalogue
from tuneloop.models.encoder import bases


def test_a_built_in_model_is_found_in_any_case_and_pinned():
    catalogue = Catalogue(Settings())
    entry = catalogue.find(DEFAULT_MODEL.upper())
    assert (entry.author, entry.name, entry.recommended) == ("HuggingFaceTB", "SmolLM2-135M-Instruct", True)
    assert (catalogue.pin(DEFAULT_MODEL.lower()).id, len(catalogue.pin(DEFAULT_MODEL).revision)) == (DEFAULT_MODEL, 40)


@pytest.mark.parametrize(
    ("model", "why"), [("nobody/nothing", "catalogue"), ("Qwen/Qwen3-4B-Instruct-2507", "2.00 GB")]
)
def test_an_unknown_or_too_large_model_is_refused_with_the_reason(model, why):
    with pytest.raises(RequestError, match=why) as refused:
        Catalogue(Settings(engine={"training_memory_gb": 2})).pin(model)
    assert refused.value.code == "MODEL_NOT_TRAINABLE"


def test_a_folder_is_pinned_by_its_content(tmp_path):
    make_tiny_model(tmp_path)
    base = Catalogue(Settings(models=[{"id": "ours", "path": tmp_path}])).pin("ours")
    assert files.full_folder(base) == tmp_path
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"else")
    with pytest.raises(RequestError, match="have changed"):
        files.full_folder(base)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"model_type": "mamba"}, "mamba"),
        ({"quantization_config": {"bits": 4}}, "quantised"),
        ({"rope_scaling": {"type": "dynamic"}}, "dynamic"),
        (None, "has no config.json"),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(tmp_path, change, why):
    if change:
        make_tiny_model(tmp_path)
        config = tmp_path / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert why in Catalogue(Settings(models=[{"id": "ours", "path": tmp_path}])).find("ours").unavailable[1]


@pytest.mark.parametrize("index", ['{"weight_map": {"lm_head', "{}"])
def test_a_damaged_index_of_weights_costs_only_its_model(tmp_path, index):
    (tmp_path / "model.safetensors.index.json").write_text(index)
    catalogue = Catalogue(Settings(models=[{"id": "ours", "path": tmp_path}]))
    assert "no readable model.safetensors.index.json" in catalogue.find("ours").unavailable[1]


WITHOUT_A_HUB = """
from tuneloop.base.errors import RequestError
from tuneloop.models import files
from tuneloop.models.catalogue import DEFAULT_MODEL, Catalogue
from tuneloop.base.settings import Settings

for model in (DEFAULT_MODEL, "ours/unpinned"):
    try:
        files.full_folder(Catalogue(Settings(models=[{"id": "ours/unpinned"}])).pin(model))
    except RequestError as refusal:
        print(refusal.code)
"""


def test_without_a_hub_there_is_a_refusal_and_no_noise(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", WITHOUT_A_HUB], env=os.environ | hub, capture_output=True, text=True
        )
    assert (done.stdout.split(), done.stderr) == (["MODEL_UNAVAILABLE", "MODEL_REVISION_UNAVAILABLE"], "")


def test_encoders_are_pinned_and_fit_where_no_decoder_does():
    catalogue = Catalogue(Settings(engine={"serving_memory_gb": 1}))
    for base in (bases.AUTOMATIC, bases.ENGLISH, bases.MULTILINGUAL, bases.LARGE_ENGLISH):
        assert catalogue.pin(base.id) == base
    assert catalogue.find(DEFAULT_MODEL).unavailable[0] == "NOT_ENOUGH_MEMORY"


def test_an_operator_can_add_an_encoder(tmp_path):
    make_tiny_model(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "xlm-roberta"}')
    added = [{"id": "ours", "path": tmp_path}, {"id": "hub/encoder", "revision": "a" * 40, "kind": "encoder"}]
    catalogue = Catalogue(Settings(models=added))
    assert [catalogue.pin(one["id"]).kind for one in added] == ["encoder", "encoder"]
