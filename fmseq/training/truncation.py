"""Counting the texts that a model truncates, and the tokens that its tokenizer does not know."""

from collections.abc import Iterable

import numpy as np
import torch

from fmseq.data.pairs import Pair
from fmseq.data.statistics import Lengths, Truncation
from fmseq.inference.model import Model
from fmseq.methods.common.base import Method
from fmseq.methods.common.canvas import Canvas


def _room_for_targets(method: Method, sources: np.ndarray, targets: np.ndarray) -> np.ndarray | int:
    """On a canvas a target has what its source leaves; elsewhere the sides have the same limit."""
    for canvas in (module for module in method.modules() if isinstance(module, Canvas)):
        return np.asarray(canvas.lengths(torch.from_numpy(sources), torch.from_numpy(targets))[1].numpy())
    return method.source_limit


def whole_pairs(method: Method, sources: np.ndarray, targets: np.ndarray, in_order: bool) -> np.ndarray:
    """Which pairs keep their whole target. Where targets follow their sources, the whole source is needed too."""
    fits = targets.astype(np.int64) <= _room_for_targets(method, sources, targets)
    return np.asarray(fits & (sources.astype(np.int64) <= method.source_limit) if in_order else fits)


def truncation(method: Method, sources: np.ndarray, targets: np.ndarray, unknown: int) -> Truncation:
    """Count the truncated texts, from each side's lengths in tokens."""
    room = _room_for_targets(method, sources, targets)
    source = Lengths.of(sources, method.source_limit)
    target = Lengths.of(targets, room)
    return Truncation(source, target, unknown, int(sources.sum() + targets.sum()))


def truncation_of(model: Model, pairs: Iterable[Pair]) -> Truncation:
    sources, targets = zip(*pairs, strict=True)
    sides = model.tokenizer.encode(sources), model.tokenizer.encode(targets, target=True)
    source_lengths, target_lengths = (np.array([len(ids) for ids in side]) for side in sides)
    unknown = sum(ids.count(model.tokenizer.vocabulary.unknown) for side in sides for ids in side)
    return truncation(model.method, source_lengths, target_lengths, unknown)
