"""Figures, drawn from the tables' CSV files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from fmseq.files import atomic


def plot_steps(task: str, table: Path, outputs: Sequence[Path]) -> None:
    """BLEU against steps with its interval, a line for each decode. A system without steps is a level line."""
    frame = pd.read_csv(table, dtype={"system": str, "setting": str})
    frame["decode"] = frame["setting"].str.replace(r"\+steps~[^+]*", "", regex=True)
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for (system, decode), rows in frame.sort_values("steps").groupby(["system", "decode"]):
        if rows["steps"].isna().all():
            axes.axhline(rows["bleu"].iloc[0], color="grey", linestyle="--", label=str(system))
            continue
        count = rows["candidates"].iloc[0]
        label = f"{system}/{decode}, {count} candidate{'s' if count > 1 else ''}"
        (line,) = axes.plot(rows["steps"], rows["bleu"], marker="o", label=label)
        axes.fill_between(rows["steps"], rows["bleu_low"], rows["bleu_high"], color=line.get_color(), alpha=0.15)
    steps = sorted({int(step) for step in frame["steps"].dropna()})
    if steps:
        axes.set_xscale("log")
        axes.set_xticks(steps, [str(step) for step in steps])
    axes.minorticks_off()
    axes.set(xlabel="Sampling steps", ylabel="BLEU (0 to 1), 95% interval", title=f"{task}: quality against steps")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    for path in outputs:
        with atomic(path) as scratch:
            figure.savefig(scratch, dpi=150)
