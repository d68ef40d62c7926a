"""The autoregressive Transformer (Vaswani et al. 2017), decoded with a key/value cache."""

from torch import Tensor

from fmseq.data.batches import Tokens
from fmseq.data.vocabulary import Vocabulary
from fmseq.methods.common.autoregressive import Autoregressive
from fmseq.methods.common.base import Candidate, Sources
from fmseq.methods.common.tokenwise import source_indices
from fmseq.methods.settings import TransformerDecoding, TransformerSettings
from fmseq.nn.cached_decoding import BlockDecoder, CachedDecoder, Perturb, incremental_decoder
from fmseq.nn.encoder_decoder import EncoderDecoder
from fmseq.nn.noise import Noise
from fmseq.nn.stacks import Encoded
from fmseq.sampling.arrays import sample_categorical
from fmseq.sampling.autoregressive import NextToken, sample_sequences
from fmseq.sampling.beam import search
from fmseq.sampling.language_model import in_force
from fmseq.sampling.limits import UNLIMITED


class Transformer(Autoregressive):
    Settings = TransformerSettings
    Decoding = TransformerDecoding
    network: EncoderDecoder

    def __init__(self, settings: TransformerSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary, may_generate=(vocabulary.end,))
        self.network = EncoderDecoder(settings, vocabulary)
        self.add_heads()

    @property
    def output_capacity(self) -> int:
        return UNLIMITED

    @property
    def output_matrix(self) -> Tensor:
        return self.network.embedding

    def encode(self, source: Tokens) -> Encoded:
        return self.network.encode(self.with_bos_eos(source))

    def teacher_forced(self, ids: Tensor, source: Encoded) -> Tensor:
        return self.network.teacher_forced(ids, self.network.decoder.cache_source(source))

    def cached_decoder(self, source: Encoded) -> CachedDecoder:
        return BlockDecoder(self.network, self.network.decoder.cache_source(source))

    def generate(self, sources: Sources, settings: TransformerDecoding, noise: Noise) -> list[Candidate]:
        end = self.vocabulary.end
        count = settings.candidates
        limits = self.output_limits(sources.tokens, settings)
        if settings.search == "beam":
            first, predict = self.begin(sources.tokens)
            if language_model := in_force(self.language_model, settings.lm_weight, settings.token_bonus):
                first, predict = language_model.fused(first, predict, end)
            return search(first, predict, end, limits, settings)

        def perturb(rows: Tensor, step: int, inputs: Tensor) -> Tensor:
            """Add NPAD's noise (Cho 2016). A source's first chain has none, so the best is no worse than greedy."""
            scale = settings.noise / (step + 1) * inputs.square().mean(-1, keepdim=True).sqrt()
            normal = Noise(noise.keys[rows]).normal(f"npad {step}", *inputs.shape[1:])
            return inputs + scale * normal * (rows % count > 0)[:, None, None]

        def choose(rows: Tensor, step: int, log_probs: Tensor) -> Tensor:
            if settings.search == "npad":
                return log_probs.argmax(-1)
            return sample_categorical(log_probs, Noise(noise.keys[rows]).uniform(f"token {step}"))

        source = self.encode(sources.tokens).take(source_indices(sources.tokens, count))
        first, extend = self._steps(source, perturb if settings.search == "npad" else None)
        chains = sample_sequences(first, extend, end, [limit for limit in limits.by_row for _ in range(count)], choose)
        texts = [list(map(int, chain.output)) for chain in chains]
        # One more pass scores all chains, without their noise.
        costs = self.cost(source, Tokens.of(texts, noise.keys.device)).tolist()
        return [
            Candidate(ids, -cost / settings.penalty(len(ids) + 1), len(ids) + 2)
            for ids, cost in zip(texts, costs, strict=True)
        ]

    def begin(self, source: Tokens) -> tuple[Tensor, NextToken]:
        """Start cached decoding: return the first token's log-probabilities, and the step function for later ones."""
        return self._steps(self.encode(source), None)

    def _steps(self, source: Encoded, perturb: Perturb | None) -> tuple[Tensor, NextToken]:
        memory = self.network.decoder.cache_source(source)
        return incremental_decoder(self.network, memory, self.vocabulary.start, self.mask_special, perturb)
