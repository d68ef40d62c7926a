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
    canvas: Literal["tight", "full"] = "tight"
    coverage: Annotated[float, Field(gt=0, le=1)] = 0.99
    positions: Literal["canvas", "segment"] = "canvas"


class DenoisingSettings(DenoiserSettings, CanvasSettings):
    unit_embeddings: bool = False


class FMSeqSettings(DenoisingSettings):
    loss_mask: LossMask = "target_and_two_pads"
    partial_flow: bool = True
    """False adds the source to the `loss_mask`."""
    time_sampler: Literal["uniform", "loss_aware"] = "uniform"
    time_shift: Annotated[float, Field(gt=0, le=1000)] = 1.0
    """Above 1, training and sampling spend more of their time at high noise."""
    predict: Literal["target", "velocity", "tokens"] = "target"
    """`tokens` is a distribution over the vocabulary, which is trained by cross-entropy."""
    self_condition: bool = True
    self_condition_rate: Fraction = 0.5
    flow_weight: Annotated[float, Field(ge=0)] = 1.0
    rounding_weight: Annotated[float, Field(ge=0)] = 1.0
    time_scale: Annotated[float, Field(gt=0)] = 1000


class DiffuSeqDecoding(StepsDecoding):
    steps: Annotated[int, Field(ge=1, le=TIMESTEPS)] = 10
    sampler: Literal["ancestral", "ddim"] = "ancestral"
    respace: bool = True


# Shared by the methods that predict tokens.


class TokenwiseSettings(Strict):
    max_length: Annotated[int, Field(ge=12, le=4096)] = 128
    """The maximum length in tokens, of the source and of the target separately."""


class NgramSettings(Strict):
    ngram_order: Annotated[int, Field(ge=0, le=8)] = 4
    """The order of the language model that training fits to the targets. With 0 there is none."""


class SoftmaxSettings(TokenwiseSettings):
    softmax_sample: PositiveInt | None = None
    """In training, the softmax is estimated from a sample of about this many tokens."""


class NetworkSettings(StackSettings, SoftmaxSettings):
    """Settings of an encoder-decoder. The encoder and the decoder each have `layers` layers."""

    label_smoothing: Decay = 0.1


# Autoregressive methods.


class AutoregressiveSettings(Strict):
    label_smoothing: Decay = 0.1
    draft_heads: Annotated[int, Field(ge=0, le=32)] = 0
    """The number of heads that guess later tokens. If there are any, the rest of the network is frozen."""


class TransformerSettings(AutoregressiveSettings, UnevenStackSettings, NetworkSettings, NgramSettings):
    pass


class TransformerDecoding(FusedDecoding):
    """Settings of autoregressive decoding. With `sample` and `npad`, each candidate is an independent chain."""

    search: Literal["beam", "sample", "npad"] = "beam"
    noise: Annotated[float, Field(ge=0)] = 0.3
    """NPAD's noise scale at the first step, relative to the root mean square of the decoder's input."""

    @property
    def hypotheses(self) -> int:
        return super().hypotheses if self.search == "beam" else self.candidates


class Seq2SeqSettings(AutoregressiveSettings, StackSizes, TokenwiseSettings):
    architecture: Architecture | None = None
    """The architecture of the `pretrained` model. Without one, the network is a T5 of the given sizes."""


