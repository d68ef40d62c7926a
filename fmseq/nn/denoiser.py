"""The networks of FMSeq, which it shares with DiffuSeq."""

import torch
from torch import Tensor, nn

from fmseq.data.vocabulary import Vocabulary
from fmseq.nn.frames import FrameNetwork, Frames
from fmseq.nn.lengths import LengthPredictor
from fmseq.nn.settings import DenoiserSettings, StackSettings, UnevenStackSettings
from fmseq.nn.transformer import NORM_EPSILON, EncoderLayer, last_norm, sinusoids


class Denoiser(nn.Module):
    """The paper's network: a BERT encoder over source and target, between two small projections."""

    def __init__(self, settings: DenoiserSettings, inputs: int, positions: int) -> None:
        super().__init__()
        width = settings.width
        features = settings.time_features
        self.time_features = features
        self.input = nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width))
        self.time = nn.Sequential(nn.Linear(features, 4 * features), nn.SiLU(), nn.Linear(4 * features, width))
        self.position = nn.Embedding(positions, width)
        self.input_norm = nn.LayerNorm(width, NORM_EPSILON)
        self.dropout = nn.Dropout(settings.dropout)
        self.layers = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.layers))
        self.output_norm = last_norm(settings)
        self.output = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, settings.embedding))

    def forward(self, inputs: Tensor, time: Tensor, positions: Tensor, visible: Tensor | None = None) -> Tensor:
        """(rows, length, inputs) -> (rows, length, embedding) in fp32. `time` is (rows,), already scaled."""
        time_embedding = self.time(sinusoids(time, self.time_features))[:, None]
        states = self.dropout(self.input_norm(self.position(positions) + self.input(inputs) + time_embedding))
        mask = None if visible is None else visible[:, None]
        for layer in self.layers:
            states = layer(states, mask)
        return self.output(self.output_norm(states)).float()


class EncoderDenoiser(FrameNetwork):
    """An encoder of the source's tokens, a predictor of the target's length, and a decoder over the target alone."""

    def __init__(self, settings: DenoiserSettings, vocabulary: Vocabulary, inputs: int, longest: int) -> None:
        sizes = settings.model_dump(include=set(StackSettings.model_fields))
        layers = {"layers": settings.encoder_layers, "decoder_layers": settings.layers}
        super().__init__(UnevenStackSettings(**sizes | layers), vocabulary)
        self.time_features = settings.time_features
        self.input = nn.Linear(inputs + settings.time_features, settings.width)
        self.output = nn.Linear(settings.width, settings.embedding)
        self.length = LengthPredictor(settings.width, longest)

    def forward(self, frames: Frames, inputs: Tensor, time: Tensor) -> Tensor:  # type: ignore[override]
        """(rows, length, inputs) -> (rows, length, embedding) in fp32. `time` is (rows,), already scaled."""
        features = sinusoids(time, self.time_features)[:, None].expand(-1, inputs.shape[1], -1)
        states = frames.inputs + self.input(torch.cat([inputs, features], -1))
        return self.output(self.decoder(states, frames.visible[:, None], frames.memory)).float()
