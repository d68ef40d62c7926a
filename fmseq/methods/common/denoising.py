"""The base of FMSeq, DiffuSeq and Hu's FlowSeq: one network that turns noise on a canvas into token embeddings."""

from collections.abc import Callable
from contextvars import ContextVar
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fmseq.core.transfers import Packing, download, upload
from fmseq.data.batches import Tokens
from fmseq.data.vocabulary import Vocabulary
from fmseq.methods.common import target_layout
from fmseq.methods.common.base import Candidate, Context, Method, Sources
from fmseq.methods.common.canvas import Canvas, Layout
from fmseq.methods.common.target_layout import TargetLayout
from fmseq.methods.settings import DenoisingSettings
from fmseq.nn.denoiser import Denoiser, EncoderDenoiser
from fmseq.nn.embedding import TiedEmbedding
from fmseq.nn.noise import Noise
from fmseq.sampling import flow
from fmseq.sampling.settings import StepsDecoding

# A callback that gets each pass's state and the network's estimate of the data.
Watcher = Callable[[Tensor, Tensor], object]

QUARTERS = 4
LENGTH_WEIGHT = 0.1
# The network passes that this thread has run. Threads may share a model, so the model cannot keep the count.
_passes = ContextVar("passes", default=0)


def unwatched(state: Tensor, estimate: Tensor) -> None:
    pass


def masked_mean(values: Tensor, counted: Tensor) -> Tensor:
    """Each row's mean over the positions in the mask `counted`: (rows, length) -> (rows,)."""
    return (values * counted).sum(-1) / counted.sum(-1)


