"""A folder for CTranslate2, behind the same tokenizer as any other."""

import json
from pathlib import Path

from fmseq.data.vocabulary import Vocabulary
from fmseq.runtime.folder import Shapes
from fmseq.runtime.sampler import Request, Sampler, thread_count
from fmseq.sampling.candidate import Candidate
from fmseq.settings.samplers import BeamDecoding


class CTranslate2(Sampler):
    Decoding = BeamDecoding
    pass_positions = 2048

    def __init__(self, folder: Path, shapes: Shapes, vocabulary: Vocabulary) -> None:
        import ctranslate2

        super().__init__(folder, shapes, vocabulary)
        self._translator = ctranslate2.Translator(str(folder), intra_threads=thread_count())
        self._tokens = json.loads((folder / "shared_vocabulary.json").read_bytes())
        self._ids = {token: index for index, token in enumerate(self._tokens)}

    def generate(self, request: Request) -> list[Candidate]:
        settings = request.settings
        results = self._translator.translate_batch(
            [[self._tokens[each] for each in ids] for ids in self.with_marks(request)],
            beam_size=settings.hypotheses,
            num_hypotheses=settings.candidates,
            length_penalty=settings.length_penalty,  # CTranslate2 divides by the length itself to this power.
            max_input_length=0,
            min_decoding_length=0,
            max_decoding_length=self.shapes.target_limit,
            return_scores=request.needs_scores,
        )
        made = []
        for result in results:
            for rank in (min(rank, len(result.hypotheses) - 1) for rank in range(settings.candidates)):
                ids = [self._ids[token] for token in result.hypotheses[rank]]
                made.append(Candidate(ids, result.scores[rank] if request.needs_scores else None, len(ids) + 1))
        return made
