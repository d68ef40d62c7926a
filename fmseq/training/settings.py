"""How long and with which optimiser a system trains."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from fmseq.core.settings import Decay, Name, Precision, Seed, Strict

USUAL_PAIRS = 100_000


class TrainSettings(Strict):
    steps: PositiveInt = 1000
    epochs: Annotated[float, Field(gt=0)] | None = None
    minutes: Annotated[float, Field(gt=0)] | None = None
    cost_of: Name | None = None
    batch_size: PositiveInt = 128
    learning_rate: Annotated[float, Field(gt=0)] = 1e-3
    optimizer: Literal["adamw", "muon"] = "adamw"
    muon_rate: Annotated[float, Field(gt=0)] = 0.01
    pretrained_rate: Annotated[float, Field(gt=0)] = 2e-4
    """The learning rate of the part of a network that was pretrained, which always takes AdamW."""
    warmup: Decay = 0.0
    schedule: Literal["linear", "inverse_sqrt"] = "linear"
    epsilon: Annotated[float, Field(gt=0)] = 1e-8
    betas: tuple[Decay, Decay] = (0.9, 0.999)
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    clip: Annotated[float, Field(gt=0)] | None = None
    ema: Decay = 0.9999
    ema_warmup: bool = True
    precision: Precision = "auto"
    seed: Seed = 0
    keep: Literal["best", "last"] | None = None
    """Which validated weights become the model. Unless set, the best; on a benchmark, the last."""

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
