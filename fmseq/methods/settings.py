"""The settings of the built-in methods, and the table of those methods. Importing them loads no torch."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from fmseq.core.settings import Decay, Fraction, Strict
from fmseq.nn.settings import Architecture, DenoiserSettings, StackSettings, StackSizes, UnevenStackSettings
from fmseq.sampling.settings import (
    TIMESTEPS,
    BeamDecoding,
    CtcDecoding,
    DecodeSettings,
    EditorDecoding,
    FastDecoding,
    FMSeqDecoding,
    FusedDecoding,
    LengthDecoding,
    LimitedDecoding,
    SpeculativeDecoding,
    StepsDecoding,
)

LARGEST_SPLIT = 64
MOST_FRAMES = 64
GPT2_POSITIONS = 1024

Iterations = Annotated[int, Field(ge=1, le=1000)]
# The five masks of the FMSeq authors' program.
LossMask = Literal["everything", "source_and_target", "target_and_padding", "target_and_two_pads", "target"]


# Flows and diffusion over embeddings.


class CanvasSettings(Strict):
    max_length: Annotated[int, Field(ge=12, le=4096)] = 128
    """The most tokens on the canvas, source and target together."""
    canvas: Literal["tight", "full"] = "tight"
    """`tight` gives the target a window that follows its source's length. `full` is the authors' layout."""
    coverage: Annotated[float, Field(gt=0, le=1)] = 0.99
    """The share of the training targets that a tight window fits."""
    positions: Literal["canvas", "segment"] = "canvas"
    """`segment` counts the target's positions from the target's own start."""


class DenoisingSettings(DenoiserSettings, CanvasSettings):
    unit_embeddings: bool = False
    """Whether every embedding has the same length, which is that of the noise."""


class FMSeqSettings(DenoisingSettings):
    loss_mask: LossMask = "target_and_two_pads"
    """The positions of the flow loss, by the authors' five masks. Padding ends where the canvas does."""
    partial_flow: bool = True
    """With `false`, the source is added to the `loss_mask`."""
    time_sampler: Literal["uniform", "loss_aware"] = "uniform"
    """`loss_aware` draws the time among 2,000 timesteps, in proportion to their recent losses, and weights the loss so
    that it stays unbiased."""
    time_shift: Annotated[float, Field(gt=0, le=1000)] = 1.0
    """This divides the signal-to-noise ratio at every time. Above 1, training and sampling spend more time at high
    noise."""
    predict: Literal["target", "velocity", "tokens"] = "target"
    """What the network gives. `tokens` is a distribution over the vocabulary, which is trained by cross-entropy."""
    self_condition: bool = True
    """Whether the network also reads its previous estimate."""
    self_condition_rate: Fraction = 0.5
    """The share of the training rows that get such an estimate."""
    flow_weight: Annotated[float, Field(ge=0)] = 1.0
    """The weight of the flow loss."""
    rounding_weight: Annotated[float, Field(ge=0)] = 1.0
    """The weight of the rounding loss."""
    time_scale: Annotated[float, Field(gt=0)] = 1000
    """The network is given the time multiplied by this."""


class DiffuSeqDecoding(StepsDecoding):
    steps: Annotated[int, Field(ge=1, le=TIMESTEPS)] = 10
    """The number of timesteps that the sampler visits."""
    sampler: Literal["ancestral", "ddim"] = "ancestral"
    """`ddim` with `respace: false` is the authors' released few-step sampler."""
    respace: bool = True
    """Whether each update moves all the way to the next visited timestep."""


# Shared by the methods that predict tokens.


class TokenwiseSettings(Strict):
    max_length: Annotated[int, Field(ge=12, le=4096)] = 128
    """The most tokens of a source, and of a training target."""


class NgramSettings(Strict):
    ngram_order: Annotated[int, Field(ge=0, le=8)] = 4
    """The order of the language model that training fits to the targets. With 0 there is none."""


class SoftmaxSettings(TokenwiseSettings):
    softmax_sample: PositiveInt | None = None
    """In training, the softmax is estimated from a sample of about this many tokens. With `null`, it takes all."""


class NetworkSettings(StackSettings, SoftmaxSettings):
    """Settings of an encoder-decoder. The encoder and the decoder each have `layers` layers."""

    label_smoothing: Decay = 0.1
    """The label smoothing of the cross-entropy."""


# Autoregressive methods.


