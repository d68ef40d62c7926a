"""Small models of each method that can be exported, and sources for them."""

import random
from functools import cache

import torch

from fmseq.data.settings import TokenizerSettings
from fmseq.data.tokenizers import Tokenizer
from fmseq.inference.model import Model
from fmseq.sampling.language_model import LanguageModel
from helpers import batch_of
from ngram_models import fitted

WORDS = [f"w{number}" for number in range(23)]
SOURCES = [" ".join(random.Random(row).choices(WORDS, k=1 + row % 9)) for row in range(18)] + ["w3 " * 50, "unseen w1"]
SIZES = {"width": 16, "layers": 2, "heads": 2, "dropout": 0, "max_length": 32}
PRE = {"norm": "pre", "convolution": True}
GATED = {"model_type": "t5", "vocab_size": 32, "d_model": 16, "d_kv": 4, "num_heads": 2, "num_layers": 2, "d_ff": 24}
GATED |= {"feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0, "eos_token_id": 3}
GATED |= {"relative_attention_max_distance": 12, "relative_attention_num_buckets": 8}
MODELS = {
    "fast": ("fmseq-fast", PRE | {"decoder_layers": 1}),
    "ctc": ("ctc", {}),
    "fast-searched": ("fmseq-fast", PRE | {"decoder_layers": 1, "unmasking": False}),
    "ctc-searched": ("ctc", {}),
    "editor-searched": ("editor", {"layers": 1}),
    "flow": ("fmseq", {"embedding": 8, "time_features": 8, "positions": "segment"}),
    "velocity": ("fmseq", {"embedding": 8, "time_features": 8, "predict": "velocity", "self_condition": False}),
    "editor": ("editor", {"layers": 1}),
    "convolution": ("transformer", PRE | {"draft_heads": 3}),
    "post-norm": ("transformer", {}),
    "shallow": ("transformer", {"norm": "pre", "decoder_layers": 1}),
    "t5": ("seq2seq", {"draft_heads": 2}),
    "gated": ("seq2seq", {"architecture": {"config": GATED, "marks": [3]}}),
    "cmlm": ("cmlm", {}),
}


@cache
def model(name):
    """Random weights, so large that a text depends on its source and on all before it."""
    torch.manual_seed(0)
    tokenizer = Tokenizer.fit(TokenizerSettings(kind="words"), "none", [(" ".join(WORDS), "")])
    made = Model.create(MODELS[name][0], SIZES | MODELS[name][1], tokenizer)
    batch = batch_of([(range(7, 7 + length), range(7, 9 + length)) for length in range(1, 9)])
    made.method.fit(batch.source.lengths.numpy(), batch.target.lengths.numpy())
    made.method.fit_tokens([batch])
    for key, parameter in made.method.named_parameters():
        if "norm" not in key:
            torch.nn.init.normal_(parameter, std=0.1 if name in ("flow", "velocity") and "layers" in key else 0.5)
    if name.endswith("-searched"):
        made.method.language_model = LanguageModel(fitted(batch.target.tolist(), 3, size=30), 0.5, 1.0)
    made.method.eval()
    return made
