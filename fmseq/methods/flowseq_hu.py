"""FlowSeq (Hu et al. 2024; not Ma et al.'s model): velocity prediction on the whole canvas, with an anchor loss.

In that paper time runs from 0 for noise to 1 for data, and the velocity is data - noise. `time` here runs the other
way, as in FMSeq and `sampling.flow`; it is converted only at the network's input.
"""

from functools import partial

import torch
from torch import Tensor

from fmseq.data.batches import Batch
from fmseq.methods.common.base import Context
from fmseq.methods.common.canvas import Layout
from fmseq.methods.common.denoising import FlowMatching, Watcher, masked_mean, unwatched
from fmseq.nn.noise import Noise
from fmseq.sampling import flow
from fmseq.sampling.settings import StepsDecoding

MIN_TIME = 0.001


class FlowSeq(FlowMatching):
    Decoding = StepsDecoding

    def loss(self, batch: Batch, context: Context) -> dict[str, Tensor]:
        layout = self.lay_out(batch.source, batch.target)
        clean = self.embedding(layout.ids)
        noise = self.gaussian(layout, context.start)
        time = (1 - MIN_TIME) * context.noise.uniform("time")
        state = flow.interpolate(clean, noise, time)
        velocity = self._velocity(layout, clean, state, time)
        terms = {
            "flow": masked_mean((velocity - (clean - noise)).square().mean(-1), self.loss_mask(layout)),
            "anchor": self.head_loss(layout, flow.data_from_velocity(state, -velocity, time), layout.host.window),
        }
        self.note_loss(context, time, terms)
        return terms | self.length_loss(layout)

    def estimate(self, layout: Layout, y_t: Tensor, t: Tensor) -> Tensor:
        return flow.data_from_velocity(y_t, -self._velocity(layout, self.embedding(layout.ids), y_t, t), t)

    def denoise(self, layout: Layout, noise: Noise, settings: StepsDecoding, watch: Watcher = unwatched) -> Tensor:
        """Sample by Euler's method. The paper's own multi-step sampler was never released."""

        def estimator(state: Tensor, previous: Tensor, time: float, time_input: float) -> Tensor:
            estimate = self.estimate(layout, state, torch.full((len(state),), time, device=state.device))
            watch(state, estimate)
            return estimate

        return flow.Flow(estimator, partial(self.gaussian, layout, noise)).solve(flow.Euler(), settings.steps)

    def _velocity(self, layout: Layout, clean: Tensor, state: Tensor, time: Tensor) -> Tensor:
        return self.predict(layout, clean, state, (1 - time).clamp(min=MIN_TIME))
