"""The network of FMSeq, which it shares with DiffuSeq: a BERT encoder between two small projections."""

from typing import Literal

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from fmseq.nn.transformer import NORM_EPSILON, EncoderLayer
from fmseq.settings import Decay, Strict


class DenoiserSettings(Strict):
    """The defaults are the paper's."""

    width: PositiveInt = 768
    layers: PositiveInt = 12
    heads: PositiveInt = 12
    feed_forward: PositiveInt | None = None
    embedding: PositiveInt = 128
    time_features: PositiveInt = 128
    dropout: Decay = 0.1
    norm: Literal["post", "pre"] = "post"

    @model_validator(mode="after")
    def _sizes_divide(self) -> "DenoiserSettings":
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.time_features % 2:
            raise ValueError("time_features must be even")
        return self


def time_features(time: Tensor, count: int) -> Tensor:
    """(rows,) -> (rows, count): cosines, then sines, at frequencies from 1 down to 1/10000."""
    angles = time[:, None] * 10000 ** -(torch.arange(count // 2, device=time.device) / (count // 2))
    return torch.cat([angles.cos(), angles.sin()], -1)


class Denoiser(nn.Module):
    def __init__(self, settings: DenoiserSettings, inputs: int, positions: int) -> None:
        super().__init__()
        width, features, pre_norm = settings.width, settings.time_features, settings.norm == "pre"
        self.time_features = features
        self.input = nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width))
        self.time = nn.Sequential(nn.Linear(features, 4 * features), nn.SiLU(), nn.Linear(4 * features, width))
        self.position = nn.Embedding(positions, width)
        self.input_norm = nn.LayerNorm(width, NORM_EPSILON)
        self.dropout = nn.Dropout(settings.dropout)
        self.layers = nn.ModuleList(
            EncoderLayer(width, settings.heads, settings.feed_forward or 4 * width, settings.dropout, pre_norm)
            for _ in range(settings.layers)
        )
        self.output_norm = nn.LayerNorm(width, NORM_EPSILON) if pre_norm else nn.Identity()
        self.output = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, settings.embedding))

    def forward(self, inputs: Tensor, time: Tensor, positions: Tensor, visible: Tensor | None = None) -> Tensor:
        """(rows, length, inputs) -> (rows, length, embedding) in fp32. `time` is (rows,), already scaled."""
        timing = self.time(time_features(time, self.time_features))[:, None]
        states = self.dropout(self.input_norm(self.position(positions) + self.input(inputs) + timing))
        for layer in self.layers:
            states = layer(states, visible)
        return self.output(self.output_norm(states)).float()