class AutoregressiveSettings(Strict):
    label_smoothing: Decay = 0.1
    """The label smoothing of the cross-entropy."""
    draft_heads: Annotated[int, Field(ge=0, le=32)] = 0
    """The number of heads that guess later tokens. It is filled in from `heads.count`, and freezes the rest of the
    network."""


class TransformerSettings(AutoregressiveSettings, UnevenStackSettings, NetworkSettings, NgramSettings):
    pass


class TransformerDecoding(FusedDecoding):
    """Settings of autoregressive decoding. With `sample` and `npad`, each candidate is an independent chain."""

    search: Literal["beam", "sample", "npad"] = "beam"
    """With `sample` or `npad`, each candidate is an independent chain."""
    noise: Annotated[float, Field(ge=0)] = 0.3
    """NPAD's noise scale at the first step, relative to the root mean square of the decoder's input."""

    @property
    def hypotheses(self) -> int:
        return super().hypotheses if self.search == "beam" else self.candidates


class Seq2SeqSettings(AutoregressiveSettings, StackSizes, TokenwiseSettings):
    architecture: Architecture | None = None
    """The architecture, which is filled in from `pretrained`. Without one, the network is a T5 of the given sizes."""


class Gpt2Settings(TokenwiseSettings):
    """GPT-2's sizes, which must match the `pretrained` model's. The defaults are gpt2-large's."""

    width: PositiveInt = 1280
    """The width of the states. GPT-2's sizes must match its `pretrained` model's."""
    layers: PositiveInt = 36
    """The number of layers."""
    heads: PositiveInt = 20
    """The number of attention heads."""
    dropout: Decay = 0.1
    """The rate of dropout."""
    max_length: Annotated[int, Field(ge=12, lt=GPT2_POSITIONS // 2)] = 128
    """The most tokens of a source, and of a training target."""


# Non-autoregressive methods.


class FastSettings(UnevenStackSettings, TokenwiseSettings, NgramSettings):
    stretch: Annotated[float, Field(ge=1, le=4)] = 1.25
    """A factor for the number of frames that 99% of the training targets need, given their source's length."""
    unmasking: bool = True
    """Whether training also reveals frames, which further steps need. Size `small` turns it off, and every decode then
    takes one pass."""
    glancing: bool = True
    """With `unmasking`, whether training reveals only as much as a first pass got wrong. Otherwise it reveals a uniform
    share."""
    softmax_sample: PositiveInt | None = 512
    """In training, the softmax is estimated from a sample of about this many tokens. With `null`, it takes all."""


class CtcSettings(StackSettings, SoftmaxSettings, NgramSettings):
    split: Annotated[int, Field(ge=1, le=LARGEST_SPLIT)] = 3
    """The frames for each source token, BOS and EOS included. A target that needs more is dropped, with a warning."""


class EditorSettings(StackSettings, TokenwiseSettings, NgramSettings):
    frames: Annotated[int, Field(ge=2, le=MOST_FRAMES)] = 4
    """The frames for each source token. At most `frames - 1` tokens can be inserted between two kept ones."""
    architecture: Architecture | None = None
    """The encoder's architecture, which is filled in from `pretrained` and then replaces the sizes."""


class NatSettings(NetworkSettings):
    fine_tuning: Fraction = 0.0
    """The weight of the `teacher`'s terms. The NAT paper has 0.25."""


class NatDecoding(LengthDecoding):
    """Settings of noisy parallel decoding: candidates after the first sample their fertilities."""

    fertility: Literal["argmax", "average"] = "argmax"
    """How the first candidate's fertilities are chosen."""
    temperature: Annotated[float, Field(gt=0)] = 1.0
    """The temperature at which the other candidates' fertilities are drawn."""


class NatRegSettings(NetworkSettings):
    similarity: Annotated[float, Field(ge=0)] = 2.0
    """The weight of the regulariser against repeated words."""
    reconstruction: Annotated[float, Field(ge=0)] = 0.5
    """The weight of the regulariser against dropped words."""
    backward_layers: PositiveInt = 1
    """The depth of the model that rebuilds the source."""


class RefinementSettings(NetworkSettings):
    train_passes: Annotated[int, Field(ge=2, le=20)] = 4
    """The passes of a training step, the first draft included."""
    denoising: Fraction = 0.5
    """The probability that a training pass reads a corrupted target instead of the previous pass's output."""
    corruption: Fraction = 0.5
    """The chance that a token is corrupted, in the passes that `denoising` chooses."""


class RefinementDecoding(LengthDecoding):
    """Settings of iterative refinement. Each candidate has one of the likeliest target lengths."""

    iterations: Iterations = 10
    """The most drafts, the first included."""
    stop: Literal["never", "jaccard", "equal"] = "never"
    """`jaccard` stops when a pass keeps the same tokens, and `equal` when it also keeps their order."""
    merge_repeats: bool = False
    """Whether a token that equals the one before it is dropped."""


class MaskPredictDecoding(LengthDecoding):
    """Settings of Mask-Predict. Each candidate has one of the likeliest target lengths."""

    iterations: Iterations = 10
    """The most drafts, the first included."""
    trace: bool = False
    """Whether each iteration's text is kept, with brackets around what the next one masks."""


class LevenshteinDecoding(LimitedDecoding):
    iterations: Annotated[int, Field(ge=1, le=100)] = 9
    """The most rounds of deleting and inserting."""
    empty_penalty: Annotated[float, Field(ge=0)] = 0.0
    """This is subtracted from the logit of inserting nothing. Raise it if outputs are too short."""

    @property
    def hypotheses(self) -> int:
        """Always 1: decoding is deterministic, so further candidates are copies of the first."""
        return 1


class LatentSettings(NetworkSettings):
    halvings: Annotated[int, Field(ge=1, le=6)] = 3
    """One code stands for 2 to the power of this many tokens."""
    bottleneck: Literal["dvq", "hashing"] = "dvq"
    """How a state becomes a code: by decomposed vector quantisation or by semantic hashing."""
    bits: Annotated[int, Field(ge=1, le=20)] = 14
    """The bits of a code."""
    slices: Annotated[int, Field(ge=1, le=20)] = 2
    """With `dvq`, the number of codebooks."""
    codebook_decay: Decay = 0.999
    """With `dvq`, the decay of the codebooks' moving averages."""
    ease_in: Decay = 0.03
    """Over this share of the training, the chance of skipping the bottleneck falls from 1 to 0."""

    @model_validator(mode="after")
    def _slices_divide(self) -> "LatentSettings":
        if self.bottleneck == "dvq" and (self.width % self.slices or self.bits % self.slices):
            raise ValueError(f"width ({self.width}) and bits ({self.bits}) must be multiples of slices ({self.slices})")
        return self


class LatentDecoding(BeamDecoding):
    """Settings of the beam search over latent codes."""

    beam: Annotated[int, Field(ge=1, le=1000)] = 1
    """The width of the search over codes."""
    length_penalty: Annotated[float, Field(ge=0)] = 0.0
    """The length penalty of the search over codes."""


class LanmtSettings(NetworkSettings):
    latent: PositiveInt = 8
    """The size of a latent vector."""
    posterior_layers: PositiveInt | None = None
    """The posterior's layers. Unless set, they are `layers`."""


class LanmtDecoding(LengthDecoding):
    """Settings of latent search. The first candidate starts from the prior's mean, and the others from samples."""

    iterations: Iterations = 2
    """The most drafts, the first included."""
    temperature: Annotated[float, Field(ge=0)] = 0.5
    """The temperature of the draws that make several candidates."""


class FlowSeqSettings(NetworkSettings):
    prior: Literal["flow", "gaussian"] = "flow"
    """The prior over the latent vectors."""
    latent: PositiveInt = 256
    """The size of a latent vector."""
    couplings: Annotated[list[PositiveInt], Field(min_length=1, max_length=5)] = Field(default=[48, 48, 16])
    """The number of coupling layers at each level of the flow."""
    flow_heads: PositiveInt = 8
    """The heads of the invertible linear layers."""
    posterior_layers: PositiveInt | None = None
    """The posterior's layers. Unless set, they are `layers`."""
    token_dropout: Decay = 0.2
    """The share of the target's tokens that are dropped in training."""
    kl_start: Decay = 0.1
    """The share of the training for which the KL term's weight is 0."""
    kl_rise: Annotated[float, Field(gt=0, le=1)] = 0.033
    """The share of the training over which the KL term's weight rises to 1, after `kl_start`."""

    @model_validator(mode="after")
    def _latent_divides(self) -> "FlowSeqSettings":
        if self.prior == "flow" and (self.latent % 2 or self.latent % self.flow_heads):
            raise ValueError(f"latent ({self.latent}) must be a multiple of 2 and of flow_heads ({self.flow_heads})")
        return self


class FlowSeqDecoding(LengthDecoding):
    """Settings of FlowSeq's decoding. The candidates cycle through the `lengths` likeliest target lengths."""

    lengths: PositiveInt = 1
    """The candidates take so many of the likeliest lengths in turn."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    """A factor for the prior's noise. Unless set, it is 0 for one candidate and 0.4 for several."""
    iterations: Iterations = 1
    """The most drafts, the first included."""
    importance_weighted: bool = False
    """Whether the candidates are scored by the model's own estimated likelihood."""


class MdlmSettings(Strict):
    """A twin of the class in `mdlm.py`, which must stay one file that users can copy."""

    width: PositiveInt = 512
    """The width of the states."""
    layers: PositiveInt = 6
    """The number of layers."""
    heads: PositiveInt = 8
    """The number of attention heads."""
    feed_forward: PositiveInt | None = None
    """The inner width of a feed-forward block. Unless set, it is four times `width`."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The rate of dropout."""
    max_length: PositiveInt = 128
    """The most tokens of a source, and of a training target."""

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("heads must divide width")
        return self


class MdlmDecoding(DecodeSettings):
    """A twin of the class in `mdlm.py`."""

    steps: PositiveInt = 10
    """The number of sampling steps."""
    temperature: Annotated[float, Field(ge=0)] = 1.0
    """The temperature of the tokens' draws. At 0, a step takes the likeliest tokens."""
    order: Literal["random", "confidence"] = "random"
    """A step fills any masks, as in the MDLM paper, or with `confidence` the surest."""


@dataclass(frozen=True)
class BuiltIn:
    """What planning needs to know of a built-in method, without importing its class."""

    address: str
    """The class, as `module:Class`."""
    Settings: type[Strict]
    Decoding: type[DecodeSettings]
    copies_characters: bool = False
    """Whether the method needs a verbatim tokenizer."""


BUILT_IN = {
    "cmlm": BuiltIn("fmseq.methods.cmlm:Cmlm", NetworkSettings, MaskPredictDecoding),
    "copy": BuiltIn("fmseq.methods.copy:Copy", Strict, DecodeSettings),
    "ctc": BuiltIn("fmseq.methods.ctc:Ctc", CtcSettings, CtcDecoding),
    "diffuseq": BuiltIn("fmseq.methods.diffuseq:DiffuSeq", DenoisingSettings, DiffuSeqDecoding),
    "editor": BuiltIn("fmseq.methods.editor:Editor", EditorSettings, EditorDecoding, copies_characters=True),
    "flowseq-hu": BuiltIn("fmseq.methods.flowseq_hu:FlowSeq", DenoisingSettings, StepsDecoding),
    "flowseq-ma": BuiltIn("fmseq.methods.flowseq_ma:FlowSeqMa", FlowSeqSettings, FlowSeqDecoding),
    "fmseq": BuiltIn("fmseq.methods.fmseq:FMSeq", FMSeqSettings, FMSeqDecoding),
    "fmseq-fast": BuiltIn("fmseq.methods.fmseq_fast:FastFlow", FastSettings, FastDecoding),
    "gpt2": BuiltIn("fmseq.methods.gpt2:Gpt2", Gpt2Settings, BeamDecoding),
    "lanmt": BuiltIn("fmseq.methods.lanmt:Lanmt", LanmtSettings, LanmtDecoding),
    "latent-transformer": BuiltIn("fmseq.methods.latent_transformer:LatentTransformer", LatentSettings, LatentDecoding),
    "levenshtein": BuiltIn("fmseq.methods.levenshtein:Levenshtein", NetworkSettings, LevenshteinDecoding),
    "mdlm": BuiltIn("fmseq.methods.mdlm:Mdlm", MdlmSettings, MdlmDecoding),
    "nat": BuiltIn("fmseq.methods.nat:Nat", NatSettings, NatDecoding),
    "nat-reg": BuiltIn("fmseq.methods.nat_reg:NatReg", NatRegSettings, LengthDecoding),
    "refinement": BuiltIn("fmseq.methods.refinement:Refinement", RefinementSettings, RefinementDecoding),
    "seq2seq": BuiltIn("fmseq.methods.seq2seq:Seq2Seq", Seq2SeqSettings, SpeculativeDecoding),
    "transformer": BuiltIn("fmseq.methods.transformer:Transformer", TransformerSettings, TransformerDecoding),
}
