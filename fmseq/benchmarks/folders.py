"""Timing model folders and exports as a user would run them: from text to text, on one thread of a CPU.

Each folder gets a process of its own, which also gives its load time and its memory. The processes work in turns.
"""

import logging
import multiprocessing
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median, quantiles
from typing import TYPE_CHECKING

from fmseq.core.files import Json
from fmseq.core.timer import Timer, in_turns

if TYPE_CHECKING:  # A worker times its own import of the runtime.
    from fmseq.inference.generating import TextGenerator

BATCH = 32
TURNS = 8
# Single sentences are timed in such a number that the slowest folder takes about this many seconds.
SECONDS = 15
FEWEST_SINGLES = 24
MOST_SINGLES = 512


@dataclass(frozen=True)
class FolderToTime:
    path: Path
    settings: Json = field(default_factory=dict)
    needs_outputs: bool = False
    """Whether to decode all sources afterwards, and return the outputs."""


@dataclass(frozen=True)
class Timing:
    latency_ms: float
    latency_p95_ms: float
    sentences_per_second: float
    load_seconds: float
    """Includes the imports and the first sentence."""
    peak_memory_mb: float | None
    timed_rows: int
    outputs: list[str]


def time_folders(folders: Sequence[FolderToTime], sources: Sequence[str], with_batches: bool = True) -> list[Timing]:
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in folders]
        load_seconds = [
            worker.submit(_load, folder, sources[0]).result() for worker, folder in zip(workers, folders, strict=True)
        ]

        slowest = max(median(worker.submit(_time, _split(sources[:3], 1)).result()) for worker in workers)
        count = min(len(sources), MOST_SINGLES, max(FEWEST_SINGLES, int(SECONDS / slowest)))
        batched = sources[: max(2, count // BATCH) * BATCH] if with_batches else []
        single_seconds = _time_in_turns(workers, _split(sources[:count], 1))
        batch_seconds = _time_in_turns(workers, _split(batched, BATCH))

        return [
            Timing(
                latency_ms=1000 * median(single_seconds[number]),
                # The times are doubled because `quantiles` needs at least two.
                latency_p95_ms=1000 * quantiles(single_seconds[number] * 2, n=20, method="inclusive")[-1],
                sentences_per_second=len(batched) / sum(batch_seconds[number]) if batched else 0,
                load_seconds=load_seconds[number],
                peak_memory_mb=worker.submit(_peak_memory_mb).result(),
                timed_rows=count,
                outputs=worker.submit(_outputs, list(sources)).result() if folders[number].needs_outputs else [],
            )
            for number, worker in enumerate(workers)
        ]


def _split(sources: Sequence[str], size: int) -> list[list[str]]:
    return [list(sources[start : start + size]) for start in range(0, len(sources), size)]


def _time_in_turns(workers: Sequence[ProcessPoolExecutor], batches: list[list[str]]) -> list[list[float]]:
    """For each worker, the seconds of every batch."""

    def turns_of(worker: ProcessPoolExecutor) -> Iterator[list[float]]:
        for turn in range(TURNS):
            yield worker.submit(_time, batches[turn::TURNS]).result()

    return [list(chain.from_iterable(turns)) for turns in in_turns(list(map(turns_of, workers)))]


# The rest runs in a worker's process.
_generate: Callable[[list[str]], list[str]]


def _load(folder: FolderToTime, source: str) -> float:
    global _generate
    threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1")
    os.environ.update(threads, CUDA_VISIBLE_DEVICES="")
    logging.disable(logging.WARNING)
    with Timer() as timer:
        from fmseq.inference.loading import load

        model = load(folder.path, trust_code=True)
        _generate = partial(_generated, model, folder.settings)
        _generate([source])
    return timer.seconds


def _generated(model: "TextGenerator", settings: Json, sources: list[str]) -> list[str]:
    return model.generate(sources, truncate=True, **settings)


def _outputs(sources: list[str]) -> list[str]:
    return _generate(sources)


def _time(batches: list[list[str]]) -> list[float]:
    """The seconds of each batch. An untimed sentence goes first, as other workers have emptied the CPU's caches."""
    if batches:
        _generate(batches[-1][:1])
    seconds = []
    for batch in batches:
        with Timer() as timer:
            _generate(batch)
        seconds.append(timer.seconds)
    return seconds


def _peak_memory_mb() -> float | None:
    """The process's peak memory, on Linux only. `getrusage` would count the process that started this one."""
    status = Path("/proc/self/status")
    peak = status.exists() and re.search(r"VmHWM:\s*(\d+)", status.read_text())
    return int(peak[1]) * 1024 / 1e6 if peak else None