class Denoising(Method):
    Settings: ClassVar[type[DenoisingSettings]] = DenoisingSettings
    settings: DenoisingSettings
    stop_at_eos: ClassVar[bool] = False
    """Whether to cut outputs at the first EOS. Needed if the loss ignores padding, which may then hold anything."""
    network: Denoiser | EncoderDenoiser
    quarter_losses: Tensor
    """For each quarter of t, the summed loss and the number of rows since the last line of the log."""

    def __init__(self, settings: DenoisingSettings, vocabulary: Vocabulary, channels: int = 1) -> None:
        super().__init__(settings, vocabulary)
        self.canvas = Canvas(settings, vocabulary)
        self.embedding = TiedEmbedding(vocabulary.size, settings.embedding, settings.unit_embeddings)
        inputs = channels * settings.embedding
        if settings.encoder_layers:
            self.network = EncoderDenoiser(settings, vocabulary, inputs, settings.max_length)
        else:
            self.network = Denoiser(settings, inputs, self.canvas.position_count)
        self.register_buffer("quarter_losses", torch.zeros(2, QUARTERS), persistent=False)

    def fit(self, source_lengths: np.ndarray, target_lengths: np.ndarray) -> None:
        self.canvas.fit(source_lengths, target_lengths)

    @property
    def source_limit(self) -> int:
        return self.canvas.source_limit

    def positions(self, source_lengths: np.ndarray, target_lengths: np.ndarray | None = None) -> np.ndarray:
        target = None if target_lengths is None else torch.tensor(target_lengths)
        return self.canvas.lengths(torch.tensor(source_lengths), target)[2].numpy()

    def lay_out(self, source: Tokens, target: Tokens | None = None, candidates: int = 1) -> Layout:
        """Lay out a batch of pairs, or else each source once for each of its `candidates`."""
        if not isinstance(self.network, EncoderDenoiser):
            layout = self.canvas.lay_out(source, target)
            return layout if candidates == 1 else layout.take(torch.arange(len(layout.ids) * candidates) // candidates)
        if target is None:
            return target_layout.for_decoding(self.network, self.canvas, source, candidates)
        return target_layout.for_training(self.network, self.canvas, source, target)

    def length_loss(self, layout: Layout) -> dict[str, Tensor]:
        """The loss term of a network that predicts the target's length. The canvas needs none."""
        return {"length": -LENGTH_WEIGHT * layout.length_log_prob} if isinstance(layout, TargetLayout) else {}

    def note_loss(self, context: Context, t: Tensor, terms: dict[str, Tensor]) -> None:
        """Hand each row's time, from 0 for data to 1 for noise, and its loss to `after_step`."""
        context.notes.update(t=t, loss=torch.stack(list(terms.values())).sum(0))

    def after_step(self, notes: dict[str, Tensor]) -> None:
        if "t" in notes:
            quarter = (QUARTERS * notes["t"]).floor().clamp(0, QUARTERS - 1)
            is_in = quarter[:, None] == torch.arange(QUARTERS, device=quarter.device)
            self.quarter_losses += torch.stack([(is_in * notes["loss"][:, None]).sum(0), is_in.sum(0)])

    def probes(self) -> dict[str, float]:
        """The embeddings' anisotropy, and the mean loss in each quarter of t that was drawn since the last call."""
        quarters = enumerate(self.quarter_losses.T.tolist(), 1)
        self.quarter_losses.zero_()
        losses = {f"loss_q{number}": total / rows for number, (total, rows) in quarters if rows}
        return {"anisotropy": self.embedding.anisotropy()} | losses

    def denoise(self, layout: Layout, noise: Noise, settings: Any, watch: Watcher = unwatched) -> Tensor:
        """Run the sampler and return the vectors to round, (rows, length, embedding). Only the target region counts."""
        raise NotImplementedError

    def generate(self, sources: Sources, settings: StepsDecoding, noise: Noise) -> list[Candidate]:
        layout = self.lay_out(sources.tokens, candidates=settings.candidates)
        passes_before = _passes.get()
        vectors = self.denoise(layout, noise, settings)
        passes = _passes.get() - passes_before
        return [Candidate(ids, score, passes) for ids, score in self.round_to_tokens(layout, vectors)]

    def round_to_tokens(self, layout: Layout, vectors: Tensor) -> list[tuple[list[int], float]]:
        """Round `vectors` to each row's target tokens, and their mean log-probability."""
        window = layout.host.window
        end = self.vocabulary.end
        tokens, log_probs = (each.split(window.sum(-1).tolist()) for each in download(*self.round(vectors, window)))
        rows = []
        for ids, scores in zip((row.tolist() for row in tokens), log_probs, strict=True):
            length = ids.index(end) + 1 if self.stop_at_eos and end in ids else len(ids)
            rows.append((ids[:length], fmean(scores.tolist()[:length])))
        return rows

    def round(self, vectors: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
        """Round the positions in the CPU mask `window` to tokens and log-probabilities, each flattened."""
        return self.embedding.round(Packing.of(window, vectors.device).pack(vectors))

    def gaussian(self, layout: Layout, noise: Noise, name: str = "state") -> Tensor:
        return noise.normal(name, layout.ids.shape[1], self.settings.embedding)

    def predict(self, layout: Layout, source: Tensor, state: Tensor, time: Tensor) -> Tensor:
        """Run the network once, on `state` in the target region and `source` outside it."""
        return self.run_network(layout, torch.where(layout.is_target[..., None], state, source), time)

    def run_network(self, layout: Layout, inputs: Tensor, time: Tensor) -> Tensor:
        _passes.set(_passes.get() + 1)
        if isinstance(layout, TargetLayout):
            return self.network(layout.frames, inputs, time)
        # With no mask, attention can take its fastest kernel.
        visible = None if layout.host.visible.all() else layout.visible
        return self.network(inputs, time, layout.positions, visible)

    def head_loss(self, layout: Layout, vectors: Tensor, counted: Tensor) -> Tensor:
        """The rounding head's mean cross-entropy over the positions in the CPU mask `counted`, (rows,)."""
        packing = Packing.of(counted, layout.device)
        logits = self.embedding.logits(packing.pack(vectors))
        losses = functional.cross_entropy(logits, packing.pack(layout.ids), reduction="none")
        return packing.unpack(losses).sum(-1) / upload(counted.sum(-1), layout.device)


class FlowMatching(Denoising):
    """A method whose state is y_t = alpha y_0 + sigma y_1 on the target region, with t = 1 for noise."""

    def path(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """(alpha, sigma) at each `t`, from (1, 0) at t = 0 to (0, 1) at t = 1. Training and sampling both follow it."""
        return flow.straight(t)

    def loss_mask(self, layout: Layout) -> Tensor:
        """The positions that the flow loss covers, (rows, length)."""
        return layout.visible

    def estimate(self, layout: Layout, y_t: Tensor, t: Tensor) -> Tensor:
        """Estimate the clean data y_0 at every position, with one network pass."""
        raise NotImplementedError
