"""The decoding settings that all methods share, and those of the samplers in this package."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, PositiveInt, model_validator

from fmseq.core import user_code
from fmseq.core.files import Json
from fmseq.core.settings import Fraction, Precision, Seed, Selection, Strict, Text

# The values of `draft` that name no model.
SOURCE = "source"
HEADS = "heads"
# A model's draft heads are stored as a second model, whose name has this suffix.
HEADS_SUFFIX = ".heads"
# The only built-in value of `solver`.
EULER = "euler"
MOST_CANDIDATES = 1000
SAMPLING_TEMPERATURE = 0.7
# The length of the diffusion schedule.
TIMESTEPS = 2000


class DecodeSettings(Strict):
    """What every method's decoding takes. A method adds its own keys in a subclass."""

    candidates: Annotated[int, Field(ge=1, le=MOST_CANDIDATES)] = 1
    """The number of outputs that are generated for a source."""
    select: Selection = "mbr"
    """How one candidate is chosen: by minimum Bayes risk, by its score, or as the first."""
    seed: Seed = 0
    """The seed of the sampler's noise."""
    precision: Precision = "auto"
    """`auto` is bf16 where the hardware has it natively, and otherwise fp32."""
    rows: PositiveInt | None = None
    """The workflow decodes only this many of a split's first rows."""
    rescore: Text | None = None
    """A system, or outside the workflow a model folder, whose log-probability chooses among the candidates.
    `transformer` and `flowseq-ma` can rescore."""
    length_exponent: Annotated[float, Field(ge=0)] = 1.0
    """The log-probability under `rescore` is divided by the number of tokens to this power."""
    samples: Annotated[int, Field(ge=1, le=10_000)] = 8
    """The number of samples for a likelihood that can only be estimated."""

    @property
    def hypotheses(self) -> int:
        """How many rows of a batch one source takes."""
        return self.candidates

    @classmethod
    def for_n_best(cls, count: int) -> list[Json]:
        """The decodes whose candidates are ranked for the `count` best. Samples repeat, so more are drawn."""
        if count == 1:
            return [{"candidates": 1}]
        return [{"candidates": 1}, {"candidates": min(MOST_CANDIDATES, 4 * count)}]

    @classmethod
    def implied_by(cls, values: Json) -> Json:
        """The defaults that these values change, even a model's own."""
        return {}

    @model_validator(mode="before")
    @classmethod
    def _with_what_is_implied(cls, values: Json) -> Json:
        values = cls.implied_by(values) | values
        return values | {"select": "score"} if values.get("rescore") else values


class StepsDecoding(DecodeSettings):
    steps: Annotated[int, Field(ge=1, le=10_000)] = 10
    """The number of sampling steps."""


def users_solver(decode: Json) -> str | None:
    """The `file.py:Class` of the solver that a decode's values name, unless that solver is built in."""
    solver = decode.get("solver")
    return solver if isinstance(solver, str) and ":" in solver else None


class FMSeqDecoding(StepsDecoding):
    """Settings of FMSeq's sampling. Any further keys are the fields of the `solver`."""

    model_config = ConfigDict(extra="allow")
    time_difference: Fraction = 0.5
    """This is added to the time that the network is told. It does nothing at one step."""
    noise_scale: Annotated[float, Field(ge=0, le=10)] = 1.0
    """A factor for the noise from which sampling starts. Less gives likelier texts that differ less."""
    solver: Any = EULER
    """`euler`, or a subclass of `fmseq.Solver` as `file.py:Class`. The solver's fields are further keys of the
    decode."""

    @cached_property
    def solver_class(self) -> object:
        """What `solver` names. It is looked up once, so that timing a decode does not time the import."""
        if not isinstance(self.solver, str):
            return self.solver
        return user_code.load(self.solver) if user_code.locate(self.solver) else None

    @model_validator(mode="after")
    def _euler_has_no_fields(self) -> "FMSeqDecoding":
        if self.solver == EULER and self.model_extra:
            Strict.model_validate(self.model_extra)
        return self


LmWeight = Annotated[float, Field(ge=0, le=10)]
TokenBonus = Annotated[float, Field(ge=-50, le=50)]


class PrefixSearchDecoding(DecodeSettings):
    """Settings of the search over one pass's frames. With a language model, the candidates are its best texts."""

    beam: Annotated[int, Field(ge=1, le=100)] = 4
    """The width of the prefix search, which takes no further pass."""
    lm_weight: LmWeight | Literal["auto"] = "auto"
    """The weight of the model's n-gram language model. `auto` is the value that training chose, and 0 turns the search
    off. Another weight needs a bonus to match."""
    token_bonus: TokenBonus | Literal["auto"] = "auto"
    """What each token adds to a text's score, beside the language model's term. `auto` is the value that training
    chose."""

    @property
    def width(self) -> int:
        return max(self.beam, self.candidates)


