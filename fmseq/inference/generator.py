"""From texts to candidates in PyTorch, in batches of similar length."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
import torch

from fmseq.core.errors import UserError
from fmseq.core.hardware import Hardware, in_parts_that_fit
from fmseq.core.runtime import Runtime
from fmseq.data.grouping import micro_batches
from fmseq.inference.generating import TextGenerator
from fmseq.inference.likelihood import rescore
from fmseq.inference.model import Model
from fmseq.inference.model_folder import ModelConfig
from fmseq.inference.speculative import Speculative
from fmseq.methods.common.autoregressive import Autoregressive, TorchTarget
from fmseq.methods.common.base import Sources
from fmseq.methods.common.tokenwise import Tokenwise
from fmseq.methods.registry import BUILT_IN
from fmseq.metrics.outputs import TextCandidate
from fmseq.nn.draft_heads import DraftHeads
from fmseq.nn.noise import Noise
from fmseq.sampling.prefix_search import Lattice
from fmseq.sampling.settings import HEADS, HEADS_SUFFIX, DecodeSettings, LimitedDecoding

Result = TypeVar("Result")
# Runs a batch, and returns its texts' results by their indices.
Batch = Callable[[], dict[int, Result]]


@cache
def _use_one_thread_after_a_fork() -> None:
    """A forked process would wait for ever for OpenMP's threads, which it lacks. On one thread torch needs none."""
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class Generator(TextGenerator):
    def __init__(
        self, model: Model, runtime: Runtime | None = None, load: Callable[[str], Model] | None = None
    ) -> None:
        """`load` opens the model that a decode names under `rescore` or `draft`."""
        super().__init__(
            model.tokenizer, model.method.source_limit if model.parameters else None, model.method.Decoding
        )
        _use_one_thread_after_a_fork()
        self.model = model
        self.runtime = runtime
        self._helper = cache(lambda name: Generator(load(name) if load else Model.load(Path(name)), runtime))

    @classmethod
    def load(cls, folder: str | os.PathLike[str], trust_code: bool = False) -> "Generator":
        def load(name: str) -> Model:
            if name == HEADS and not Path(name := f"{Path(folder).resolve()}{HEADS_SUFFIX}").exists():
                raise UserError(
                    f"draft: this model has no heads, and there is no folder {name}. The workflow trains them for a "
                    "decode that uses them, such as `verified`"
                )
            return Model.load(Path(name), trust_code)

        return cls(Model.load(Path(folder), trust_code), load=load)

    @property
    def config(self) -> ModelConfig:
        return self.model.config

    def helper(self, name: str) -> "Generator":
        return self._helper(name)

    def draft_heads(self) -> DraftHeads:
        """The model's own draft heads, or else those that are stored beside it."""
        method = cast(Autoregressive, self.model.method)
        heads = method.draft_heads or getattr(self.helper(HEADS).model.method, "draft_heads", None)
        if not heads or (len(heads.softmax.bias), heads.width) != method.output_matrix.shape:
            raise UserError("draft: the heads beside this model were trained for another one")
        return heads

    def decode(self, texts: Sequence[str], settings: DecodeSettings, needs_scores: bool) -> list[list[TextCandidate]]:
        return self._in_batches(texts, settings, partial(self._decode, settings))

    def lattices(self, texts: Sequence[str], settings: DecodeSettings) -> list[Lattice]:
        """What the prefix search would be given for each text."""

        def predict(texts: list[str], sources: Sources, hardware: Hardware) -> list[Lattice]:
            with hardware.autocast():
                return self.model.method.lattices(sources, settings)

        return self._in_batches(texts, settings, predict)

    def batches(self, texts: Sequence[str], settings: DecodeSettings) -> list[Batch[list[TextCandidate]]]:
        """The work, in batches of similar length that run when they are called."""

        def run(rows: list[int]) -> dict[int, list[TextCandidate]]:
            return dict(zip(rows, self.candidates([texts[row] for row in rows], settings), strict=True))

        hardware = Hardware.detect(settings.precision, self.runtime)
        return [partial(run, rows) for rows in self._groups(self._read(texts), settings, hardware)]

    def _read(self, texts: Sequence[str]) -> list[list[int]]:
        limit = self.model.method.source_limit
        return [ids[:limit] for ids in self.encode(texts)]

    def _groups(self, encoded: list[list[int]], settings: DecodeSettings, hardware: Hardware) -> list[list[int]]:
        if len(encoded) == 1:
            return [[0]]
        positions = self.model.method.positions(np.array([len(ids) for ids in encoded], np.int64)) * settings.hypotheses
        return [rows.tolist() for rows in micro_batches(positions, hardware.pass_positions)]

    def _in_batches(
        self,
        texts: Sequence[str],
        settings: DecodeSettings,
        work: Callable[[list[str], Sources, Hardware], list[Result]],
    ) -> list[Result]:
        hardware = Hardware.detect(settings.precision, self.runtime)
        method = self.model.method
        parameter = next(method.parameters(), None)
        # Visiting every module takes as long as a small model's pass, so it is done only if it is needed.
        if method.training or parameter is None or parameter.device.type != hardware.device.type:
            method.to(hardware.device).eval()
        encoded = self._read(texts)

        # Inference mode is a tenth faster on a CPU, but a user's method may keep a tensor for training.
        uses_inference_mode = hardware.device.type == "cpu" and self.model.config.method in BUILT_IN

        @torch.inference_mode() if uses_inference_mode else torch.no_grad()
        def run(rows: list[int]) -> dict[int, Result]:
            batch = [texts[row] for row in rows]
            tokens = self.model.sources(batch, [encoded[row] for row in rows], hardware.device)
            sources = Sources(list(map(self.tokenizer.clean_source, batch)), tokens)
            return dict(zip(rows, work(batch, sources, hardware), strict=True))

        results: dict[int, Result] = {}
        for rows in self._groups(encoded, settings, hardware):
            for part in in_parts_that_fit(run, rows):
                results |= part
        return [results[row] for row in range(len(texts))]

    def _decode(
        self, settings: DecodeSettings, texts: list[str], sources: Sources, hardware: Hardware
    ) -> list[list[TextCandidate]]:
        """Decode one batch."""
        method = self.model.method
        count = settings.candidates
        tokens = sources.tokens
        noise = Noise.for_sentences(settings.seed, sources.texts, count, hardware.device)
        with hardware.autocast():
            if speculative := Speculative.around(self, settings):
                assert isinstance(method, Autoregressive)
                heads = self.draft_heads().to(tokens.device) if speculative.settings.uses_heads else None
                limits = method.output_limits(tokens, speculative.settings)
                candidates = speculative.generate(texts, TorchTarget(method, tokens, heads), limits)
            else:
                candidates = method.generate(sources, settings, noise)
        if len(candidates) != len(texts) * count:
            raise ValueError(
                f"generate returned {len(candidates)} candidates for {len(texts)} sources, not {count} each"
            )
        if isinstance(settings, LimitedDecoding):
            candidates = cast(Tokenwise, method).output_limits(tokens, settings).applied_to(candidates)
        results = self.as_texts(texts, candidates)
        if settings.rescore:
            rescore(self.helper(settings.rescore).model, texts, results, settings, hardware)
        return results
