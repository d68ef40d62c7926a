"""A folder for CTranslate2, behind the same tokenizer as any other."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fmseq.core.errors import UserError
from fmseq.data.vocabulary import Vocabulary
from fmseq.inference.export_folder import ExportConfig, verify
from fmseq.inference.runtime.forking import Threaded
from fmseq.inference.runtime.sampler import Request, Sampler
from fmseq.sampling.candidate import Candidate
from fmseq.sampling.settings import BeamDecoding


class CTranslate2(Sampler):
    Decoding = BeamDecoding
    pass_positions = 2048

    def __init__(self, folder: Path, config: ExportConfig, vocabulary: Vocabulary, threads: int) -> None:
        super().__init__(folder, config, vocabulary, threads)
        self._folder = folder.resolve()
        self._config = config
        self._threads = threads
        self._translator = self._load()
        self._tokens = json.loads((folder / "shared_vocabulary.json").read_bytes())
        self._ids = {token: index for index, token in enumerate(self._tokens)}

    def _load(self) -> Threaded[Any]:
        """In a thread of its own, as CTranslate2 sets the caller's OpenMP thread count, which torch goes by too."""
        import ctranslate2

        with ThreadPoolExecutor(1) as loader:
            loading = loader.submit(ctranslate2.Translator, str(self._folder), intra_threads=self._threads)
            return Threaded(loading.result())

    def generate(self, request: Request) -> list[Candidate]:
        if self._translator.is_inherited:
            if verify(self._folder).checksums != self._config.checksums:
                raise UserError(f"{self._folder}: has changed since it was loaded; load it again")
            self._translator = self._load()
        settings = request.settings
        limits = request.limits.by_row
        sources = [[self._tokens[index] for index in ids] for ids in self.with_special_tokens(request)]
        results = self._translate(sources, max(limits), request)
        for row, limit in enumerate(limits):  # CTranslate2 has one limit for a whole batch.
            if any(len(tokens) > limit for tokens in results[row].hypotheses):
                results[row] = self._translate([sources[row]], limit, request)[0]
        candidates = []
        for result in results:
            for rank in (min(rank, len(result.hypotheses) - 1) for rank in range(settings.candidates)):
                ids = [self._ids[token] for token in result.hypotheses[rank]]
                score = result.scores[rank] if request.needs_scores else None
                candidates.append(Candidate(ids, score, len(ids) + 1))
        return candidates

    def _translate(self, sources: list[list[str]], limit: int, request: Request) -> list[Any]:
        settings = request.settings
        results = self._translator.value.translate_batch(
            sources,
            beam_size=settings.hypotheses,
            num_hypotheses=settings.candidates,
            length_penalty=settings.length_penalty,  # CTranslate2 divides by the length itself to this power.
            max_input_length=0,
            min_decoding_length=0,
            max_decoding_length=limit,
            return_scores=request.needs_scores,
        )
        return list(results)
