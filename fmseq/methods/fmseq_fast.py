"""`fmseq-fast`: one pass from masked frames to a CTC alignment, searched with a language model.

With `unmasking` it is a discrete flow, whose further steps reveal the frames. See docs/methods.md for why.

At equal cost, none of these did better on validation: a predicted length, a directed acyclic output layer, refining
the model's own draft, rotary positions, or a wider network.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from fmseq.core.transfers import Packing, upload
from fmseq.data.batches import Batch, Tokens, length_mask
from fmseq.data.vocabulary import Vocabulary
from fmseq.methods.common import alignments
from fmseq.methods.common.base import Candidate, Context, Sources
from fmseq.methods.common.canvas import SLOPE_SCALE, fit_length_model, window_lengths
from fmseq.methods.common.tokenwise import Tokenwise
from fmseq.methods.settings import FastSettings
from fmseq.nn.frames import FrameNetwork, Frames
from fmseq.nn.noise import Noise
from fmseq.nn.sampled_softmax import IMPOSSIBLE, SampledSoftmax
from fmseq.sampling import ctc, unmasking
from fmseq.sampling.language_model import in_force
from fmseq.sampling.prefix_search import Lattice
from fmseq.sampling.settings import FastDecoding

COVERAGE = 0.99


class FastFlow(Tokenwise):
    Settings = FastSettings
    Decoding = FastDecoding
    settings: FastSettings
    line: Tensor
    """The slope and intercept of the length model, which gives a source's number of frames."""

    def __init__(self, settings: FastSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary, may_generate=(vocabulary.blank,))
        self.network = FrameNetwork(settings, vocabulary)
        self.head = SampledSoftmax(vocabulary.size)
        self.register_host_buffer("line", torch.tensor([SLOPE_SCALE, 0]))

    def fit_tokens(self, batches: Iterable[Batch]) -> None:
        counts = torch.zeros(self.vocabulary.size, dtype=torch.long)
        lengths = []
        for batch in batches:
            target = self.truncate(batch.target)
            counts += target.ids[target.visible].bincount(minlength=len(counts))
            lengths.append(np.stack([self.truncate(batch.source).lengths, alignments.min_frames(target)]))
        sources, frames = np.concatenate(lengths, 1)
        self.line.copy_(torch.tensor(fit_length_model(sources, frames, COVERAGE)))
        counts[self.vocabulary.blank] = counts.sum() // 3
        self.head.fit(counts, self.settings.softmax_sample)

    def positions(self, source_lengths: np.ndarray, target_lengths: np.ndarray | None = None) -> np.ndarray:
        frames = self.frame_counts(torch.tensor(source_lengths)).numpy()
        frames = frames if target_lengths is None else np.maximum(frames, target_lengths.clip(max=self.source_limit))
        return source_lengths.clip(max=self.source_limit) + frames

    def loss(self, batch: Batch, context: Context) -> dict[str, Tensor]:
        """The CTC loss -log p(target | state), over the alignments that agree with the state's revealed frames."""
        target = self.truncate(batch.target)
        counts = self.frame_counts(batch.source.host.lengths).maximum(alignments.min_frames(target.host))
        frames = self._frames(batch.source, counts)
        counts = upload(counts, target.device)
        classes, ids = alignments.own_classes(target, self.vocabulary.blank)
        labels = Tokens(ids, target.lengths)
        draws = context.shared_uniform(self.vocabulary.size)

        def predict(state: Tensor) -> Tensor:
            return self.head.log_probs(self.network(frames, state), self.network.embedding, classes, draws)

        masked = self._masked(frames)
        if not self.settings.unmasking:
            return {"alignment": self.per_token(alignments.negative_log_likelihood(predict(masked), counts, labels))}
        with torch.no_grad():
            first = predict(masked)
            path = alignments.best_alignment(first, counts, labels)
            time = context.noise.uniform("time")
            if self.settings.glancing:  # Qian et al. (2021): reveal no more than the first pass got wrong.
                is_token = frames.visible & (path > 0)
                wrong = (1 - first.gather(2, path[..., None])[..., 0].exp()) * is_token
                time = time * wrong.sum(-1) / is_token.sum(-1).clamp(min=1)
            revealed = context.noise.uniform("reveal", path.shape[1]) < time[:, None]
        certain = torch.full_like(first, IMPOSSIBLE).scatter_(2, path[..., None], 0.0)
        log_probs = torch.where(revealed[..., None], certain, predict(classes.gather(1, path).where(revealed, masked)))
        return {"alignment": self.per_token(alignments.negative_log_likelihood(log_probs, counts, labels))}

    def generate(self, sources: Sources, settings: FastDecoding, noise: Noise) -> list[Candidate]:
        if not self.settings.unmasking:
            settings = settings.model_copy(update={"steps": 1})
        language_model = in_force(self.language_model, settings.lm_weight, settings.token_bonus)
        if language_model and settings.can_search:
            return ctc.search(self.lattices(sources, settings), language_model, settings)
        counts = self.frame_counts(sources.tokens.host.lengths)
        frames = self._frames(sources.tokens, counts)

        def predict(rows: Tensor | None, tokens: Tensor, places: Tensor) -> Tensor:
            states = self.network(frames if rows is None else frames.take(rows), tokens)
            return self._log_probs(states.flatten(0, 1).index_select(0, places), settings)

        vocabulary = self.vocabulary
        return unmasking.sample(predict, counts.tolist(), vocabulary.mask, vocabulary.blank, noise.keys, settings)

    def lattices(self, sources: Sources, settings: FastDecoding) -> list[Lattice]:
        counts = self.frame_counts(sources.tokens.host.lengths)
        frames = self._frames(sources.tokens, counts)
        states = self.network(frames, self._masked(frames))
        log_probs = self._log_probs(Packing.of(length_mask(counts), states.device).pack(states), settings)
        return ctc.lattices(log_probs, counts.tolist(), self.vocabulary.blank, settings)

    def _log_probs(self, states: Tensor, settings: FastDecoding) -> Tensor:
        """(frames, width) -> (frames, tokens)"""
        logits = self.head.logits(states, self.network.embedding)
        logits[:, self.vocabulary.blank].sub_(settings.blank_penalty)
        return logits.index_fill_(-1, self.special_ids, -torch.inf).log_softmax(-1)

    def _masked(self, frames: Frames) -> Tensor:
        return torch.full_like(frames.visible, self.vocabulary.mask, dtype=torch.long)

    def frame_counts(self, source_lengths: Tensor) -> Tensor:
        room = window_lengths(source_lengths.clamp(max=self.source_limit), self.line).clamp(max=2 * self.source_limit)
        return (self.settings.stretch * room).ceil().long()

    def _frames(self, source: Tokens, counts: Tensor) -> Frames:
        return self.network.frames(self.with_bos_eos(source), counts)
