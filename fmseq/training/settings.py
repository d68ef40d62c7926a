"""How long and with which optimiser a system trains."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from fmseq.core.settings import Decay, Name, Precision, Seed, Strict

USUAL_PAIRS = 100_000


class TrainSettings(Strict):
    steps: PositiveInt = 1000
    """The number of updates."""
    epochs: Annotated[float, Field(gt=0)] | None = None
    """In place of `steps`: the number of passes through the training pairs."""
    minutes: Annotated[float, Field(gt=0)] | None = None
    """In place of `steps`: the minutes of updates. With `epochs` too, training ends at whichever comes first."""
    cost_of: Name | None = None
    """In place of `steps`: the system whose training time this one gets."""
    batch_size: PositiveInt = 128
    """The pairs in an update, whatever the number of GPUs."""
    learning_rate: Annotated[float, Field(gt=0)] = 1e-3
    """AdamW's largest learning rate."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """`muon` updates the linear layers' matrices, and leaves the rest to AdamW. On several ranks it uses ZeRO 0."""
    muon_rate: Annotated[float, Field(gt=0)] = 0.01
    """Muon's largest learning rate."""
    pretrained_rate: Annotated[float, Field(gt=0)] = 2e-4
    """AdamW's rate for the weights that `editor` or `seq2seq` took from `pretrained`. On several ranks such a model
    uses ZeRO 0."""
    warmup: Decay = 0.0
    """The share of the steps over which the learning rates rise."""
    schedule: Literal["linear", "inverse_sqrt"] = "linear"
    """How the rates then fall. `linear` ends at 0."""
    epsilon: Annotated[float, Field(gt=0)] = 1e-8
    """AdamW's epsilon."""
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    """AdamW's two decay rates."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    """AdamW's weight decay."""
    clip: Annotated[float, Field(gt=0)] | None = None
    """The largest norm of the gradient."""
    ema: Decay = 0.9999
    """The decay of the moving average of the weights, which becomes the model. It is corrected as in Adam, so it holds
    none of the random start."""
    ema_warmup: bool = True
    """Whether that decay starts low."""
    precision: Precision = "auto"
    """`auto` is bf16 where the hardware has it natively, and otherwise fp32. The weights always stay in fp32."""
    seed: Seed = 0
    """The seed of the first weights, the batches and the noise."""
    keep: Literal["best", "last"] | None = None
    """Which weights become the model. `best` takes those of the best validation, if they also beat the last on the
    whole validation split. Your own task has `best`, and a benchmark has `last` unless its recipe says otherwise. The
    run's folder has both, as `best/` and `last/`."""

    @property
    def is_bounded(self) -> bool:
        """Whether `minutes` and `epochs` are both upper bounds, so that the training may also end early."""
        return bool(self.minutes and self.epochs)

    def steps_on(self, pairs: int) -> int:
        """The updates that `epochs` or `steps` come to. An epoch has only whole batches."""
        return max(1, round(self.epochs * max(1, pairs // self.batch_size))) if self.epochs else self.steps


def steps_for(steps: int, pairs: int, growth: float = 2 / 3) -> int:
    """Scale steps that suit `USUAL_PAIRS` sublinearly: a small set needs many epochs, a large one few.

    They fall with the cube root of the pairs for a smaller set, and rise with the power `growth` for a larger one.
    """
    share = pairs / USUAL_PAIRS
    return max(1, round(steps * share ** (1 / 3 if share < 1 else growth)))
