"""The sizes and architectures of the networks. Importing them loads no torch."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt, model_validator

from fmseq.core.files import Json
from fmseq.core.settings import Decay, Strict


class StackSizes(Strict):
    """A Transformer stack's sizes, by default BERT's."""

    width: PositiveInt = 768
    layers: PositiveInt = 12
    heads: PositiveInt = 12
    feed_forward: PositiveInt | None = None
    dropout: Decay = 0.1

    @model_validator(mode="after")
    def _heads_divide(self) -> "StackSizes":
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class StackSettings(StackSizes):
    norm: Literal["post", "pre"] = "post"
    """`pre` is pre-LN, which bears a higher learning rate."""
    convolution: bool = False
    attention_dropout: Decay | None = None
    """By default, the attention weights have the same `dropout` as everything else."""

    @property
    def dropout_in_attention(self) -> float:
        return self.dropout if self.attention_dropout is None else self.attention_dropout


class UnevenStackSettings(StackSettings):
    decoder_layers: PositiveInt | None = None
    """By default, the decoder has as many layers as the encoder."""


class DenoiserSettings(StackSettings):
    """The denoiser's sizes. The defaults are the FMSeq paper's."""

    embedding: PositiveInt = 128
    time_features: PositiveInt = 128
    encoder_layers: NonNegativeInt = 0
    """With any, an encoder reads the source and predicts the target's length, and `layers` are a decoder's."""

    @model_validator(mode="after")
    def _features_pair_up(self) -> "DenoiserSettings":
        if self.time_features % 2:
            raise ValueError("time_features must be even")
        return self


class Architecture(Strict):
    """What is needed to rebuild a Hugging Face network without its folder."""

    config: Json
    marks: list[int]
    """The special tokens around a text, under their stored key. The last follows the text, and the rest precede it."""
