"""The network of `fmseq-fast`: its decoder reads CTC frames, each initialised by a soft copy of the source's states."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fmseq.core.transfers import upload
from fmseq.data.batches import Tokens, length_mask
from fmseq.data.vocabulary import Vocabulary
from fmseq.nn.encoder_decoder import EncoderDecoder
from fmseq.nn.resampling import gaussian_weights
from fmseq.nn.settings import StackSettings
from fmseq.nn.stacks import Encoded, Memory, two_sided_positions

# Twice the variance, in tokens squared, of the Gaussian kernel that spreads a source's states over its frames.
SPREAD = 0.3


@dataclass(frozen=True)
class Frames:
    """The decoder's inputs other than the tokens, computed once and shared by all steps and candidates."""

    inputs: Tensor
    """(rows, frames, width)"""
    visible: Tensor
    """(rows, frames)"""
    memory: Memory

    def take(self, rows: Tensor) -> "Frames":
        return Frames(self.inputs[rows], self.visible[rows], self.memory.take(rows))


class FrameNetwork(EncoderDecoder):
    def __init__(self, settings: StackSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, vocabulary)
        self.copy = nn.Linear(self.width, self.width, bias=False)

    def frames(self, tokens: Tokens, counts: Tensor) -> Frames:
        return self.upsample(self.encode(tokens), counts)

    def upsample(self, source: Encoded, counts: Tensor) -> Frames:
        """Spread each source's states over its number of frames. `counts` is (rows,), on the CPU."""
        visible = upload(length_mask(counts), source.states.device)
        counts = visible.sum(-1)
        relative_position = torch.arange(visible.shape[1], device=counts.device) / (counts[:, None] - 1).clamp(min=1)
        weights = gaussian_weights(relative_position * (source.lengths[:, None] - 1), source.visible, SPREAD)
        inputs = weights @ self.copy(source.states) + two_sided_positions(visible, self.width)
        return Frames(inputs, visible, self.decoder.cache_source(source))

    def forward(self, frames: Frames, tokens: Tensor) -> Tensor:
        """One decoder pass: token ids (rows, frames) -> states (rows, frames, width)."""
        return self.decoder(frames.inputs + self.embed_tokens(tokens), frames.visible[:, None], frames.memory)
