"""One pass over several frames for each source token, trained by CTC (Libovický and Helcl 2018)."""

import logging
import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from fmseq.core.files import Json
from fmseq.core.transfers import Packing
from fmseq.data.batches import Batch, Tokens, length_mask
from fmseq.data.vocabulary import Vocabulary
from fmseq.methods.common import alignments
from fmseq.methods.common.base import Candidate, Context, Sources
from fmseq.methods.common.tokenwise import Tokenwise
from fmseq.methods.settings import LARGEST_SPLIT, CtcSettings
from fmseq.nn.encoder_decoder import EncoderDecoder
from fmseq.nn.noise import Noise
from fmseq.sampling import ctc
from fmseq.sampling.language_model import in_force
from fmseq.sampling.prefix_search import Lattice
from fmseq.sampling.settings import CtcDecoding

log = logging.getLogger(__name__)

# The share of the training targets that must fit their frames.
COVERAGE = 0.99


class Ctc(Tokenwise):
    Settings = CtcSettings
    Decoding = CtcDecoding
    dropped: Tensor

    def __init__(self, settings: CtcSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary, may_generate=(vocabulary.blank,))
        self.network = EncoderDecoder(settings, vocabulary)
        self.split = nn.Linear(settings.width, settings.split * settings.width)
        self.register_host_buffer("dropped", torch.tensor(0))

    @classmethod
    def settings_for(cls, settings: CtcSettings, batches: Iterable[Batch], vocabulary: Vocabulary) -> Json:
        ratios = torch.cat([alignments.min_frames(batch.target) / (batch.source.lengths + 2) for batch in batches])
        split = min(math.ceil(np.quantile(ratios.numpy(), COVERAGE, method="inverted_cdf")), LARGEST_SPLIT)
        return {"split": split} if split > settings.split else {}

    def fit_tokens(self, batches: Iterable[Batch]) -> None:
        counts = torch.zeros(self.vocabulary.size, dtype=torch.long)
        dropped = 0
        for batch in batches:
            counts += self.target_counts([batch], len(counts))
            dropped += int((~self._fits(batch)).sum())
        self.dropped.fill_(dropped)
        if self.vocabulary_sample:
            self.vocabulary_sample.fit(counts, self.settings.softmax_sample)
        if self.dropped:
            log.warning(
                "ctc: %d training targets need more frames than model.split gives, and are dropped", self.dropped
            )

    def probes(self) -> dict[str, float]:
        return {"dropped_pairs": int(self.dropped)}

    def positions(self, source_lengths: np.ndarray, target_lengths: np.ndarray | None = None) -> np.ndarray:
        return (source_lengths.clip(max=self.source_limit) + 2) * (1 + self.settings.split)

    def loss(self, batch: Batch, context: Context) -> dict[str, Tensor]:
        states, frames = self._states(batch.source)
        target = self.truncate(batch.target)
        fits = self._fits(batch)
        blank = self.vocabulary.blank
        if self.vocabulary_sample:
            classes, ids = alignments.own_classes(target, blank)
            draws = context.shared_uniform(self.vocabulary.size)
            log_probs = self.vocabulary_sample.log_probs(states, self.network.embedding, classes, draws)
            blank = 0
        else:
            log_probs = self.network.logits(states).log_softmax(-1)
            ids = target.ids
        costs = alignments.negative_log_likelihood(log_probs, frames, Tokens(ids, target.lengths * fits), blank)
        return {"alignment": self.per_token(costs * fits)}

    def generate(self, sources: Sources, settings: CtcDecoding, noise: Noise) -> list[Candidate]:
        if language_model := in_force(self.language_model, settings.lm_weight, settings.token_bonus):
            return ctc.search(self.lattices(sources, settings), language_model, settings)
        states, frames = self._states(sources.tokens)
        log_probs = self.mask_special(self.network.logits(states)).log_softmax(-1)
        return ctc.sample(log_probs, frames, self.vocabulary.blank, noise.keys, settings.temperature)

    def lattices(self, sources: Sources, settings: CtcDecoding) -> list[Lattice]:
        frames = self.with_bos_eos(sources.tokens).host.lengths * self.settings.split
        states = Packing.of(length_mask(frames), sources.tokens.device).pack(self._states(sources.tokens)[0])
        log_probs = self.mask_special(self.network.logits(states)).log_softmax(-1)
        return ctc.lattices(log_probs, frames.tolist(), self.vocabulary.blank, settings)

    def _fits(self, batch: Batch) -> Tensor:
        frames = self.with_bos_eos(batch.source).lengths * self.settings.split
        return alignments.min_frames(self.truncate(batch.target)) <= frames

    def _states(self, tokens: Tokens) -> tuple[Tensor, Tensor]:
        """The decoder's state at each frame, and each row's number of frames."""
        source = self.network.encode(self.with_bos_eos(tokens))
        decoder = self.network.decoder
        inputs = self.split(source.states).unflatten(-1, (self.settings.split, -1)).flatten(1, 2)
        visible = source.visible.repeat_interleave(self.settings.split, 1)
        return decoder.parallel(inputs, visible, decoder.cache_source(source)), visible.sum(-1)
