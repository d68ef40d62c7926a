"""A run's checkpoint and its metrics log."""

import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch

from fmseq.errors import UserError
from fmseq.files import FORMAT, Json, atomic, json_line, write_jsonl
from fmseq.training.engine import Engine, NotFiniteError

CHECKPOINT = "checkpoint.pt"
METRICS = "metrics.jsonl"


@dataclass
class Progress:
    """Data order, noise and learning rate all follow from the step, so this is all there is beside the engine."""

    step: int = 0
    seconds: float = 0.0
    metrics: list[Json] = field(default_factory=list)

    def log(self, folder: Path, values: Json) -> None:
        self.metrics.append({"step": self.step, "seconds": round(self.seconds, 2)} | values)
        with (folder / METRICS).open("a", encoding="utf-8") as file:
            file.write(json_line(self.metrics[-1]))


def save_checkpoint(folder: Path, engine: Engine, progress: Progress) -> None:
    if not all(parameter.isfinite().all() for parameter in engine.method.parameters()):
        raise NotFiniteError(f"the weights are not finite after step {progress.step}")
    with atomic(folder / CHECKPOINT) as scratch:
        torch.save({"format": FORMAT, "engine": engine.state_dict(), "progress": asdict(progress)}, scratch)


def resume(folder: Path, engine: Engine) -> Progress:
    """Load the checkpoint if there is one, and cut the log back to it."""
    progress = Progress()
    if (folder / CHECKPOINT).exists():
        try:
            state = torch.load(folder / CHECKPOINT, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            raise UserError(f"{folder / CHECKPOINT}: damaged; move it away to train from the start") from None
        engine.load_state_dict(state["engine"])
        progress = Progress(**state["progress"])
    write_jsonl(folder / METRICS, progress.metrics)
    return progress
