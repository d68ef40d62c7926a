"""A flow-matching path between data (t = 0) and noise (t = 1), and the solvers that follow it back to the data.

A path is y_t = alpha(t) y_0 + sigma(t) y_1. The paper's is straight, with alpha = 1 - t and sigma = t (Equation 4).
"""

from collections.abc import Callable
from dataclasses import dataclass

from fmseq.core import user_code
from fmseq.core.errors import UserError
from fmseq.core.settings import Strict, validate
from fmseq.sampling.arrays import Array, lerp, namespace, to_float32
from fmseq.sampling.settings import EULER, FMSeqDecoding

# t -> (alpha, sigma)
Path = Callable[[Array], tuple[Array, Array]]
# (y_t, the previous estimate, t, the network's time input) -> an estimate of y_0
Estimator = Callable[[Array, Array, float, float], Array]

# The step of the finite differences that differentiate a path, in float64.
TIME_STEP = 1e-7


def straight(t: Array) -> tuple[Array, Array]:
    return 1 - t, t


def shifted(t: Array, shift: float) -> Array:
    """A time that stays longer near the noise, as in Esser et al. (2024). It divides (1 - t) / t by `shift`."""
    return t if shift == 1 else shift * t / (1 + (shift - 1) * t)


def interpolate(y_0: Array, y_1: Array, t: Array, path: Path = straight) -> Array:
    """The point on the path at `t`, (rows,). The data `y_0` and the noise `y_1` are (rows, length, features)."""
    alpha, sigma = path(t[:, None, None])
    return alpha * y_0 + sigma * y_1


def velocity(y_0: Array, y_1: Array, t: Array, path: Path = straight) -> Array:
    """dy_t/dt, which on the straight path is y_1 - y_0."""
    d_alpha, d_sigma = map(to_float32, _derivatives(path, t[:, None, None]))
    return d_alpha * y_0 + d_sigma * y_1


def data_from_velocity(y_t: Array, v: Array, t: Array, path: Path = straight) -> Array:
    """The y_0 whose path passes through `y_t` with the velocity `v`, which on the straight path is y_t - t v."""
    alpha, sigma = path(t[:, None, None])
    d_alpha, d_sigma = map(to_float32, _derivatives(path, t[:, None, None]))
    return (d_sigma * y_t - sigma * v) / (d_sigma * alpha - sigma * d_alpha)


def _derivatives(path: Path, t: Array) -> list[Array]:
    t = namespace(t).asarray(t, dtype=namespace(t).float64)
    before = (t - TIME_STEP).clip(0, 1)
    after = (t + TIME_STEP).clip(0, 1)
    return [(high - low) / (after - before) for low, high in zip(path(before), path(after), strict=True)]


@dataclass
class Flow:
    """A model and a batch of sources, as a solver sees them. Each y is (rows, length, features), and t is a float."""

    estimator: Estimator
    gaussian: Callable[[str], Array]
    """Draws noise in the shape of a y from each sentence's own stream. The same name gives the same draw."""
    time_difference: float = 0.0
    path: Path = straight
    previous: Array | None = None
    """The last estimate, which the next pass reads under self-conditioning."""

    def estimate(self, y_t: Array, t: float) -> Array:
        """Estimate y_0 with one network pass. The time difference shifts only the network's time input."""
        previous = namespace(y_t).zeros_like(y_t) if self.previous is None else self.previous
        self.previous = self.estimator(y_t, previous, t, min(1.0, t + self.time_difference))
        return self.previous

    def velocity(self, y_t: Array, t: float) -> Array:
        """Estimate dy_t/dt at t > 0 with one network pass. On the straight path that is (y_t - y_hat) / t."""
        y_hat = self.estimate(y_t, t)
        alpha, sigma = map(float, self.path(_scalar(t, y_t)))
        d_alpha, d_sigma = map(float, _derivatives(self.path, _scalar(t, y_t)))
        return d_alpha * y_hat + d_sigma / sigma * (y_t - alpha * y_hat)

    def step(self, y_t: Array, y_hat: Array, t: float, s: float) -> Array:
        """Move to the time `s`, on the path that leads through `y_t` to `y_hat`. This takes no network pass."""
        alpha_t, sigma_t = map(float, self.path(_scalar(t, y_t)))
        alpha_s, sigma_s = map(float, self.path(_scalar(s, y_t)))
        ratio = sigma_s / sigma_t
        # On the straight path the bend is 0, and what remains is Euler's step.
        bend = (alpha_s - ratio * alpha_t) - (1 - ratio)
        return lerp(y_t, y_hat, 1 - ratio) + bend * y_hat

    def solve(self, solver: "Solver", steps: int, noise_scale: float = 1.0) -> Array:
        y_1 = noise_scale * self.gaussian("state")
        y_0 = solver.solve(self, y_1, steps)
        if getattr(y_0, "shape", None) != y_1.shape:
            raise UserError(f"solver: {type(solver).__name__}.solve must return a tensor in the shape of y_1")
        return y_0


def _scalar(t: float, like: Array) -> Array:
    """`t` in float64 on the host, in the library of `like`."""
    return namespace(like).asarray(t, dtype=namespace(like).float64)


class Solver(Strict):
    """A way to integrate a flow, which has no weights. Its fields become further keys of the decode that names it."""

    def solve(self, flow: Flow, y_1: Array, steps: int) -> Array:
        """Integrate from the noise `y_1` at t = 1, and return the vectors that are rounded to tokens."""
        raise UserError(f"solver: {type(self).__name__} must define solve(self, flow, y_1, steps)")


class Euler(Solver):
    """The paper's Algorithm 2: `steps` network passes with a step between them. It returns the last estimate."""

    def solve(self, flow: Flow, y_1: Array, steps: int) -> Array:
        y_t = y_1
        for remaining in range(steps, 1, -1):
            t = remaining / steps
            y_t = flow.step(y_t, flow.estimate(y_t, t), t, (remaining - 1) / steps)
        return flow.estimate(y_t, 1 / steps)


def solver_of(settings: FMSeqDecoding, place: str = "decode settings") -> Solver:
    """The solver that a decode names, with the values that the decode gives to its fields."""
    if settings.solver == EULER:
        return Euler()
    kind = settings.solver_class
    if not (isinstance(kind, type) and issubclass(kind, Solver)):
        problem = "names no subclass of fmseq.Solver"
        if isinstance(settings.solver, str) and not user_code.locate(settings.solver):
            problem = f"is neither {EULER} nor file.py:Class for a file that is in the working directory or installed"
        raise UserError(f"{place}: solver: {settings.solver!r} {problem}")
    shared = settings.model_dump(include=set(kind.model_fields))
    return validate(kind, shared | (settings.model_extra or {}), place)


def require_euler(settings: object) -> None:
    if isinstance(settings, FMSeqDecoding) and settings.solver != EULER:
        raise UserError(f"solver: an exported folder runs no code of yours, so its only solver is {EULER}")
