"""The prepare stage: a task's raw files become `train.jsonl`, `valid.jsonl` and `test.jsonl`, checked row by row."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from fmseq.data.pairs import HELD_OUT_PERCENT, Pair, pronunciations, read_pairs, split_of
from fmseq.errors import UserError
from fmseq.experiments.plan import Plan
from fmseq.experiments.sources import source_files, what_is_missing
from fmseq.files import Json, open_bytes, write_jsonl
from fmseq.settings import SPLITS, DataSettings

log = logging.getLogger(__name__)

# What `git hash-object` prints for each uncompressed file; docs/data.md says which editions these are.
OFFICIAL = {
    "cmudict": dict.fromkeys(SPLITS, "2c0411740cce3e2026a80b90b650d5f6a7258164"),
    "qqp": {
        "train": "8c40fb03c66d37f6bf7eca73a4fa7ec12104191f",
        "valid": "2731a36b1864b4edbb019be78332d0e0885099de",
        "test": "22f581da2181fa66f09c86fb2e2b44f40c8e51ad",
    },
    "tatoeba": {
        "train": "df1cc710936a25c1db5ed783fe14774cb1525f3f",
        "valid": "0f0cf109af3b15a3fe5b22e9745c10d18d5bc92e",
        "test": "2d61ab38071cf1d2c8084bea0ab4c9cb9f5589a2",
    },
}


def prepare(plan: Plan, task: str) -> None:
    data = plan.task(task).data
    if problem := what_is_missing(task, data):
        raise UserError(problem)
    files = {split: path for split, path in source_files(data).items() if path}
    result = plan.data(task)
    rows: Counter[str] = Counter()

    def counted(split: str, path: Path) -> Iterator[Json]:
        for source, target in _pairs(data, split, path):
            rows[split] += 1
            yield {"src": source, "trg": target}
        if not rows[split]:
            hint = f"; {HELD_OUT_PERCENT}% of the sources go to each of valid and test" if data.file else ""
            raise UserError(f"{path}: no pairs for the {split} split{hint}")

    differing = []
    # The record goes first, so that a failure half-way cannot leave new files under an old stamp.
    result.path.unlink(missing_ok=True)
    for split in SPLITS:
        path = files.get(split) or files["all"]
        write_jsonl(result.folder / f"{split}.jsonl", counted(split, path))
        if data.corpus and _git_hash(path) != OFFICIAL[data.corpus][split]:
            differing.append(split)
    note = f"not the official {data.corpus} {', '.join(differing)}" if differing else None
    result.write({"rows": rows, "checksums": plan.checksums(task), "note": note})
    log.info("%s: %s pairs", task, ", ".join(f"{count:,} {split}" for split, count in rows.items()))
    if note:
        log.warning("%s: the data is %s; tables and the report will say so", task, note)


def _pairs(data: DataSettings, split: str, path: Path) -> Iterable[Pair]:
    if data.file:
        return (pair for pair in read_pairs(path, data.source, data.target) if split_of(pair[0]) == split)
    if data.corpus == "cmudict" and not getattr(data, split):
        return pronunciations(path)[split]
    return read_pairs(path, data.source, data.target)


def _git_hash(path: Path) -> str:
    with open_bytes(path) as file:
        digest = hashlib.sha1(b"blob %d\0" % file.seek(0, 2))
        file.seek(0)
        for chunk in iter(partial(file.read, 1 << 20), b""):
            digest.update(chunk)
    return digest.hexdigest()
