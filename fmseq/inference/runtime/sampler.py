"""The base of the classes that run a sampler of `fmseq.sampling` on an exported folder's graphs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fmseq.core.random_keys import sentence_keys
from fmseq.data.vocabulary import Vocabulary
from fmseq.inference.export_folder import ExportConfig
from fmseq.inference.runtime.forking import Threaded
from fmseq.sampling.candidate import Candidate
from fmseq.sampling.language_model import LanguageModel, in_force
from fmseq.sampling.limits import OutputLimits
from fmseq.sampling.settings import DecodeSettings, FusedDecoding, PrefixSearchDecoding

Arrays = dict[str, np.ndarray]


def default_threads() -> int:
    """As in PyTorch, `OMP_NUM_THREADS` decides. 0 leaves it to the runtime."""
    return int(text) if (text := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() else 0


class Session:
    """One ONNX graph. It takes from its arguments the inputs that it has, and names its outputs."""

    def __init__(self, path: Path, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Another graph runs next.
        # That fused operator takes twice as long as its parts.
        session = onnxruntime.InferenceSession(
            path, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
        )
        self._session = Threaded(session)  # After a fork, the calling thread does all of its work.
        self.inputs = {value.name: value.shape for value in session.get_inputs()}
        self._outputs = [value.name for value in session.get_outputs()]
        self.watch: Callable[[Arrays], None] | None = None

    def __call__(self, **arrays: np.ndarray) -> Arrays:
        results = self._session.value.run(self._outputs, {name: arrays[name] for name in self.inputs})
        outputs = dict(zip(self._outputs, results, strict=True))
        if self.watch:
            self.watch(outputs)
        return outputs


@dataclass
class Request:
    """A batch of sources."""

    texts: list[str]
    tokens: list[list[int]]
    settings: Any
    limits: OutputLimits
    needs_scores: bool
    """A softmax costs a fifth of a small model's pass, and one output needs only the argmax."""

    @cached_property
    def keys(self) -> np.ndarray:
        """The key of each candidate's random numbers."""
        return np.array(sentence_keys(self.settings.seed, self.texts, self.settings.candidates), np.int64)


class Sampler:
    Decoding: ClassVar[type[DecodeSettings]] = DecodeSettings
    pass_positions: ClassVar[int] = 512
    """The most source positions in a batch. Small batches have little padding, and stay in the CPU's cache."""

    def __init__(self, folder: Path, config: ExportConfig, vocabulary: Vocabulary, threads: int) -> None:
        self.shapes = config.shapes
        self.vocabulary = vocabulary
        self._language_model = LanguageModel.load(folder, config.search) if config.search else None
        paths = [folder / Path(name).name for name in config.checksums]
        self.graphs = {path.stem: Session(path, threads) for path in paths if path.suffix == ".onnx"}

    def generate(self, request: Request) -> list[Candidate]:
        """Decode `settings.candidates` outputs for each source, in the order of the sources."""
        raise NotImplementedError

    def language_model(self, settings: PrefixSearchDecoding | FusedDecoding) -> LanguageModel | None:
        return in_force(self._language_model, settings.lm_weight, settings.token_bonus)

    def with_special_tokens(self, request: Request) -> list[list[int]]:
        return [[*self.shapes.marks[:-1], *ids, *self.shapes.marks[-1:]] for ids in request.tokens]

    def source(self, request: Request) -> Arrays:
        rows = self.with_special_tokens(request)
        return {"source": padded(rows, self.shapes.marks[-1]), "source_mask": length_mask(list(map(len, rows)))}


def padded(rows: Sequence[list[int]], value: int = 0) -> np.ndarray:
    longest = max(1, *map(len, rows))
    return np.array([row + [value] * (longest - len(row)) for row in rows], np.int64)


def length_mask(lengths: Sequence[int]) -> np.ndarray:
    """(rows, longest), with 1 at real tokens."""
    longest = max(lengths)
    return np.array([[1] * length + [0] * (longest - length) for length in lengths], np.int32)


def take(arrays: Arrays, rows: np.ndarray | list[int]) -> Arrays:
    return {name: array[rows] for name, array in arrays.items()}