class FastDecoding(PrefixSearchDecoding):
    steps: Annotated[int, Field(ge=1, le=10_000)] = 4
    """The most passes. Only a single pass is searched, so a model whose search helps has 1 as its default."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    """Unless set, it is 0 for one candidate and 0.7 for several. A temperature that you set samples in place of the
    search."""
    blank_penalty: float = 0.5
    """This is subtracted from the blank's logit. More gives longer outputs."""
    sure: Annotated[float, Field(gt=0, le=1)] = 0.9
    """A sentence is finished when every masked frame has a token that is likelier than this."""

    @property
    def sampling_temperature(self) -> float:
        if self.temperature is not None:
            return self.temperature
        return SAMPLING_TEMPERATURE if self.candidates > 1 else 0.0

    @property
    def can_search(self) -> bool:
        """Only a single pass is searched, and not if a temperature asks for samples."""
        return self.steps == 1 and not self.temperature

    @property
    def is_one_argmax(self) -> bool:
        """Whether the output is each frame's argmax after a single pass."""
        return self.steps == self.candidates == 1 and not self.sampling_temperature


class LimitedDecoding(DecodeSettings):
    """Settings of a method that decides by itself where an output ends."""

    max_new_tokens: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """The most tokens of an output. Unless set, it follows from each source's length."""


class ParallelDecoding(DecodeSettings):
    select: Selection = "score"


class LengthDecoding(ParallelDecoding, LimitedDecoding):
    """Settings of a parallel method that first predicts the output's length."""


class CtcDecoding(ParallelDecoding, PrefixSearchDecoding):
    """Without a language model, the first candidate takes each frame's argmax, and the others sample."""

    temperature: Annotated[float, Field(gt=0)] = 0.7
    """The temperature of the draws that make several candidates where there is no language model."""


class EditorDecoding(ParallelDecoding, PrefixSearchDecoding):
    """Without a language model, the first candidate is searched for, and the others sample a label in each frame."""

    beam: Annotated[int, Field(ge=1, le=100)] = 8
    """The width of the prefix search, which the editor uses even without a language model. 1 takes each frame's
    likeliest label."""
    keep_bonus: float = 0.0
    """This is added to the logit of keeping a token. More gives fewer edits."""
    blank_penalty: float = 0.0
    """This is subtracted from the blank's logit. More gives longer outputs."""


class BeamDecoding(LimitedDecoding):
    """Settings of beam search. The candidates are its n-best list, so the beam is at least as wide as their number."""

    select: Selection = "score"
    beam: Annotated[int, Field(ge=1, le=1000)] = 4
    """The width of the beam search."""
    length_penalty: Annotated[float, Field(ge=0)] = 0.6
    """The exponent of the length penalty of Wu et al. (2016)."""

    @property
    def hypotheses(self) -> int:
        return max(self.beam, self.candidates)

    @property
    def is_greedy(self) -> bool:
        """Under a length penalty, even a beam of 1 must look past an EOS."""
        return self.hypotheses == 1 and not self.length_penalty

    @classmethod
    def for_n_best(cls, count: int) -> list[Json]:
        return [{"candidates": count}]

    def penalty(self, length: int) -> float:
        return float(((5 + length) / 6) ** self.length_penalty)


class SpeculativeDecoding(BeamDecoding):
    """Settings of a method that can be the target model of speculative decoding, which `draft` turns on."""

    draft: Text | None = None
    """What drafts for speculative decoding: `source`, `heads` or a system, and outside the workflow a model folder. It
    implies a beam of 1."""
    with_heads: bool = False
    """Whether the heads help another drafter after a mismatch."""
    draft_steps: PositiveInt = 1
    """The steps or iterations of the system that drafts."""
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    """A drafted token is also accepted if it is less than this many nats below the best. The text is then no longer
    greedy search's."""
    draft_tokens: PositiveInt | None = None
    """The most drafted tokens that one pass verifies. An export has 10, because on a CPU each token costs time."""

    @property
    def uses_heads(self) -> bool:
        return self.draft == HEADS or self.with_heads

    @classmethod
    def for_n_best(cls, count: int) -> list[Json]:
        return [{"candidates": count, "draft": None, "with_heads": False, "tolerance": 0}]

    @classmethod
    def implied_by(cls, values: Json) -> Json:
        return {"beam": 1, "length_penalty": 0} if values.get("draft") else {}

    @model_validator(mode="after")
    def _require_greedy_search(self) -> "SpeculativeDecoding":
        if self.draft and (not self.is_greedy or getattr(self, "search", "beam") != "beam"):
            raise ValueError("`draft` gives greedy search's text: one candidate, a beam of 1 and no length penalty")
        if not self.draft and (self.tolerance or self.with_heads):
            raise ValueError("`tolerance` and `with_heads` need a `draft`")
        return self


class FusedDecoding(SpeculativeDecoding):
    """Settings of a search that may add the model's n-gram language model."""

    lm_weight: LmWeight = 0.0
    """The weight of the model's n-gram language model in beam search and greedy search."""
    token_bonus: TokenBonus = 0.0
    """What each token adds to a text's score, beside the language model's term."""

    @classmethod
    def implied_by(cls, values: Json) -> Json:
        return super().implied_by(values) | ({"lm_weight": 0} if values.get("draft") else {})

    @model_validator(mode="after")
    def _drafts_need_the_network_alone(self) -> Self:
        if self.draft and self.lm_weight:
            raise ValueError("`draft` gives the network's own greedy text, so it takes no `lm_weight`")
        return self
