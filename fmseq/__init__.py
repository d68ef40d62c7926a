"""Few-step text generation by flow matching.

The public interface is `load`, `train`, `UserError`, `SNAKEFILE`, and what a method or a solver of your own needs
(docs/extending.md). Every submodule is private and may change.
"""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fmseq.core.errors import UserError
from fmseq.core.files import HOME

if TYPE_CHECKING:
    from fmseq.data.given_pairs import Pairs
    from fmseq.inference.generating import TextGenerator
    from fmseq.inference.generator import Generator
    from fmseq.methods.common.base import (
        Batch,
        Candidate,
        Context,
        DecodeSettings,
        Method,
        ModelSettings,
        Noise,
        Sources,
        Tokens,
        Vocabulary,
    )
    from fmseq.methods.fmseq import FMSeq
    from fmseq.methods.settings import FMSeqSettings
    from fmseq.sampling.flow import Euler, Flow, Solver
    from fmseq.sampling.settings import FMSeqDecoding

# OpenMP's threads spin for milliseconds while they wait, which on a busy machine starves the one that they wait for.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
# ONNX Runtime would report its use to its makers, from a thread for which a forked process waits for ever at its exit.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"

SNAKEFILE = str(HOME / "Snakefile")

__all__ = [
    "SNAKEFILE",
    "Batch",
    "Candidate",
    "Context",
    "DecodeSettings",
    "Euler",
    "FMSeq",
    "FMSeqDecoding",
    "FMSeqSettings",
    "Flow",
    "Method",
    "ModelSettings",
    "Noise",
    "Solver",
    "Sources",
    "Tokens",
    "UserError",
    "Vocabulary",
    "load",
    "train",
]
# The modules of the classes that are not in `fmseq.methods.common.base`.
_MODULES = {
    "Euler": "sampling.flow",
    "FMSeq": "methods.fmseq",
    "FMSeqDecoding": "sampling.settings",
    "FMSeqSettings": "methods.settings",
    "Flow": "sampling.flow",
    "Solver": "sampling.flow",
}


def __getattr__(name: str) -> object:
    """The classes of the method interface load torch, so they are imported on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'fmseq' has no attribute {name!r}")
    module = _MODULES.get(name, "methods.common.base")
    return getattr(importlib.import_module(f"fmseq.{module}"), name)


def load(folder: str | os.PathLike[str], trust_code: bool = False, threads: int | None = None) -> "TextGenerator":
    """Open a model folder such as `results/g2p/models/fmseq`, an exported folder, or either by its Hugging Face id.

    A model folder runs in PyTorch, on a GPU if there is one. Code that lies inside it runs only with `trust_code`.
    `threads` are those of one call. An export has its own, while PyTorch has one setting for the whole process.
    """
    from fmseq.inference import loading

    return loading.load(folder, trust_code, threads)


def train(pairs: "Pairs", folder: str | os.PathLike[str], valid: "Pairs | None" = None, **options: Any) -> "Generator":
    """Train a model on a list of pairs, a file or a `datasets.Dataset`, save it in `folder` and return it.

    It trains the candidates that suit the pairs within `budget_minutes`, and keeps the best by `metric`. With `method`
    it trains just that method, and with `init` it trains a model further. The other `options` are `pretrained`, and the
    config's `model`, `train`, `tokenizer`, `data` and `runtime` as dicts. The same call resumes if it is interrupted.
    """
    from fmseq.cli import from_pairs

    return from_pairs.train(pairs, Path(folder), valid, options)
