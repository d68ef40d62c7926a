"""An exported Transformer or T5, as the `predict` of a search and as the target model of speculative decoding."""

import numpy as np

from fmseq.core.errors import UserError
from fmseq.inference.runtime.sampler import Request, Sampler, padded, take
from fmseq.sampling.arrays import log_softmax, top_one
from fmseq.sampling.autoregressive import NextToken
from fmseq.sampling.beam import search
from fmseq.sampling.candidate import Candidate
from fmseq.sampling.settings import FusedDecoding
from fmseq.sampling.speculative import Row

# The position of a rejected token in the cache. It lies in every query's future, so the causal mask hides it.
REJECTED = 1 << 30


class Autoregressive(Sampler):
    Decoding = FusedDecoding
    pass_positions = 2048

    def generate(self, request: Request) -> list[Candidate]:
        decoder = Decoder(self, request)

        def next_token(newest: np.ndarray) -> np.ndarray:
            return decoder.log_probs(decoder.run(newest[:, None], np.full(len(newest), decoder.length))[:, 0])

        def predict(rows: np.ndarray, parents: np.ndarray, newest: np.ndarray) -> np.ndarray:
            decoder.keep(parents.tolist())
            return next_token(newest)

        first = next_token(np.full(len(request.tokens), self.shapes.start))
        step: NextToken = predict
        if language_model := self.language_model(request.settings):
            first, step = language_model.fused(first, predict, decoder.end)
        return search(first, step, decoder.end, request.limits, request.settings)


class Decoder:
    """The decoder with a batch's encoded sources and its KV cache.

    Each row has its own positions, so a row never computes a token twice.
    """

    def __init__(self, sampler: Sampler, request: Request) -> None:
        self.end = sampler.shapes.marks[-1]
        self._graphs = sampler.graphs
        self._shapes = sampler.shapes
        self._normalizes = request.needs_scores or not request.settings.is_greedy
        source = sampler.source(request)
        self._memory = source | self._graphs["encoder"](**source)
        rows = len(request.tokens)
        self._source_of_row = list(range(rows))
        self._positions = np.zeros((rows, 0), np.int64)
        self._past = {
            name: np.zeros((rows, shape[1], 0, shape[3]), np.float32)
            for name, shape in self._graphs["decoder"].inputs.items()
            if name.startswith("past_")
        }

    @property
    def length(self) -> int:
        return self._positions.shape[1]

    def run(self, ids: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Run one pass over `ids`, (rows, length), whose first positions are `starts`, and return the states."""
        positions = starts[:, None] + np.arange(ids.shape[1])
        if self._shapes.capacity:  # A batch's padding may run past the limit.
            positions = np.minimum(positions, self._shapes.capacity + 1)
        self._positions = np.concatenate([self._positions, positions], 1)
        inputs = {"tokens": ids, "positions": positions, "key_positions": self._positions}
        outputs = self._graphs["decoder"](**self._memory, **self._past, **inputs)
        self._past = {name: outputs[f"next_{name}"] for name in self._past}
        return outputs["states"]

    def log_probs(self, states: np.ndarray) -> np.ndarray:
        logits = self._graphs["output"](states=states)["logits"]
        return log_softmax(logits) if self._normalizes else logits

    def keep(self, rows: list[int]) -> None:
        """Continue with these rows of the cache. Beams repeat and reorder them."""
        if rows == list(range(len(self._positions))):
            return
        self._past = take(self._past, rows)
        self._positions = self._positions[rows]
        sources = [self._source_of_row[row] for row in rows]
        if sources != self._source_of_row:
            self._memory = take(self._memory, rows)
            self._source_of_row = sources


class OnnxTarget(Decoder):
    """An export as the `TargetModel` of speculative decoding."""

    def __init__(self, sampler: Sampler, request: Request) -> None:
        self.has_heads = request.settings.uses_heads
        if self.has_heads and "heads" not in sampler.graphs:
            raise UserError("draft: this folder has no heads; export the model with --draft heads")
        super().__init__(sampler, request)

    def states(self, rows: list[Row]) -> np.ndarray:
        starts = np.array([len(row.text) for row in rows])
        self._forget_rejected(starts)
        inputs = [[row.text[-1] if row.text else self._shapes.start, *row.proposal] for row in rows]
        states = self.run(padded(inputs), starts)
        return np.concatenate([states[index, : len(ids)] for index, ids in enumerate(inputs)])

    def guess(self, states: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return top_one(self._graphs["heads"](**self._memory, states=states, chosen=chosen)["probabilities"])

    def _forget_rejected(self, starts: np.ndarray) -> None:
        """Hide each row's cached positions from its start on, and cut off what no row needs."""
        is_kept = self._positions < starts[:, None]
        used = int(np.flatnonzero(is_kept.any(0)).max(initial=-1)) + 1
        self._positions = np.where(is_kept, self._positions, REJECTED)[:, :used]
        self._past = {name: array[:, :, :used] for name, array in self._past.items()}
