"""The decode stage: the candidates of one shard of a split. `gathering` joins the shards."""

import time

from fmseq.data.pairs import read_pairs
from fmseq.decoding.generator import Generator
from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.plan import Plan
from fmseq.hardware import Hardware
from fmseq.progress import progress_bar


def decode(plan: Plan, which: DecodeId, number: int, count: int) -> None:
    """Shard `number` of `count`, from 1."""
    exported, tuning = plan.model(which.task, which.system), plan.tuning_for(which)
    described = exported.read()
    generator = Generator.load(exported.folder, plan.config.runtime)
    settings = generator.model.decoding(plan.decode_values(which, tuning.read()["values"] if tuning else None))
    sources = [source for source, _ in read_pairs(plan.data(which.task).folder / f"{which.split}.jsonl")]
    if number == 1:
        generator.warn_about(sources)

    started = time.perf_counter()
    with progress_bar(f"{which.system} {which.split} {which.setting}", -(-len(sources) // count), "row") as bar:
        candidates = generator.candidates(sources, settings, bar.update, slice(number - 1, None, count))
    plan.shard(which, number, count).write(
        {
            "key": described["key"],
            "settings": settings.model_dump(),
            "seconds": time.perf_counter() - started,
            "hardware": str(Hardware.detect(settings.precision)),
            "candidates": {row: made for row, made in enumerate(candidates) if made},
        }
    )
