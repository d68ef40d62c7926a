"""One update of the weights, in plain torch."""

import math

import numpy as np
import torch

from fmseq.data.batches import Batch, passes
from fmseq.data.store import TokenStore
from fmseq.files import Json
from fmseq.hardware import Hardware
from fmseq.methods.base import Context, Method
from fmseq.nn.noise import Noise, key_of
from fmseq.settings import TrainSettings
from fmseq.training.ema import Ema


class NotFiniteError(ArithmeticError):
    """Raised before the update, so the weights are still those of the step before."""


def learning_rate(settings: TrainSettings, step: int) -> float:
    """A linear rise over the share `warmup` of the steps, then a linear fall towards 0. Steps count from 0."""
    rising = settings.warmup * settings.steps
    factor = (step + 1) / rising if step + 1 < rising else min(1.0, (settings.steps - step) / (settings.steps - rising))
    return settings.learning_rate * factor


class Engine:
    def __init__(
        self, method: Method, store: TokenStore, settings: TrainSettings, hardware: Hardware, fused: bool = True
    ) -> None:
        self.method, self.store, self.settings, self.hardware = method.to(hardware.device), store, settings, hardware
        self.positions = method.positions(store.source_lengths, store.target_lengths)
        self.ema = Ema(method, settings.ema, settings.ema_warmup)
        self._parameters = list(method.parameters())
        self._optimizer = torch.optim.AdamW(
            self._parameters, betas=settings.betas, weight_decay=settings.weight_decay, fused=fused or None
        )
        method.train()

    def update(self, rows: np.ndarray, step: int) -> dict[str, float]:
        """Take one step on `rows`, in as many passes as they need, and return the mean of each loss term."""
        settings, device = self.settings, self.hardware.device
        # Dropout is seeded by the step, so a resumed run repeats an unbroken one with no random state to restore.
        torch.manual_seed(key_of(settings.seed, step))
        self._optimizer.zero_grad()
        totals: dict[str, torch.Tensor] = {}
        for part in (rows[group] for group in passes(self.positions[rows], self.hardware.pass_positions)):
            context = Context(step, step / settings.steps, Noise.for_training(settings.seed, step, part, device))
            with self.hardware.autocast():
                terms = self.method.loss(Batch.of(self.store, part, device), context)
            shares = {name: term.sum() / len(rows) for name, term in terms.items()}
            torch.stack(list(shares.values())).sum().backward()
            totals = {name: totals.get(name, 0) + share.detach() for name, share in shares.items()}

        norm = torch.nn.utils.get_total_norm([each.grad for each in self._parameters if each.grad is not None])
        losses = {name: total.item() for name, total in totals.items()}
        for name, value in [*((f"{name} loss", value) for name, value in losses.items()), ("gradient", norm.item())]:
            if not math.isfinite(value):
                raise NotFiniteError(f"the {name} is not finite ({value}) at step {step + 1}")
        if settings.clip:
            torch.nn.utils.clip_grads_with_norm_(self._parameters, settings.clip, norm)
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate(settings, step)
        self._optimizer.step()
        self.ema.update(step)
        return losses

    def state_dict(self) -> Json:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: Json) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Method | torch.optim.Optimizer]:
        return {"method": self.method, "ema": self.ema.method, "optimizer": self._optimizer}
