"""The token store: a tokenised training set, which all ranks memory-map from the same files.

A store is two flat files: `ids.bin` holds every source and target in turn (int32), and `ends.bin` where each one ends
(int64). Nothing is truncated or padded, so methods with different canvases share a store. For reflow, `keys.bin` has
the key of the noise from which each target was made (int64). Sources that are vectors stay in their files, which
`sources.jsonl` names.
"""

import copy
import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fmseq.core.errors import UserError
from fmseq.core.files import atomic, read_jsonl, write_jsonl
from fmseq.data.pairs import Pair
from fmseq.data.sentences import split_long_pairs
from fmseq.data.tokenizers import Tokenizer
from fmseq.data.vectors import read_vectors

CHUNK_ROWS = 10_000
KEYS = "keys.bin"
SOURCES = "sources.jsonl"

# The values of several rows in one array, and each row's length.
Ragged = tuple[np.ndarray, np.ndarray]


class TokenStore:
    def __init__(self, folder: Path, links: Path | None = None) -> None:
        self.folder = folder
        self._ids = np.asarray(np.memmap(folder / "ids.bin", "<i4", "r"))
        self._ends = np.asarray(np.memmap(folder / "ends.bin", "<i8", "r"))
        lengths = np.diff(self._ends).astype(np.int32)
        self._stored_rows = np.arange(len(lengths) // 2)
        self.source_lengths = lengths[0::2]
        self.target_lengths = lengths[1::2]
        self.noise_keys = np.fromfile(folder / KEYS, "<i8") if (folder / KEYS).exists() else None
        self._links = None if links is None else np.asarray(np.memmap(links, "<i2", "r"))
        self._files = [row["file"] for _, row in read_jsonl(folder / SOURCES)] if (folder / SOURCES).exists() else []

    def __len__(self) -> int:
        return len(self.source_lengths)

    def subset(self, rows: np.ndarray) -> "TokenStore":
        """The same files, seen as a store of just these rows."""
        subset = copy.copy(self)
        subset._stored_rows = self._stored_rows[rows]
        subset.source_lengths = self.source_lengths[rows]
        subset.target_lengths = self.target_lengths[rows]
        subset.noise_keys = None if self.noise_keys is None else self.noise_keys[rows]
        return subset

    def count(self, token: int) -> int:
        rows_with_it = np.searchsorted(self._ends[2::2], np.flatnonzero(self._ids == token), side="right")
        return int(np.isin(rows_with_it, self._stored_rows).sum())

    def source(self, row: int) -> np.ndarray:
        return self.sources(np.array([row]))[0]

    def target(self, row: int) -> np.ndarray:
        return self.targets(np.array([row]))[0]

    def vectors(self, rows: np.ndarray) -> list[np.ndarray]:
        return [read_vectors(Path(self._files[row])) for row in self._stored_rows[rows]] if self._files else []

    @property
    def is_aligned(self) -> bool:
        return self._links is not None

    def sources(self, rows: np.ndarray) -> Ragged:
        return self._texts(self._ids, 2 * self._stored_rows[rows])

    def targets(self, rows: np.ndarray) -> Ragged:
        return self._texts(self._ids, 2 * self._stored_rows[rows] + 1)

    def links(self, rows: np.ndarray) -> Ragged:
        """The word alignments of these rows' targets, which are stored at the same offsets as the targets' ids."""
        assert self._links is not None
        return self._texts(self._links, 2 * self._stored_rows[rows] + 1)

    def _texts(self, values: np.ndarray, numbers: np.ndarray) -> Ragged:
        ends = self._ends[numbers + 1]
        lengths = ends - self._ends[numbers]
        return values[np.arange(lengths.sum()) + (ends - lengths.cumsum()).repeat(lengths)], lengths


def write_store(folder: Path, tokenizer: Tokenizer, pairs: Iterable[Pair]) -> None:
    remaining = iter(pairs)
    total = 0
    with (
        atomic(folder / "ids.bin") as ids_path,
        atomic(folder / "ends.bin") as ends_path,
        ids_path.open("wb") as ids,
        ends_path.open("wb") as ends,
    ):
        ends.write(np.zeros(1, "<i8").tobytes())
        while chunk := list(itertools.islice(remaining, CHUNK_ROWS)):
            sources, targets = zip(*chunk, strict=True)
            encoded = zip(tokenizer.encode(sources), tokenizer.encode(targets, target=True), strict=True)
            texts = list(itertools.chain.from_iterable(encoded))
            ids.write(np.fromiter(itertools.chain.from_iterable(texts), "<i4").tobytes())
            stops = total + np.cumsum([len(text) for text in texts])
            ends.write(stops.astype("<i8").tobytes())
            total = stops[-1]
        if not total:
            raise UserError("every training pair is empty")


def save_store(folder: Path, tokenizer: Tokenizer, pairs: Iterable[Pair], keys: np.ndarray | None = None) -> list[Path]:
    """Write the store with its tokenizer, and return its files."""
    for name in (KEYS, SOURCES):
        (folder / name).unlink(missing_ok=True)
    if features := tokenizer.features:
        pairs = list(pairs)
        write_jsonl(folder / SOURCES, ({"file": str(features.file(source))} for source, _ in pairs))
    if tokenizer.profile and keys is None:
        pairs = split_long_pairs(pairs, tokenizer.profile)
    write_store(folder, tokenizer, pairs)
    tokenizer.save(folder)
    if keys is not None:
        keys.astype("<i8").tofile(folder / KEYS)
    return files_of(folder)


def files_of(folder: Path) -> list[Path]:
    paths = [folder / name for name in ("tokenizer.json", "ids.bin", "ends.bin", KEYS, SOURCES)]
    return [path for path in paths if path.exists()]
