"""Tiny random models of every kind that the engine takes compute the same after an export."""

import itertools
import json

import pytest
import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.export.llama_cpp import llama_server, needs_llama_cpp
from tests.export.versions import FLOORS, RandomAdapters, export, new_pipeline, put_live
from tests.support.server import serving
from tests.support.tiny_model import CHATML, CHATML_WITH_TOOLS, make_tiny_model, plain_model
from tuneloop.base.errors import RequestError
from tuneloop.export import folders as export_folders
from tuneloop.models import closed_set
from tuneloop.models.renderer import renderer_for
from tuneloop.prompts.conversation import Answer, Prompt

pytestmark = pytest.mark.slow

TEXT = "I'LL pay 1234567 for it's  2 cafés?!\n\n  (東京) x=42;\tok\n"
MESSAGES = [{"role": "user", "content": TEXT}]
TOOLS = [{"type": "function", "function": {"name": "pay", "description": "é<", "parameters": {"type": "object"}}}]
BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
GPT2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Like Llama 3's, it writes a special token by its name, and today's date where the runtime has one.
DATED = "{{ eos_token }}{{ strftime_now('%Y') if strftime_now is defined else '1999' }}" + CHATML


def by_pattern(pattern):
    return [pre_tokenizers.Split(Regex(pattern), "isolated"), BYTES]


