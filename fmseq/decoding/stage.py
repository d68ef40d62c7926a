"""The decode stage: candidates for every row of a split."""

import time

from fmseq.data.pairs import read_pairs
from fmseq.decoding.generator import Generator
from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.plan import Plan
from fmseq.files import write_jsonl
from fmseq.hardware import Hardware
from fmseq.progress import progress_bar


def decode(plan: Plan, which: DecodeId) -> None:
    exported, result, tuning = plan.model(which.task, which.system), plan.decode(which), plan.tuning_for(which)
    described = exported.read()
    generator = Generator.load(exported.folder, plan.config.runtime)
    settings = generator.model.decoding(plan.decode_values(which, tuning.read()["values"] if tuning else None))
    pairs = list(read_pairs(plan.data(which.task).folder / f"{which.split}.jsonl"))
    sources = [source for source, _ in pairs]
    generator.warn_about(sources)

    started = time.perf_counter()
    with progress_bar(f"{which.system} {which.split} {which.setting}", len(pairs), "row") as bar:
        candidates = generator.candidates(sources, settings, bar.update)
    seconds = time.perf_counter() - started

    # The task's normaliser, which is the same for all of its systems and uses no vocabulary.
    normalize = generator.model.tokenizer.normalize
    rows = (
        {"id": index, "src": normalize(source), "references": [normalize(target)], "candidates": made}
        for index, ((source, target), made) in enumerate(zip(pairs, candidates, strict=True))
    )
    result.path.unlink(missing_ok=True)
    write_jsonl(result.folder / "candidates.jsonl", rows)
    result.write(
        {
            "key": described["key"],
            "settings": settings.model_dump(),
            "passes": sum(each["passes"] for made in candidates for each in made) / len(pairs),
            "seconds": seconds,
            "hardware": str(Hardware.detect(settings.precision)),
        }
    )
