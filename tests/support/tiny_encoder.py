"""A randomly initialised encoder that trains in a moment."""

import json
import string

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from tuneloop.models import files
from tuneloop.models.interface import Base

_SPECIALS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]  # RoBERTa and MPNet expect the padding token at 1.
_WORDS = """
    my card loan refund parcel was lost stolen late please help with the is a to in for now today case weather book
    table people stop music paris rome oslo lima cairo new york urgent thanks writing us
"""


def word_pieces() -> Tokenizer:
    """Like BERT's. It spells out the words that it does not know."""
    letters = string.ascii_lowercase + string.digits
    tokens = [*_SPECIALS, *letters, *(f"##{one}" for one in letters), *string.punctuation, *_WORDS.split(), "2nd"]
    tokenizer = Tokenizer(models.WordPiece({token: index for index, token in enumerate(dict.fromkeys(tokens))}))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    tokenizer.add_special_tokens(_SPECIALS)
    return tokenizer


def make_tiny_encoder(folder, family="bert", **overrides) -> Base:
    import torch
    from transformers import AutoConfig, AutoModel

    tokenizer = word_pieces()
    dimensions = {
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": 32,
        "hidden_dim" if family == "distilbert" else "intermediate_size": 48,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": 132,
        "pad_token_id": 1,
    }
    torch.manual_seed(0)
    model = AutoModel.from_config(AutoConfig.for_model(family, **dimensions | overrides))
    model.get_input_embeddings().weight.data.mul_(10)  # So that a word counts for more than its place.
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    return Base(f"tiny/{family}", files.fingerprint(folder), str(folder), "encoder")
