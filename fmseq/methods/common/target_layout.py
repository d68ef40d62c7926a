"""The alternative to the canvas: an encoder reads the source once, and the layout holds only the target.

The target has no special tokens and no pads to learn. In decoding its length is predicted.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fmseq.core.transfers import upload
from fmseq.data.batches import Tokens, length_mask
from fmseq.methods.common.canvas import Canvas, Layout
from fmseq.methods.common.tokenwise import source_indices
from fmseq.nn.denoiser import EncoderDenoiser
from fmseq.nn.frames import Frames
from fmseq.nn.stacks import Encoded


@dataclass(frozen=True)
class TargetLayout(Layout):
    on_host: Layout
    frames: Frames
    length_log_prob: Tensor
    """The log-probability of each row's length, (rows,)."""

    @classmethod
    def of(cls, on_host: Layout, frames: Frames, length_log_prob: Tensor) -> "TargetLayout":
        layout = on_host.to(length_log_prob.device)
        tensors = layout.ids, layout.positions, layout.is_target, layout.visible, layout.supervised
        return cls(*tensors, on_host, frames, length_log_prob)

    @property
    def host(self) -> Layout:  # type: ignore[override]
        return self.on_host

    def take(self, rows: Tensor) -> "TargetLayout":
        on_device = upload(rows, self.device)
        return self.of(self.on_host.take(rows), self.frames.take(on_device), self.length_log_prob[on_device])


def for_training(network: EncoderDenoiser, canvas: Canvas, source: Tokens, target: Tokens) -> TargetLayout:
    """Both texts are truncated as on the canvas. An empty target becomes one EOS."""
    lengths = canvas.lengths(source.host.lengths, target.host.lengths)[1]
    width = max(1, int(lengths.max()))
    ids = functional.pad(target.host.ids, (0, 1))[:, :width]
    ids = ids.where(torch.arange(width) < lengths[:, None], canvas.vocabulary.end)
    return _laid_out(network, canvas, _encoded(network, canvas, source), ids, lengths.clamp(min=1))


def for_decoding(network: EncoderDenoiser, canvas: Canvas, source: Tokens, candidates: int) -> TargetLayout:
    """A row for each candidate, of its source's likeliest length. That decides the shapes, so the host waits for it."""
    encoded = _encoded(network, canvas, source)
    longest = torch.full_like(source.lengths, canvas.settings.max_length)
    lengths = network.length.best(encoded, 1, longest).cpu()[:, 0].repeat_interleave(candidates)
    encoded = encoded.take(source_indices(source, candidates))
    return _laid_out(network, canvas, encoded, torch.tensor(canvas.vocabulary.pad), lengths)


def _encoded(network: EncoderDenoiser, canvas: Canvas, source: Tokens) -> Encoded:
    vocabulary = canvas.vocabulary
    rows = [[vocabulary.start, *ids[: canvas.source_limit], vocabulary.end] for ids in source.host.tolist()]
    return network.encode(Tokens.of(rows, source.device))


def _laid_out(network: EncoderDenoiser, canvas: Canvas, source: Encoded, ids: Tensor, lengths: Tensor) -> TargetLayout:
    visible = length_mask(lengths)
    on_host = Layout(
        ids=ids.where(visible, canvas.vocabulary.pad),
        positions=torch.arange(visible.shape[1]).expand_as(visible),
        is_target=torch.ones_like(visible),
        visible=visible,
        supervised=visible,
    )
    log_prob = network.length.log_prob(source, upload(lengths, source.states.device))
    return TargetLayout.of(on_host, network.upsample(source, lengths), log_prob)
