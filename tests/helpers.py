"""Small tasks and models that several test files use."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import torch
import yaml

from fmseq.data.batches import Batch, Tokens
from fmseq.data.tokenizers import Vocabulary
from fmseq.experiments.plan import Plan
from fmseq.methods.fmseq import FMSeq, FMSeqSettings
from fmseq.settings import merge, read_config

ROOT = Path(__file__).parent.parent
CPU = torch.device("cpu")


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_config(folder, values):
    (folder / "config.yaml").write_text(yaml.safe_dump(values))
    return folder / "config.yaml"


def plan_of(*changes):
    return Plan(merge(read_config([ROOT / "config" / "config.yaml"]), *changes))


def reversal_config(folder, rows=300, **task):
    """A task named `reverse`: three to six digits, backwards. No source is in two splits."""
    generator = random.Random(0)
    sources = {" ".join(generator.choices("0123456789", k=generator.randint(3, 6))): None for _ in range(2 * rows)}
    pairs = [{"src": source, "trg": source[::-1]} for source in sources]
    held = min(200, rows // 10)
    splits = {"valid": pairs[:held], "test": pairs[held : 2 * held], "train": pairs[2 * held :][:rows]}
    data = {split: str(write_rows(folder / f"{split}.jsonl", part)) for split, part in splits.items()}
    defaults = {"data": data, "size": "tiny", "tokenizer": {"kind": "words"}, "model": {"max_length": 24}}
    return {"results": str(folder / "results"), "tasks": {"reverse": merge(defaults, task)}}


def small_fmseq(kind=FMSeq, **settings):
    """Random weights, a vocabulary of 30, and a window of two more tokens than the source has."""
    torch.manual_seed(0)
    sizes = {"width": 16, "layers": 2, "heads": 2, "embedding": 8, "time_features": 8, "dropout": 0, "max_length": 32}
    method = kind(FMSeqSettings(**sizes | settings), Vocabulary(30))
    method.fit(np.arange(1, 9), np.arange(1, 9) + 2)
    return method


def batch_of(pairs):
    sources, targets = zip(*pairs, strict=True)
    return Batch(np.arange(len(pairs)), Tokens.of(sources, CPU), Tokens.of(targets, CPU))
