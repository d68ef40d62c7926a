"""The generator of an exported folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fmseq.core.errors import UserError
from fmseq.core.files import read_record
from fmseq.data.grouping import micro_batches
from fmseq.data.tokenizers import Tokenizer
from fmseq.inference.export_folder import DRAFTER, TOKENIZER, ExportConfig, SamplerName, is_exported, verify
from fmseq.inference.generating import TextGenerator
from fmseq.inference.runtime import parallel
from fmseq.inference.runtime.autoregressive import Autoregressive, OnnxTarget
from fmseq.inference.runtime.ctranslate import CTranslate2
from fmseq.inference.runtime.sampler import Request, Sampler, default_threads
from fmseq.inference.speculative import Speculative
from fmseq.metrics.outputs import TextCandidate
from fmseq.sampling.limits import UNLIMITED, OutputLimits
from fmseq.sampling.settings import DecodeSettings, LimitedDecoding

SAMPLERS: dict[SamplerName, type[Sampler]] = {
    "unmasking": parallel.Unmasking,
    "ctc": parallel.Ctc,
    "flow": parallel.Flow,
    "editor": parallel.Editor,
    "one-pass": parallel.OnePass,
    "autoregressive": Autoregressive,
    "ctranslate2": CTranslate2,
}


class Exported(TextGenerator):
    def __init__(self, folder: Path, threads: int | None = None) -> None:
        self.folder = folder
        self._threads = threads or default_threads()
        self._config = verify(folder)
        sampler_class = SAMPLERS[self.config.shapes.sampler]
        super().__init__(Tokenizer(read_record(folder / TOKENIZER)), self.config.source_limit, sampler_class.Decoding)
        self.sampler = sampler_class(folder, self.config, self.tokenizer.vocabulary, self._threads)
        self._drafters: dict[str, Exported] = {}
        if capacity := self.config.shapes.capacity:
            self.note_on_limit = f". For more than {capacity} tokens, export again with --set max_new_tokens=N"

    @property
    def config(self) -> ExportConfig:
        return self._config

    def helper(self, name: str) -> "Exported":
        if name not in self._drafters:
            if not is_exported(folder := self.folder / name if name == DRAFTER else Path(name)):
                raise UserError(f"draft: {folder} is not an exported folder; give source, heads, or one that is")
            self._drafters[name] = Exported(folder, self._threads)
        return self._drafters[name]

    def decode(self, texts: Sequence[str], settings: DecodeSettings, needs_scores: bool) -> list[list[TextCandidate]]:
        if settings.rescore or settings.precision not in ("auto", "fp32"):
            raise UserError("decode settings: an exported folder cannot `rescore`, and its `precision` is fixed")
        encoded = [ids[: self.config.source_limit] for ids in self.encode(texts)]
        groups = [[0]]
        if len(texts) != 1:
            positions = np.array([len(ids) + 2 for ids in encoded], np.int64) * settings.hypotheses
            groups = [rows.tolist() for rows in micro_batches(positions, self.sampler.pass_positions)]
        decoded: dict[int, list[TextCandidate]] = {}
        for rows in groups:
            results = self._decode([texts[row] for row in rows], [encoded[row] for row in rows], settings, needs_scores)
            decoded |= zip(rows, results, strict=True)
        if not needs_scores:  # A search may have summed logits in place of log-probabilities.
            for (candidate,) in decoded.values():
                candidate["score"] = None
        return [decoded[row] for row in range(len(texts))]

    def _decode(
        self, texts: list[str], encoded: list[list[int]], settings: DecodeSettings, needs_scores: bool
    ) -> list[list[TextCandidate]]:
        """Decode one batch."""
        limits = self._limits(encoded, settings)
        request = Request(list(map(self.tokenizer.clean_source, texts)), encoded, settings, limits, needs_scores)
        if speculative := Speculative.around(self, settings):
            candidates = speculative.generate(texts, OnnxTarget(self.sampler, request), limits)
        else:
            candidates = self.sampler.generate(request)
        if isinstance(settings, LimitedDecoding):
            candidates = limits.applied_to(candidates)
        return self.as_texts(texts, candidates)

    def _limits(self, sources: list[list[int]], settings: DecodeSettings) -> OutputLimits:
        shapes = self.config.shapes
        max_new_tokens = getattr(settings, "max_new_tokens", None)
        return OutputLimits.of(map(len, sources), shapes.target_limit, max_new_tokens, shapes.capacity or UNLIMITED)