SMOL = {"steps": [pre_tokenizers.Digits(individual_digits=True), GPT2]}
QWEN = {"steps": by_pattern(QWEN_PATTERN), "normalizer": normalizers.NFC()}
LLAMA3 = {"steps": by_pattern(QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")), "ignore_merges": True}
SCALED = {"factor": 4.0, "original_max_position_embeddings": 128, "rope_theta": 1000.0}
LLAMA3_ROPE = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 8.0}
YARN = SCALED | {"rope_type": "yarn"}

WRITABLE = {
    "llama-biased": ("llama", SMOL, {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
    "llama-3": ("llama", LLAMA3, {"rope_parameters": LLAMA3_ROPE, "template": DATED, "eos_token_id": [0, 1]}),
    "mistral": (
        "mistral",
        {"steps": [GPT2]},
        {"head_dim": 16, "rope_parameters": {"rope_type": "linear", "factor": 4.0}},
    ),
    "qwen2": ("qwen2", QWEN, {"rope_parameters": YARN, "template": CHATML_WITH_TOOLS}),
    "qwen3": ("qwen3", QWEN, {"head_dim": 16, "tie_word_embeddings": True}),
}
UNWRITABLE = {
    "tokenizer": ("mistral", {"steps": [pre_tokenizers.Metaspace()]}, {}),
    "beta_fast": ("qwen2", QWEN, {"rope_parameters": YARN | {"beta_fast": 8.0}}),
    "biases": ("qwen3", QWEN, {"attention_bias": True}),
    "heads": ("qwen2", QWEN, {"head_dim": 16}),
    "positions": ("qwen3", QWEN, {"rope_parameters": LLAMA3_ROPE}),
    "end": ("llama", SMOL, {"eos_token_id": [0, 1, 3]}),
}


def write_tokenizer(folder, steps, normalizer=None, ignore_merges=False):
    """Its merges cross every boundary in TEXT, so a runtime that splits elsewhere gets other tokens."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer, tokenizer.decoder = BYTES, decoders.ByteLevel()
    specials = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    trainer = trainers.BpeTrainer(vocab_size=360, special_tokens=specials, initial_alphabet=BYTES.alphabet())
    tokenizer.train_from_iterator(map("".join, itertools.pairwise(TEXT)), trainer)
    tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizers.Sequence(steps), normalizer
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"])
    tokenizer.save(str(folder / "tokenizer.json"))


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    root, kinds = tmp_path_factory.mktemp("zoo"), WRITABLE | UNWRITABLE
    for name, (family, splitting, config) in kinds.items():
        make_tiny_model(root / name, family, vocab_size=384, **config)
        write_tokenizer(root / name, **splitting)
    listed = [{"id": name, "path": root / name} for name in kinds]
    with serving(root / "home", RandomAdapters(), floors=FLOORS, models=listed) as server:
        yield server


@pytest.fixture(scope="module", params=WRITABLE)
def version(zoo, request):
    """Its pipeline's slug, the server's tokens for the prompt, and what PEFT makes of them from the server's files."""
    name = request.param
    adapter = zoo.installation.artifacts.adapter(put_live(zoo, new_pipeline(zoo, name, name)))
    base = zoo.installation.catalogue.pin(name)
    tokens = renderer_for(base).prompt_tokens(Prompt(MESSAGES, TOOLS))
    return name, tokens, next_logprobs(plain_model(base, adapter), tokens)


@torch.no_grad()
def next_logprobs(model, tokens):
    return model(torch.tensor([tokens])).logits[0, -1].log_softmax(0)


def test_transformers_computes_the_same_from_shards(zoo, version, tmp_path, monkeypatch):
    slug, tokens, expected = version
    monkeypatch.setattr(export_folders, "SHARD_BYTES", 40_000)
    out = export(zoo, "merged", tmp_path / "out", slug)
    assert len(set(json.loads((out / "model.safetensors.index.json").read_text())["weight_map"].values())) > 2

    model, tokenizer = AutoModelForCausalLM.from_pretrained(out), AutoTokenizer.from_pretrained(out)
    inputs = tokenizer.apply_chat_template(MESSAGES, tools=TOOLS, add_generation_prompt=True, return_tensors="pt")
    assert model.generate(**inputs, max_new_tokens=1)[0].tolist() == [*tokens, expected.argmax()]
    torch.testing.assert_close(next_logprobs(model, tokens), expected, atol=1e-4, rtol=0)
    assert model.generation_config.eos_token_id == ([0, 1, 2] if slug == "llama-3" else [2])


@needs_llama_cpp
def test_llama_cpp_computes_the_same(zoo, version, tmp_path):
    slug, tokens, expected = version
    with llama_server(export(zoo, "gguf", tmp_path / "out", slug)) as post:
        text = post("/apply-template", messages=MESSAGES, tools=TOOLS)["prompt"]
        assert post("/tokenize", content=text, add_special=True)["tokens"] == tokens
        # The grammar keeps it from a token that is half a character, which is reported without probabilities.
        reply = post("/completion", prompt=tokens, n_predict=1, n_probs=20, grammar='root ::= "ab"')
    found = {each["id"]: each["logprob"] for each in reply["completion_probabilities"][0]["top_logprobs"]}
    assert len(found) == 20
    assert found == pytest.approx({token: float(expected[token]) for token in found}, abs=1e-3)


@needs_llama_cpp
def test_a_closed_set_goes_along_as_a_grammar(zoo, tmp_path):
    labels, renderer = ['a "b"', "c\\d\ne", "東京"], renderer_for(zoo.installation.catalogue.pin("qwen3"))
    answers = json.dumps([renderer.answer_tokens(Answer(label)) for label in labels])
    zoo.replace_weights(put_live(zoo, new_pipeline(zoo, "qwen3", "labels")), {closed_set.FILE: answers.encode()})
    assert json.loads((export(zoo, "adapter", tmp_path / "peft", "labels") / "answers.json").read_text()) == labels
    out = export(zoo, "gguf", tmp_path / "out", "labels")
    with llama_server(out) as post:
        options = {"prompt": "?", "grammar": (out / "answers.gbnf").read_text("utf-8"), "temperature": 5, "top_k": 0}
        assert {post("/completion", seed=seed, **options)["content"] for seed in range(40)} == set(labels)


@pytest.mark.parametrize("cause", UNWRITABLE)
def test_what_llama_cpp_would_get_wrong_is_refused(zoo, cause, tmp_path):
    put_live(zoo, new_pipeline(zoo, cause, cause))
    with pytest.raises(RequestError, match=rf"GGUF: .*{cause}.*--format merged") as refused:
        export(zoo, "gguf", tmp_path / "out", cause)
    assert refused.value.code == "FORMAT_UNSUPPORTED"
    assert not list(tmp_path.iterdir())
    assert (export(zoo, "merged", tmp_path / "out", cause) / "model.safetensors").exists()
