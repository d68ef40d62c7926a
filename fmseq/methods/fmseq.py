"""FMSeq (Liu, Tian and Lin 2024): flow matching on the target's embeddings, beside a clean source.

The paper's four ideas are marked with these numbers below:

1. Partial flow (Sections 3.3 and 4.1). Only the target is noised and only the target is supervised: `_u_theta` gives
   the network the clean source at every time, and `loss_mask` leaves the source out.
2. y_0-parameterisation (Section 4.2). The network predicts the data instead of the velocity: `flow_loss`, `_to_data`.
3. Self-conditioning (Section 4.2). The network also reads its previous estimate: `flow_loss`, `_u_theta`.
4. Time difference (Section 4.2). Sampling tells the network a time later than the true one: `flow.Flow.estimate`.

The system `fmseq-ce` departs from the paper by settings, which are marked (ce); docs/methods.md gives the reasons.
A subclass changes the method through `time_distribution`, `path` and `position_loss`; see docs/extending.md.

The names are the paper's symbols. Time t runs from 0, the data, to 1, the noise.

    z_0    x_0 ⊕ y_0, the embeddings of the source and of the target, side by side on the canvas
    y_1    Gaussian noise
    y_t    (1 - t) y_0 + t y_1, unless a subclass has another `path`
    y_hat  the network's estimate of y_0
    z_t    x_0 ⊕ y_t, the network's input
    z_c    x_0 ⊕ y_hat, its second input under self-conditioning

Each is (rows, length, embedding) and spans the whole canvas. A y counts only where `layout.is_target` holds.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from fmseq.core.transfers import Packing, upload
from fmseq.data.batches import Batch
from fmseq.data.vocabulary import Vocabulary
from fmseq.methods.common.base import Context
from fmseq.methods.common.canvas import Layout
from fmseq.methods.common.denoising import FlowMatching, Watcher, masked_mean, unwatched
from fmseq.methods.settings import FMSeqSettings
from fmseq.nn.noise import Noise
from fmseq.sampling import flow
from fmseq.sampling.diffusion import LossAwareSampler
from fmseq.sampling.settings import TIMESTEPS, FMSeqDecoding

# Keeps the logits finite at t = 0.
LEAST_VARIANCE = 1e-4


class FMSeq(FlowMatching):
    Settings = FMSeqSettings
    Decoding = FMSeqDecoding
    settings: FMSeqSettings
    stop_at_eos = True

    def __init__(self, settings: FMSeqSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary, channels=2 if settings.self_condition else 1)
        self.timesteps = LossAwareSampler() if settings.time_sampler == "loss_aware" else None

    def time_distribution(self, u: Tensor) -> Tensor:
        """Turn uniform draws in (0, 1] into the times of training, each (rows,). The paper's times are uniform."""
        return u

    def path(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """The straight path. (ce) A `time_shift` changes only the pace at which it is followed."""
        return flow.straight(flow.shifted(t, self.settings.time_shift))

    def position_loss(self, output: Tensor, label: Tensor, t: Tensor, ids: Tensor) -> Tensor:
        """The flow loss at each position, (rows, length), of the network's `output` for the true tokens `ids`."""
        return (output - label).square().mean(-1)

    def loss(self, batch: Batch, context: Context) -> dict[str, Tensor]:
        """The training objective: the flow loss and the rounding loss (Algorithm 1, Equation 7)."""
        layout = self.lay_out(batch.source, batch.target)
        u = context.noise.uniform("time")
        weight = torch.ones_like(u)
        # Importance sampling of u leaves the expected loss as it is. Validation keeps the same draws every time.
        if self.timesteps and self.training:
            index, weight = self.timesteps.draw(u)
            context.notes["timestep"] = index
            u = (index + 1) / TIMESTEPS
        t = self.time_distribution(u)
        y_1 = self.gaussian(layout, context.start)
        conditioned = context.noise.host.uniform("self-condition") < self.settings.self_condition_rate
        terms = {"flow": self.settings.flow_weight * self.flow_loss(layout, y_1, t, conditioned)}
        if self.settings.rounding_weight or self.settings.predict != "tokens":  # (ce) The flow loss trains the head.
            terms["rounding"] = self.settings.rounding_weight * self.rounding_loss(layout)
        self.note_loss(context, t, terms)
        return {name: weight * term for name, term in terms.items()} | self.length_loss(layout)

    def after_step(self, notes: dict[str, Tensor]) -> None:
        super().after_step(notes)
        if self.timesteps and "timestep" in notes:
            self.timesteps.record(notes["timestep"].long(), notes["loss"])

    def added_part(self) -> nn.Module | None:
        return self.timesteps

    def flow_loss(self, layout: Layout, y_1: Tensor, t: Tensor, conditioned: Tensor) -> Tensor:
        """The flow-matching loss (Equation 5), (rows,). Rows in the CPU mask `conditioned` are self-conditioned."""
        z_0 = self.embedding(layout.ids)
        y_t = flow.interpolate(z_0, y_1, t, self.path)

        # (3) A first pass, without gradient, gives the chosen rows an estimate. The other rows read zeros.
        y_hat = torch.zeros_like(y_t)
        if self.settings.self_condition and len(chosen := conditioned.nonzero()[:, 0]):
            with torch.no_grad():
                rows = upload(chosen, layout.device)
                first_layout = layout.take(chosen)
                first_output = self._u_theta(first_layout, z_0[rows], y_t[rows], y_hat[rows], t[rows])
                y_hat[rows] = self._to_data(first_layout, first_output, y_t[rows], t[rows])
        output = self._u_theta(layout, z_0, y_t, y_hat, t)
        if self.settings.predict == "tokens":  # (ce)
            return self.head_loss(layout, output, self.loss_mask(layout.host))

        # (2) The label is the data, or in the ablation the velocity, which is zero on the source.
        label = z_0
        if self.settings.predict == "velocity":
            label = flow.velocity(z_0, y_1, t, self.path) * layout.is_target[..., None]
        return masked_mean(self.position_loss(output, label, t, layout.ids), self.loss_mask(layout))

    def loss_mask(self, layout: Layout) -> Tensor:
        """(1) The paper's loss covers the target and two pads. Its ablation adds the source and all padding."""
        is_text = layout.ids != self.vocabulary.pad
        masks = {
            "everything": layout.visible,
            "source_and_target": is_text,
            "target_and_padding": layout.window,
            "target_and_two_pads": layout.supervised,
            "target": layout.is_target & is_text,
        }
        mask = masks[self.settings.loss_mask]
        return mask if self.settings.partial_flow else mask | ~layout.is_target

    def rounding_loss(self, layout: Layout) -> Tensor:
        """The rounding loss (Equation 6), (rows,): a mean over `max_length` positions, as if the canvas were full.

        A position's loss depends on its token alone, so the softmax is taken once for each distinct token.
        """
        longest = self.settings.max_length
        ids = functional.pad(layout.ids, (0, longest - layout.ids.shape[1]), value=self.vocabulary.pad)
        counts = layout.host.ids.flatten().bincount(minlength=self.vocabulary.size)
        counts[self.vocabulary.pad] += 1
        distinct = upload(counts.nonzero()[:, 0], layout.device)
        losses = functional.cross_entropy(self.embedding.logits(self.embedding(distinct)), distinct, reduction="none")
        return losses.gather(0, torch.searchsorted(distinct, ids.flatten())).view_as(ids).mean(-1)

    def estimate(self, layout: Layout, y_t: Tensor, t: Tensor) -> Tensor:
        output = self._u_theta(layout, self.embedding(layout.ids), y_t, torch.zeros_like(y_t), t)
        return self._to_data(layout, output, y_t, t)

    def denoise(self, layout: Layout, noise: Noise, settings: FMSeqDecoding, watch: Watcher = unwatched) -> Tensor:
        """Integrate from noise with the decode's solver, which by default is the paper's Algorithm 2."""
        z_0 = self.embedding(layout.ids)  # The layout has no target yet, so only x_0 is in it.
        ones = z_0.new_ones(len(z_0))

        def estimator(y_t: Tensor, previous_y_hat: Tensor, t: float, shifted_t: float) -> Tensor:
            # (4) The network is told min(1, t + time_difference). The state is still at t.
            output = self._u_theta(layout, z_0, y_t, previous_y_hat, shifted_t * ones)
            y_hat = self._to_data(layout, output, y_t, t * ones)
            watch(y_t, y_hat)
            return y_hat

        ode = flow.Flow(estimator, partial(self.gaussian, layout, noise), settings.time_difference, self.path)
        return ode.solve(flow.solver_of(settings), settings.steps, settings.noise_scale)

    def _u_theta(self, layout: Layout, z_0: Tensor, y_t: Tensor, y_hat: Tensor, t: Tensor) -> Tensor:
        """Run the network once: the paper's u_theta(z_t, z_c, t), in training and in sampling alike."""
        # (1) The source stays clean: outside the target, both inputs hold x_0, whatever the time.
        is_target = layout.is_target[..., None]
        inputs = z_t = torch.where(is_target, y_t, z_0)
        if self.settings.self_condition:
            z_c = torch.where(is_target, y_hat, z_0)  # (3)
            inputs = torch.cat([z_t, z_c], -1)
        output = self.run_network(layout, inputs, self.settings.time_scale * t)
        if self.settings.predict != "tokens":
            return output

        # (ce) The head turns the output into logits. By Bayes's rule a position's own state adds alpha / sigma^2 times
        # its product with each embedding, if these have one length. So the network need only learn the context's part.
        output = output / self.settings.embedding**0.5
        alpha, sigma = self.path(t[:, None, None])
        if self.settings.unit_embeddings:
            output = output + alpha / sigma.square().clamp(min=LEAST_VARIANCE) * z_t
        return output

    def _to_data(self, layout: Layout, output: Tensor, y_t: Tensor, t: Tensor) -> Tensor:
        """(2) Turn the network's output into an estimate of y_0. On the straight path, a velocity v gives y_t - t v."""
        if self.settings.predict == "tokens":  # (ce)
            window = Packing.of(layout.host.window, layout.device)
            return window.unpack(self.embedding.mean(window.pack(output)))
        return output if self.settings.predict == "target" else flow.data_from_velocity(y_t, output, t, self.path)
