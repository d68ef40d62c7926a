"""The measurements behind the paper's Figures 2, 4 and 6, and of likelihoods. Each takes one model."""

import itertools
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from fmseq.core.errors import UserError
from fmseq.core.files import Json
from fmseq.core.hardware import Hardware
from fmseq.data.batches import Tokens
from fmseq.data.pairs import Pair
from fmseq.inference.generator import Generator
from fmseq.inference.likelihood import log_probs
from fmseq.inference.model import Model
from fmseq.methods.common.canvas import Layout
from fmseq.methods.common.denoising import Denoising, FlowMatching
from fmseq.nn.embedding import TiedEmbedding
from fmseq.nn.noise import Noise
from fmseq.sampling import flow
from fmseq.sampling.settings import DecodeSettings, users_solver

ROUNDING_TIMES = np.linspace(0, 1, 21).tolist()
PATH_ROWS = 32
PATH_SEGMENTS = 20
FORMING_ROWS = 6
PATHS_DRAWN = 4

Kind = TypeVar("Kind", bound=Denoising)


@torch.no_grad()
def velocity(model: Model, pairs: Sequence[Pair]) -> Json:
    """The root mean square of the true velocity, of its estimate and of the estimate's error, by part of the canvas.

    As in the paper's Figure 2 the target is still noise, at t = 1. The estimate counts only where the loss trains it,
    so a part that the loss leaves out has none.
    """
    method, layout, y_1 = _laid_out(model, pairs)
    z_0 = method.embedding(layout.ids)
    is_target = layout.is_target[..., None]
    t = y_1.new_ones(len(y_1))
    z_1 = torch.where(is_target, y_1, z_0)
    z_hat = method.estimate(layout, z_1, t)
    true = flow.velocity(z_0, y_1, t, method.path) * is_target
    estimated = torch.where(is_target, flow.velocity(z_hat, y_1, t, method.path), z_0 - z_hat)

    is_padding = layout.ids == method.vocabulary.pad
    parts = {"source": ~layout.is_target, "target": layout.window & ~is_padding, "padding": layout.window & is_padding}
    trained_parts = {name: part & method.loss_mask(layout) for name, part in parts.items()}

    def by_part(values: Tensor, masks: dict[str, Tensor]) -> dict[str, float]:
        return {name: values[mask].square().mean().sqrt().item() for name, mask in masks.items() if mask.any()}

    return {
        "true": by_part(true, parts),
        "estimated": by_part(estimated, trained_parts),
        "error": by_part(estimated - true, trained_parts),
    }


@torch.no_grad()
def rounding(model: Model, pairs: Sequence[Pair]) -> Json:
    """The share of the targets' tokens that the head misreads in y_t, before and after training."""
    method, layout, noise = _laid_out(model, pairs)
    torch.manual_seed((model.config.train or {}).get("seed", 0))
    untrained = _method_as(FlowMatching, Model.create(model.config.method, model.config.model, model.tokenizer))
    words = layout.window & ~torch.isin(layout.ids, layout.ids.new_tensor(sorted(method.vocabulary.reserved)))
    ids = layout.ids[words]
    noise = noise[words]

    def misread_share(head: TiedEmbedding, time: float) -> float:
        alpha, sigma = method.path(noise.new_tensor(time))
        return (head.round(alpha * head(ids) + sigma * noise)[0] != ids).float().mean().item()

    heads = {"initial": untrained.embedding, "learned": method.embedding}
    shares = {name: [misread_share(head, time) for time in ROUNDING_TIMES] for name, head in heads.items()}
    return {"time": ROUNDING_TIMES} | shares


