"""The sizes and architectures of the networks. Importing them loads no torch."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt, model_validator

from fmseq.core.files import Json
from fmseq.core.settings import Decay, Strict


class StackSizes(Strict):
    """A Transformer stack's sizes, by default BERT's."""

    width: PositiveInt = 768
    """The width of the states. A `pretrained` model brings its own sizes."""
    layers: PositiveInt = 12
    """The number of layers. An encoder and a decoder each have so many."""
    heads: PositiveInt = 12
    """The number of attention heads."""
    feed_forward: PositiveInt | None = None
    """The inner width of a feed-forward block. Unless set, it is four times `width`."""
    dropout: Decay = 0.1
    """The rate of dropout."""

    @model_validator(mode="after")
    def _heads_divide(self) -> "StackSizes":
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class StackSettings(StackSizes):
    norm: Literal["post", "pre"] = "post"
    """Where layers are normalised. `pre` bears a higher learning rate."""
    convolution: bool = False
    """Whether each feed-forward block also reads the two neighbouring positions. A causal block reads only the left
    one."""
    attention_dropout: Decay | None = None
    """The dropout of the attention weights. Unless set, it is `dropout`."""

    @property
    def dropout_in_attention(self) -> float:
        return self.dropout if self.attention_dropout is None else self.attention_dropout


class UnevenStackSettings(StackSettings):
    decoder_layers: PositiveInt | None = None
    """The decoder's layers. Unless set, it has as many as the encoder."""


class DenoiserSettings(StackSettings):
    """The denoiser's sizes. The defaults are the FMSeq paper's."""

    embedding: PositiveInt = 128
    """The size of the token embeddings in which the target moves."""
    time_features: PositiveInt = 128
    """The number of features that encode the time."""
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
