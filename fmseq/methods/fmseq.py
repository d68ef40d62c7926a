"""FMSeq (Liu, Tian and Lin 2024): flow matching on the target's embeddings, beside a clean source."""

from statistics import fmean
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fmseq.data.batches import Batch
from fmseq.data.tokenizers import Vocabulary
from fmseq.methods import flow
from fmseq.methods.base import Candidate, Context, Method, Sources
from fmseq.methods.canvas import Canvas, CanvasSettings, Layout
from fmseq.nn.denoiser import Denoiser, DenoiserSettings
from fmseq.nn.embedding import TiedEmbedding
from fmseq.nn.noise import Noise
from fmseq.settings import DecodeSettings, Fraction

TIME_SCALE = 1000


class FMSeqSettings(DenoiserSettings, CanvasSettings):
    partial_flow: bool = True
    predict: Literal["target", "velocity"] = "target"
    self_condition: bool = True
    self_condition_rate: Fraction = 0.5
    flow_weight: Annotated[float, Field(ge=0)] = 1.0
    rounding_weight: Annotated[float, Field(ge=0)] = 1.0


class FMSeqDecoding(DecodeSettings):
    steps: Annotated[int, Field(ge=1, le=10_000)] = 10
    time_difference: Fraction = 0.5


class FMSeq(Method):
    Settings = FMSeqSettings
    Decoding = FMSeqDecoding
    settings: FMSeqSettings

    def __init__(self, settings: FMSeqSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.canvas = Canvas(settings, vocabulary)
        self.embedding = TiedEmbedding(vocabulary.size, settings.embedding)
        inputs = settings.embedding * (2 if settings.self_condition else 1)
        self.network = Denoiser(settings, inputs, self.canvas.position_count)

    def fit(self, source_lengths: np.ndarray, target_lengths: np.ndarray) -> None:
        self.canvas.fit(source_lengths, target_lengths)

    @property
    def source_limit(self) -> int:
        return self.canvas.source_limit

    def positions(self, source_lengths: np.ndarray, target_lengths: np.ndarray | None = None) -> np.ndarray:
        target = None if target_lengths is None else torch.tensor(target_lengths)
        return self.canvas.lengths(torch.tensor(source_lengths), target)[2].numpy()

    def probes(self) -> dict[str, float]:
        return {"anisotropy": self.embedding.anisotropy()}

    def loss(self, batch: Batch, context: Context) -> dict[str, Tensor]:
        """Algorithm 1 and Equation 7."""
        layout = self.canvas.lay_out(batch.source, batch.target)
        noise = context.noise.normal("state", layout.ids.shape[1], self.settings.embedding)
        conditioned = context.noise.uniform("self-condition") < self.settings.self_condition_rate
        return {
            "flow": self.settings.flow_weight
            * self.flow_loss(layout, noise, context.noise.uniform("time"), conditioned),
            "rounding": self.settings.rounding_weight * self.rounding_loss(layout),
        }

    def flow_loss(self, layout: Layout, noise: Tensor, time: Tensor, conditioned: Tensor) -> Tensor:
        """Equation 5, (rows,). The rows marked in `conditioned` get an estimate from a first pass."""
        clean = self.embedding(layout.ids)
        state = flow.interpolate(clean, noise, time)
        estimate = torch.zeros_like(state)
        if self.settings.self_condition and len(rows := conditioned.nonzero()[:, 0]):
            with torch.no_grad():
                output = self._predict(layout.take(rows), clean[rows], state[rows], estimate[rows], time[rows])
                estimate[rows] = self._as_data(output, state[rows], time[rows])
        output = self._predict(layout, clean, state, estimate, time)

        # The source does not move: its velocity is zero, and its data is itself.
        wanted = clean if self.settings.predict == "target" else (noise - clean) * layout.is_target[..., None]
        counted = layout.supervised if self.settings.partial_flow else layout.supervised | ~layout.is_target
        return ((output - wanted).square().mean(-1) * counted).sum(-1) / counted.sum(-1)

    def rounding_loss(self, layout: Layout) -> Tensor:
        """Equation 6, (rows,): the mean over `max_length` positions, counting the pads that the canvas left out.

        It depends on the token alone, so the softmax is taken once for each distinct token.
        """
        longest = self.settings.max_length
        ids = functional.pad(layout.ids, (0, longest - layout.ids.shape[1]), value=self.vocabulary.pad)
        distinct, index = ids.unique(return_inverse=True)
        losses = functional.cross_entropy(self.embedding.logits(self.embedding(distinct)), distinct, reduction="none")
        return losses.gather(0, index.flatten()).view_as(ids).mean(-1)

    def sample(self, layout: Layout, noise: Tensor, steps: int, time_difference: float) -> Tensor:
        """Algorithm 2: the final estimate, (rows, length, embedding). Only its target region means anything."""
        clean = self.embedding(layout.ids)
        ones = noise.new_ones(len(noise))

        def estimator(state: Tensor, estimate: Tensor, time: float, told: float) -> Tensor:
            return self._as_data(self._predict(layout, clean, state, estimate, told * ones), state, time * ones)

        return flow.sample(estimator, noise, steps, time_difference)

    def generate(self, sources: Sources, settings: FMSeqDecoding, noise: Noise) -> list[Candidate]:
        layout = self.canvas.lay_out(sources.tokens)
        layout = layout.take(torch.arange(len(noise.keys), device=noise.keys.device) // settings.candidates)
        start = noise.normal("state", layout.ids.shape[1], self.settings.embedding)
        estimate = self.sample(layout, start, settings.steps, settings.time_difference)

        window = layout.is_target & layout.visible
        tokens, log_probs = (each.cpu().split(window.sum(-1).tolist()) for each in self.round(estimate, window))
        candidates = []
        for ids, scores in zip((row.tolist() for row in tokens), log_probs, strict=True):
            # Nothing supervises the positions well past the end, so they hold anything.
            length = ids.index(self.vocabulary.end) + 1 if self.vocabulary.end in ids else len(ids)
            candidates.append(Candidate(ids[:length], fmean(scores.tolist()[:length]), settings.steps))
        return candidates

    def round(self, estimate: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens and log-probabilities of the positions in `window`, flat."""
        return self.embedding.round(estimate[window])

    def _predict(self, layout: Layout, clean: Tensor, state: Tensor, estimate: Tensor, time: Tensor) -> Tensor:
        """One pass. On the source, both channels hold the clean embedding."""
        channels = (state, estimate) if self.settings.self_condition else (state,)
        inputs = torch.cat([torch.where(layout.is_target[..., None], channel, clean) for channel in channels], -1)
        # With no mask, attention can take its fastest kernel.
        visible = None if layout.visible.all() else layout.visible
        return self.network(inputs, TIME_SCALE * time, layout.positions, visible)

    def _as_data(self, output: Tensor, state: Tensor, time: Tensor) -> Tensor:
        return output if self.settings.predict == "target" else flow.data_from_velocity(state, output, time)
