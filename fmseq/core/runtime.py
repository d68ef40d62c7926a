"""How the work is done. Only the validations can decide a result, where they choose the weights that are kept."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from fmseq.core.settings import Strict


class Runtime(Strict):
    allow_cpu: bool = False
    """Whether size `paper`, and jobs that asked for GPUs, may run on CPUs."""
    compile: bool | Literal["auto"] = "auto"
    """Whether training uses `torch.compile`. With `auto`, only a run that is long enough to earn it back does. Where
    compiling fails, training warns and goes on."""
    pass_positions: PositiveInt | None = None
    """The most positions in a micro-batch, as rows times length, beams included. Unless set, it is what a pilot found
    on the same hardware, or else 32,768 on a GPU and 4,096 on a CPU."""
    zero: Annotated[int, Field(ge=0, le=2)] = 1
    """DeepSpeed's ZeRO stage."""
    shard_passes: PositiveInt = 5000
    """A decode gets a job for every so many passes that a sentence takes. It gets at most 64 jobs, and at most one for
    every 100 rows, where the config gives their number."""
    checkpoint_minutes: Annotated[float, Field(ge=0)] = 10
    """The minutes between checkpoints. One is also taken at each validation."""
    validations: Annotated[int, Field(ge=0)] = 10
    """How often a training decodes and scores validation rows. The scores choose the weights under `keep: best`. With
    0, the last weights are kept."""
    validation_rows: PositiveInt = 200
    """The rows of each such validation. They are drawn evenly from the whole split."""