@torch.no_grad()
def paths(generator: Generator, settings: DecodeSettings, sources: Sequence[str]) -> Json:
    """Each test row's straightness, a t-SNE of several paths for the first row, and a few rows' texts along theirs.

    Straightness is the distance from start to end over the length of the path, so 1 is a straight line. All paths are
    measured at the same number of points, because a noisy one grows longer the more finely it is measured.
    """
    from sklearn.manifold import TSNE

    method = _method_as(Denoising, generator.model)
    tokenizer = generator.model.tokenizer
    device = method.embedding.weight.device
    texts = list(sources[:PATH_ROWS])
    layout = method.lay_out(Tokens.of(tokenizer.encode(texts + texts[:1] * PATHS_DRAWN), device))
    normalized = list(map(tokenizer.clean_source, texts))
    rows_noise = Noise.for_sentences(settings.seed, normalized, 1, device)
    drawn_noise = Noise.for_sentences(settings.seed, normalized[:1], PATHS_DRAWN, device)

    total = settings.model_dump()["steps"]
    if users_solver(settings.model_dump()):  # It may take more passes than steps, so a first run counts them.
        total = generator.candidates(texts[:1], settings)[0][0]["passes"]
    measured_passes = {segment * total // PATH_SEGMENTS for segment in range(PATH_SEGMENTS)}
    passes = itertools.count()
    states = []
    shown = min(FORMING_ROWS, len(texts))
    forming: list[list[Json]] = [[] for _ in range(shown)]

    def texts_of(vectors: Tensor) -> list[str]:
        rounded = method.round_to_tokens(layout.take(torch.arange(shown, device=device)), vectors[:shown])
        return tokenizer.decode_batch(ids for ids, _ in rounded)

    def watch(state: Tensor, estimate: Tensor) -> None:
        if (number := next(passes)) in measured_passes:
            states.append(state)
            for steps, read, estimated in zip(forming, texts_of(state), texts_of(estimate), strict=True):
                steps.append({"pass": number + 1, "state": read, "estimate": estimated})

    result = method.denoise(layout, Noise(torch.cat([rows_noise.keys, drawn_noise.keys])), settings, watch)
    points = torch.stack([*states, result], 1).cpu()
    straightness = []
    for path, window, (ids, _) in zip(points, layout.window.cpu(), method.round_to_tokens(layout, result), strict=True):
        # Measure up to EOS: what follows is no part of the sentence, and FMSeq's loss never sees it.
        path = path[:, window][:, : [*ids, method.vocabulary.end].index(method.vocabulary.end) + 1].flatten(1)
        straightness.append(((path[-1] - path[0]).norm() / path.diff(dim=0).norm(dim=1).sum()).item())
    drawn = points[-PATHS_DRAWN:, :, layout.window[0].cpu()].flatten(2).flatten(0, 1).numpy()
    flat = TSNE(perplexity=min(30, len(drawn) - 1), random_state=0).fit_transform(drawn)
    return {
        "straightness": straightness[: len(texts)],
        "points": flat.reshape(PATHS_DRAWN, -1, 2).tolist(),
        "examples": [
            {"source": source, "forming": steps, "output": output}
            for source, steps, output in zip(normalized[:shown], forming, texts_of(result), strict=True)
        ],
    }


def likelihood(generator: Generator, settings: DecodeSettings, pairs: Sequence[Pair]) -> Json:
    """The log-likelihood of the references, even if the model learned from a teacher's outputs."""
    totals, lengths = log_probs(
        generator.model, pairs, settings, Hardware.detect(settings.precision, generator.runtime)
    )
    return {"log_likelihood": totals.sum() / lengths.sum(), "log_probs": totals.tolist(), "tokens": lengths.tolist()}


def _method_as(kind: type[Kind], model: Model) -> Kind:
    if not isinstance(model.method, kind):
        raise UserError(
            f"config: figures: {model.config.method} has no path from noise to text of the kind that this one draws"
        )
    return model.method.to(Hardware.detect().device)


def _laid_out(model: Model, pairs: Sequence[Pair]) -> tuple[FlowMatching, Layout, Tensor]:
    method = _method_as(FlowMatching, model)
    device = Hardware.detect().device
    sources, targets = zip(*pairs, strict=True)
    encoded = model.tokenizer.encode(sources), model.tokenizer.encode(targets, target=True)
    layout = method.lay_out(Tokens.of(encoded[0], device), Tokens.of(encoded[1], device))
    return method, layout, method.gaussian(layout, Noise.for_sentences(0, sources, 1, device))
