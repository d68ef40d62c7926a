"""The array operations in which NumPy and PyTorch differ, so that a sampler is written once for both.

A sampler computes in the library, and on the device, of the arrays that its `predict` returns. An exported model
returns NumPy arrays, and then torch is never imported. Only `download` makes the host wait for a GPU.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

# A NumPy array or a torch tensor.
Array: TypeAlias = Any


def namespace(array: Array) -> Any:
    """The module `numpy` or `torch`, for the functions that the two have in common, such as `where`."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def is_on_host(array: Array) -> bool:
    """Whether the array's values can be read without waiting for a GPU."""
    return isinstance(array, np.ndarray) or array.device.type == "cpu"


def upload(values: np.ndarray, like: Array) -> Array:
    """Return `values` in the library and on the device of `like`."""
    if isinstance(like, np.ndarray):
        return values
    from fmseq.core import transfers

    return transfers.upload(values, like.device)


def download(*arrays: Array) -> Sequence[np.ndarray]:
    """Return the arrays in NumPy, after at most one wait for a GPU."""
    if isinstance(arrays[0], np.ndarray):
        return arrays
    from fmseq.core import transfers

    return [tensor.detach().numpy() for tensor in transfers.download(*arrays)]


def to_float32(values: Array) -> Array:
    return values.astype(np.float32) if isinstance(values, np.ndarray) else values.float()


def lerp(start: Array, end: Array, weight: Array | float) -> Array:
    if isinstance(start, np.ndarray):
        return start + weight * (end - start)
    return start.lerp(end, weight)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def gather(values: Array, classes: Array) -> Array:
    """Pick one class at each place: (..., classes) and (...) -> (...)."""
    if not isinstance(values, np.ndarray):
        return values.gather(-1, classes[..., None])[..., 0]
    if classes.ndim == 1:  # This is several times as fast as the general case.
        return values[np.arange(len(values)), classes]
    return np.take_along_axis(values, classes[..., None], -1)[..., 0]


def top_one(values: Array) -> tuple[Array, Array]:
    """The largest value along the last axis, and its index."""
    if isinstance(values, np.ndarray):
        indices = values.argmax(-1)
        return gather(values, indices), indices
    return values.max(-1)


def top_k(values: Array, count: int) -> tuple[Array, Array]:
    """The `count` largest values of each row in descending order, and their indices."""
    if isinstance(values, np.ndarray):
        rows = np.arange(len(values))[:, None]
        indices = np.argpartition(-values, count - 1)[:, :count]
        indices = indices[rows, np.argsort(-values[rows, indices], stable=True)]
        return values[rows, indices], indices
    return values.topk(count)


def near_best(values: Array, margin: float, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find each row's `count` largest values, without those that are more than `margin` below its best.

    Return their rows, their indices and the values, on the host. They are sorted by row, and then the largest first.
    """
    count = min(count, values.shape[1])
    if not isinstance(values, np.ndarray):
        best, indices = download(*values.topk(count))
        rows, ranks = np.nonzero(best >= best[:, :1] - margin)
        return rows, indices[rows, ranks], best[rows, ranks]
    # Each of `count` blocks has a value that reaches the least of their maxima. That is much faster than a partition.
    maxima = np.maximum.reduceat(values, np.arange(count) * (values.shape[1] // count), 1)
    floors = np.maximum(maxima.max(1) - margin, maxima.min(1))
    rows, indices = np.divmod(np.flatnonzero(values >= floors[:, None]), values.shape[1])
    best = values[rows, indices]
    order = np.lexsort((-best, rows))[np.arange(len(rows)) - rows.searchsorted(rows) < count]
    return rows[order], indices[order], best[order]


def first_true(mask: Array, starts: list[int]) -> Array:
    """For each of the `starts`, the first index from there on at which the flat `mask` is true. There must be one."""
    if isinstance(mask, np.ndarray):
        flags = mask.tolist()
        return np.array([flags.index(True, start) for start in starts])
    counts = mask.cumsum(0)
    counts_before = (counts - mask.long())[upload(np.array(starts), mask)]
    return namespace(mask).searchsorted(counts, counts_before + 1)


def sample_categorical(logits: Array, uniform: Array) -> Array:
    """Sample from `logits`, (..., classes), by inverting the CDF at `uniform`, (...).

    The caller supplies the random numbers, so that a row's sample does not depend on its batch.
    """
    if isinstance(logits, np.ndarray):
        cumulative = np.exp(logits - logits.max(-1, keepdims=True)).cumsum(-1)
        return (cumulative < uniform[..., None] * cumulative[..., -1:]).sum(-1)
    cumulative = logits.softmax(-1).cumsum(-1)
    classes = namespace(logits).searchsorted(cumulative, uniform[..., None] * cumulative[..., -1:])
    return classes[..., 0].clamp(max=logits.shape[-1] - 1)


def unpack(values: Array, places: Array, shape: tuple[int, ...]) -> Array:
    """An array of `shape` that has `values` at the flat indices `places`, and 0 elsewhere."""
    flat = namespace(values).zeros(math.prod(shape), dtype=values.dtype, device=values.device)
    flat[places] = values
    return flat.reshape(shape)
