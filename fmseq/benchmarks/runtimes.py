"""Models in each runtime that can run them: the rows of `runtimes.csv`, and `fmseq bench runtimes`."""

import itertools
import logging
import random
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple, cast

import numpy as np
import torch

from fmseq.benchmarks.folders import FolderToTime, Timing, time_folders
from fmseq.core.errors import UserError
from fmseq.core.files import Json
from fmseq.core.hardware import processor
from fmseq.data.tokenizers import Tokenizer
from fmseq.data.vocabulary import RESERVED
from fmseq.export.export import Options, write
from fmseq.inference.generator import Generator
from fmseq.inference.model import Model
from fmseq.inference.model_folder import WEIGHTS
from fmseq.methods.fmseq_fast import FastFlow
from fmseq.sampling.language_model import LanguageModel
from fmseq.sampling.settings import DecodeSettings
from fmseq.training.kneser_ney import estimate

log = logging.getLogger(__name__)

FORMATS: tuple[Literal["onnx", "ctranslate2"], ...] = ("onnx", "ctranslate2")
PRECISIONS = ("fp32", "int8")
RUNTIMES = {"onnx": "ONNX Runtime", "ctranslate2": "CTranslate2"}
BASE = {"width": 512, "layers": 6, "heads": 8, "dropout": 0, "norm": "pre"}
BASE_VOCABULARY = 32_000
BASE_TOKENS = 25
BASE_ROWS = 24
BASE_TEXTS = 20_000


class Decoder(NamedTuple):
    """A decode of a model, with PyTorch's outputs for it."""

    load: Callable[[], tuple[Generator, DecodeSettings]]
    folders: dict[str, Path]
    """The folders of the model, which comes first, and of its drafter and rescorer, by their names in the settings."""
    outputs: list[str]


class _Row(NamedTuple):
    """A decode in one runtime and precision."""

    runtime: str
    precision: str
    size_mb: float
    folder: FolderToTime


def runtimes(decoders: Sequence[Decoder], sources: list[str], score: Callable[[list[str]], Json]) -> list[list[Json]]:
    """For each decoder, a row for PyTorch and for each export that it has. `score` gives the metrics of outputs."""

    def measured(row: _Row, timing: Timing, pytorch_outputs: list[str]) -> Json:
        values: Json = {"runtime": row.runtime, "precision": row.precision, "size_mb": row.size_mb} | asdict(timing)
        outputs = values.pop("outputs") or pytorch_outputs
        same = fmean(output == expected for output, expected in zip(outputs, pytorch_outputs, strict=True))
        return values | score(outputs) | {"same_text": same, "hardware": f"{processor()} x1"}

    with tempfile.TemporaryDirectory() as scratch:
        tables = [list(_rows(decoder, Path(scratch, str(number)))) for number, decoder in enumerate(decoders)]
        timings = iter(time_folders([row.folder for rows in tables for row in rows], sources))
    return [
        [measured(row, next(timings), decoder.outputs[: len(sources)]) for row in rows]
        for decoder, rows in zip(decoders, tables, strict=True)
    ]


def _rows(decoder: Decoder, scratch: Path) -> Iterator[_Row]:
    generator, settings = decoder.load()
    values = settings.model_dump(exclude={"precision"})
    folder = next(iter(decoder.folders.values()))
    paths = {
        key: str(decoder.folders[name]) for key in ("draft", "rescore") if (name := values.get(key)) in decoder.folders
    }
    size = sum((model / WEIGHTS).stat().st_size for model in decoder.folders.values())
    yield _Row("PyTorch", "fp32", size / 1e6, FolderToTime(folder, values | paths | {"precision": "fp32"}))

    export_values = {key: value for key, value in values.items() if (key, value) != ("draft_tokens", None)}
    for kind, precision in itertools.product(FORMATS, PRECISIONS):
        out = scratch / f"{kind}-{precision}"
        out.mkdir(parents=True)
        try:
            write(generator, out, Options(kind, precision == "int8", export_values))
        except UserError as error:
            log.debug("%s: no row for %s: %s", folder, kind, error)
            continue
        size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
        yield _Row(RUNTIMES[kind], precision, size / 1e6, FolderToTime(out, needs_outputs=True))


def at_base_size(rows: int | None, sizes: Json = BASE) -> Json:
    """`fmseq-fast` and its search in ONNX Runtime against greedy CTranslate2, each at its faster precision.

    The weights are random. A source and the Transformer's text have 25 tokens, and the step has twice as many frames.
    Such weights are sure of no frame, which is the search's slowest case.
    """
    words = [f"w{index}" for index in range(BASE_VOCABULARY - RESERVED)]
    tokenizer = Tokenizer(
        {"format": 1, "kind": "words", "target_kind": "words", "normalizer": "none", "symbols": words}
    )
    torch.manual_seed(0)
    fast = Model.create("fmseq-fast", sizes | {"convolution": True, "stretch": 2, "unmasking": False}, tokenizer)
    ranks = np.random.default_rng(0).zipf(1.2, BASE_TEXTS * BASE_TOKENS)
    ngrams = estimate(RESERVED + ranks % len(words), np.full(BASE_TEXTS, BASE_TOKENS), 4, BASE_VOCABULARY)
    fast.method.language_model = LanguageModel(ngrams, weight=0.5, bonus=5)
    rival = Model.create("transformer", sizes, tokenizer)
    assert cast(FastFlow, fast.method).frame_counts(torch.tensor(BASE_TOKENS)) == 2 * BASE_TOKENS
    draw = random.Random(0)
    sources = [" ".join(draw.choices(words, k=BASE_TOKENS)) for _ in range(rows or BASE_ROWS)]

    sides = [(fast, FORMATS[0], {"steps": 1}), (rival, FORMATS[1], {"max_new_tokens": BASE_TOKENS})]
    with tempfile.TemporaryDirectory() as scratch:
        folders = {}
        for (model, kind, decode), precision in itertools.product(sides, PRECISIONS):
            name = f"{kind}_{precision}_ms"
            out = Path(scratch, name)
            out.mkdir()
            write(Generator(model), out, Options(kind, precision == "int8", decode))
            folders[name] = FolderToTime(out, needs_outputs=name == "ctranslate2_int8_ms")
        timings = dict(zip(folders, time_folders(list(folders.values()), sources, with_batches=False), strict=True))
    latencies = {name: timing.latency_ms for name, timing in timings.items()}
    fast_ms = min(latencies["onnx_fp32_ms"], latencies["onnx_int8_ms"])
    rival_ms = min(latencies["ctranslate2_fp32_ms"], latencies["ctranslate2_int8_ms"])
    rival_tokens = fmean(len(text.split()) for text in timings["ctranslate2_int8_ms"].outputs)
    summary = {"ratio": rival_ms / fast_ms, "unit": "ms a sentence", "ours": fast_ms, "baseline": rival_ms}
    return summary | latencies | {"baseline_tokens": rival_tokens}
