"""What `all` will cost, from the pilots' measurements."""

from pathlib import Path

import pandas as pd

from fmseq.experiments.decodes import DecodeId
from fmseq.experiments.plan import Plan
from fmseq.experiments.targets import target_decodes, trained_systems
from fmseq.files import Json, write_text

# A row of a decode holds its candidates, and about this many other texts: source, reference, output and scores.
OTHER_TEXTS = 4


def estimate(plan: Plan) -> str:
    """Write `pilot/costs.csv`, and return it as text with the totals."""
    decodes, pairs = target_decodes(plan, "all"), trained_systems(plan, "all")
    if not pairs:
        return "`all` trains no model."
    frame = pd.DataFrame([_costs(plan, task, system, decodes) for task, system in pairs])
    path = plan.results / "pilot" / "costs.csv"
    write_text(path, frame.to_csv(index=False, float_format="%.6g", lineterminator="\n"))

    folders = {plan.data(task).folder for task, _ in pairs} | {plan.tokens(*pair).folder for pair in pairs}
    inputs = sum(map(_bytes_in, [*folders, plan.sources.downloads])) / 1e9
    hours = frame["train_gpu_hours"].sum() + frame["decode_gpu_hours"].sum()
    return (
        f"{frame.to_string(index=False, float_format='{:.3g}'.format)}\n\n"
        f"`all` needs about {hours:,.2f} GPU-hours and {frame['disk_gb'].sum() + inputs:,.2f} GB of disk, of which "
        f"{inputs:,.2f} GB of downloads and data are there already. Each rank counts as a GPU.\n"
        f"Not counted: starting jobs, compiling, validation and BERTScore. The table is {path}"
    )


def _costs(plan: Plan, task: str, system: str, decodes: list[DecodeId]) -> Json:
    pilot, rows = plan.pilot(task, system).read(), plan.data(task).read()["rows"]
    ours = [each for each in decodes if (each.task, each.system) == (task, system)]
    passes = sum(rows[each.split] * plan.passes(each) for each in ours)
    texts = sum(rows[each.split] * (plan.decode_values(each).get("candidates", 1) + OTHER_TEXTS) for each in ours)
    hours = pilot["seconds_per_step"] * plan.recipe(task, system).train.steps / 3600
    # At the peak: two checkpoints and one being written, the model and its export, candidates and selected outputs.
    disk = 3 * pilot["checkpoint_bytes"] + 2 * pilot["model_bytes"] + 2 * texts * pilot["candidate_bytes"]
    return {
        "task": task,
        "system": system,
        **{name: pilot[name] for name in ("hardware", "ranks", "pass_positions")},
        "train_hours": hours,
        "train_gpu_hours": hours * pilot["ranks"],
        "decode_gpu_hours": passes * pilot["seconds_per_pass"] / 3600,
        "disk_gb": disk / 1e9,
    }


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
