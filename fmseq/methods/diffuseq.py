"""DiffuSeq (Gong et al. 2023): Gaussian diffusion of the target's embeddings, beside a source that is not diffused."""

import math

import torch
from torch import Tensor

from fmseq.core.transfers import Packing
from fmseq.data.batches import Batch
from fmseq.data.vocabulary import Vocabulary
from fmseq.methods.common.base import Context
from fmseq.methods.common.canvas import Layout
from fmseq.methods.common.denoising import Denoising, Watcher, masked_mean, unwatched
from fmseq.methods.settings import DenoisingSettings, DiffuSeqDecoding
from fmseq.nn.noise import Noise
from fmseq.sampling import diffusion
from fmseq.sampling.diffusion import TIMESTEPS, LossAwareSampler, signal

TIME_SCALE = 1000 / TIMESTEPS


class DiffuSeq(Denoising):
    Decoding = DiffuSeqDecoding
    signal: Tensor

    def __init__(self, settings: DenoisingSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.timesteps = LossAwareSampler()
        self.register_buffer("signal", torch.tensor(signal(), dtype=torch.float32), persistent=False)

    def loss(self, batch: Batch, context: Context) -> dict[str, Tensor]:
        """The diffusion, rounding and prior terms, each a mean over the whole canvas, source and padding included."""
        layout = self.lay_out(batch.source, batch.target)
        index, weight = self.timesteps.draw(context.noise.uniform("time"))
        clean = self.embedding(layout.ids)
        start = clean + math.sqrt(1 - signal()[0]) * self.gaussian(layout, context.noise, "start")
        alpha_bar = self.signal[index, None, None]
        state = alpha_bar.sqrt() * start + (1 - alpha_bar).sqrt() * self.gaussian(layout, context.noise)
        output = self.predict(layout, start, state, TIME_SCALE * index)
        regression_target = torch.where(index[:, None, None] == 0, clean, start)
        terms = {
            "diffusion": masked_mean((output - regression_target).square().mean(-1), layout.visible),
            "rounding": self.head_loss(layout, start, layout.host.visible),
            "prior": masked_mean(self.signal[-1] * start.square().mean(-1), layout.visible),
        }
        self.note_loss(context, index / TIMESTEPS, terms)
        context.notes["timestep"] = index
        return {name: weight * term for name, term in terms.items()} | self.length_loss(layout)

    def after_step(self, notes: dict[str, Tensor]) -> None:
        super().after_step(notes)
        self.timesteps.record(notes["timestep"].long(), notes["loss"])

    def denoise(self, layout: Layout, noise: Noise, settings: DiffuSeqDecoding, watch: Watcher = unwatched) -> Tensor:
        clean = self.embedding(layout.ids)
        window = Packing.of(layout.host.window, layout.device)

        def estimator(state: Tensor, index: int) -> Tensor:
            estimate = self.predict(layout, clean, state, state.new_full((len(state),), TIME_SCALE * index))
            estimate = window.unpack(self.embedding.nearest(window.pack(estimate)))
            watch(state, estimate)
            return estimate

        def fresh_noise(index: int) -> Tensor:
            return self.gaussian(layout, noise, f"step {index}")

        draws = fresh_noise if settings.sampler == "ancestral" else None
        return diffusion.sample(estimator, self.gaussian(layout, noise), settings.steps, settings.respace, draws)
