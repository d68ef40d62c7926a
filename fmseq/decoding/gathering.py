"""The gather stage: a decode's shards become `candidates.jsonl`, and only now meet the references."""

import itertools
from collections import ChainMap

from fmseq.data.pairs import Pair, read_pairs
from fmseq.errors import UserError
from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.plan import Plan
from fmseq.files import write_jsonl
from fmseq.metrics.normalizers import normalizer


def pairs_of(plan: Plan, which: DecodeId) -> list[Pair]:
    pairs = read_pairs(plan.data(which.task).folder / f"{which.split}.jsonl")
    return list(itertools.islice(pairs, plan.decode_values(which).get("rows")))


def gather(plan: Plan, which: DecodeId) -> None:
    result, shards = plan.decode(which), [shard.read() for shard in plan.shards(which)]
    made = dict(ChainMap(*(shard["candidates"] for shard in shards)))
    pairs = pairs_of(plan, which)
    if len(made) != len(pairs):
        raise UserError(
            f"{result.folder}/shards: together they hold {len(made)} of {len(pairs)} rows, so they were made with "
            "different sizes of a pass; delete that folder and run again"
        )
    # The task's normaliser, which is the same for all of its systems and uses no vocabulary.
    normalize = normalizer(plan.task(which.task).normalizer)
    rows = (
        {"id": index, "src": normalize(source), "references": [normalize(target)], "candidates": made[str(index)]}
        for index, (source, target) in enumerate(pairs)
    )
    result.path.unlink(missing_ok=True)
    write_jsonl(result.folder / "candidates.jsonl", rows)
    result.write(
        {name: shards[0][name] for name in ("key", "settings", "hardware")}
        | {
            "passes": sum(each["passes"] for row in made.values() for each in row) / len(pairs),
            "seconds": sum(shard["seconds"] for shard in shards),
        }
    )