class Gpt2Settings(TokenwiseSettings):
    """GPT-2's sizes, which must match the `pretrained` model's. The defaults are gpt2-large's."""

    width: PositiveInt = 1280
    layers: PositiveInt = 36
    heads: PositiveInt = 20
    dropout: Decay = 0.1
    max_length: Annotated[int, Field(ge=12, lt=GPT2_POSITIONS // 2)] = 128


# Non-autoregressive methods.


class FastSettings(UnevenStackSettings, TokenwiseSettings, NgramSettings):
    stretch: Annotated[float, Field(ge=1, le=4)] = 1.25
    """Multiplies the number of frames that nearly all training targets need, given their source's length."""
    unmasking: bool = True
    """Whether training also reveals frames, which further steps need. Without that, every decode takes one pass."""
    glancing: bool = True
    softmax_sample: PositiveInt | None = 512


class CtcSettings(StackSettings, SoftmaxSettings, NgramSettings):
    split: Annotated[int, Field(ge=1, le=LARGEST_SPLIT)] = 3
    """The upsampling factor: frames for each source token, BOS and EOS included."""


class EditorSettings(StackSettings, TokenwiseSettings, NgramSettings):
    frames: Annotated[int, Field(ge=2, le=MOST_FRAMES)] = 4
    """The frames for each source token. At most `frames - 1` tokens can be inserted between two kept ones."""
    architecture: Architecture | None = None
    """The architecture of the `pretrained` encoder, which then replaces the sizes."""


class NatSettings(NetworkSettings):
    fine_tuning: Fraction = 0.0
    """The paper's lambda: the weight of the teacher's terms."""


class NatDecoding(LengthDecoding):
    """Settings of noisy parallel decoding: candidates after the first sample their fertilities."""

    fertility: Literal["argmax", "average"] = "argmax"
    temperature: Annotated[float, Field(gt=0)] = 1.0


class NatRegSettings(NetworkSettings):
    similarity: Annotated[float, Field(ge=0)] = 2.0
    reconstruction: Annotated[float, Field(ge=0)] = 0.5
    backward_layers: PositiveInt = 1


class RefinementSettings(NetworkSettings):
    train_passes: Annotated[int, Field(ge=2, le=20)] = 4
    denoising: Fraction = 0.5
    """The probability that a training pass reads a corrupted target instead of the previous pass's output."""
    corruption: Fraction = 0.5


class RefinementDecoding(LengthDecoding):
    """Settings of iterative refinement. Each candidate has one of the likeliest target lengths."""

    iterations: Iterations = 10
    stop: Literal["never", "jaccard", "equal"] = "never"
    merge_repeats: bool = False


class MaskPredictDecoding(LengthDecoding):
    """Settings of Mask-Predict. Each candidate has one of the likeliest target lengths."""

    iterations: Iterations = 10
    trace: bool = False


class LevenshteinDecoding(LimitedDecoding):
    iterations: Annotated[int, Field(ge=1, le=100)] = 9
    empty_penalty: Annotated[float, Field(ge=0)] = 0.0
    """Subtracted from the logit of inserting nothing. Raise it if outputs are too short."""

    @property
    def hypotheses(self) -> int:
        """Always 1: decoding is deterministic, so further candidates are copies of the first."""
        return 1


class LatentSettings(NetworkSettings):
    halvings: Annotated[int, Field(ge=1, le=6)] = 3
    bottleneck: Literal["dvq", "hashing"] = "dvq"
    bits: Annotated[int, Field(ge=1, le=20)] = 14
    slices: Annotated[int, Field(ge=1, le=20)] = 2
    codebook_decay: Decay = 0.999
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
    length_penalty: Annotated[float, Field(ge=0)] = 0.0


class LanmtSettings(NetworkSettings):
    latent: PositiveInt = 8
    posterior_layers: PositiveInt | None = None


class LanmtDecoding(LengthDecoding):
    """Settings of latent search. The first candidate starts from the prior's mean, and the others from samples."""

    iterations: Iterations = 2
    temperature: Annotated[float, Field(ge=0)] = 0.5


class FlowSeqSettings(NetworkSettings):
    prior: Literal["flow", "gaussian"] = "flow"
    latent: PositiveInt = 256
    couplings: Annotated[list[PositiveInt], Field(min_length=1, max_length=5)] = Field(default=[48, 48, 16])
    """The number of coupling layers at each level of the flow."""
    flow_heads: PositiveInt = 8
    posterior_layers: PositiveInt | None = None
    token_dropout: Decay = 0.2
    kl_start: Decay = 0.1
    kl_rise: Annotated[float, Field(gt=0, le=1)] = 0.033
    """KL annealing, in shares of the training: the weight is 0 for `kl_start`, then rises to 1 over `kl_rise`."""

    @model_validator(mode="after")
    def _latent_divides(self) -> "FlowSeqSettings":
        if self.prior == "flow" and (self.latent % 2 or self.latent % self.flow_heads):
            raise ValueError(f"latent ({self.latent}) must be a multiple of 2 and of flow_heads ({self.flow_heads})")
        return self


class FlowSeqDecoding(LengthDecoding):
    """Settings of FlowSeq's decoding. The candidates cycle through the `lengths` likeliest target lengths."""

    lengths: PositiveInt = 1
    temperature: Annotated[float, Field(ge=0)] | None = None
    """Scales the prior's noise. By default 0 for one candidate, and `SAMPLING_TEMPERATURE` for several."""
    iterations: Iterations = 1
    importance_weighted: bool = False


class MdlmSettings(Strict):
    """A twin of the class in `mdlm.py`, which must stay one file that users can copy."""

    width: PositiveInt = 512
    layers: PositiveInt = 6
    heads: PositiveInt = 8
    feed_forward: PositiveInt | None = None
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1
    max_length: PositiveInt = 128

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("heads must divide width")
        return self


class MdlmDecoding(DecodeSettings):
    """A twin of the class in `mdlm.py`."""

    steps: PositiveInt = 10
    temperature: Annotated[float, Field(ge=0)] = 1.0
    order: Literal["random", "confidence"] = "random"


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
