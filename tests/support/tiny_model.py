"""A randomly initialised model that loads in a moment, and the plain computation to hold the engine against."""

import json

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tuneloop.models import files
from tuneloop.models.interface import Base

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# A template with a form of its own for tools, as Qwen's has.
CHATML_WITH_TOOLS = (
    "{% for tool in tools or [] %}{{ tool | tojson }}\n{% endfor %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
    "{% for call in message.tool_calls %}{{ '\\n' if message.content or not loop.first }}"
    '<tool_call>\n{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}\n'
    "</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_WORDS = 'system user assistant Name the colour of the sky grass snow is blue green white {"city": "Paris"} é 東京'


def make_tiny_model(folder, family="llama", template=CHATML, **overrides) -> Base:
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    specials, alphabet = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        [_WORDS], trainers.BpeTrainer(vocab_size=320, special_tokens=specials, initial_alphabet=alphabet)
    )
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"])
    dimensions = {
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 512,
        "eos_token_id": 2,
    }
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **dimensions | overrides))
    for parameter in model.parameters():  # Also norms and biases, whose first values would hide a mistake.
        parameter.data.add_(torch.randn_like(parameter), alpha=0.2)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return Base(f"tiny/{family}", files.fingerprint(folder), str(folder))


def plain_model(base, adapter=None):
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(files.full_folder(base), dtype=torch.float32)
    return PeftModel.from_pretrained(model, adapter, is_trainable=True) if adapter else model


@torch.no_grad()
def plain_greedy(model, prompt, most, end):
    """The answer's tokens and their summed log-probability, with no cache and no batch."""
    answer, logprob = [], 0.0
    while len(answer) < most and end not in answer:
        best = model(torch.tensor([prompt + answer])).logits[0, -1].log_softmax(0).max(0)
        answer.append(int(best.indices))
        logprob += float(best.values)
    return answer, logprob
