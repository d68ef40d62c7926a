"""The figures, each drawn only from up-to-date results. They have no titles, as the report gives their captions."""

import textwrap
from collections.abc import Iterable, Mapping
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from fmseq.core.files import Json, atomic, read_jsonl
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.tables import PROBED, draws_its_table, is_own_table
from fmseq.inference.model_folder import METRICS_LOG
from fmseq.reporting.formats import REHEARSAL, cell
from fmseq.reporting.labels import labels, system_label
from fmseq.reporting.results import Results, first_seeds_probed
from fmseq.reporting.summary import on_disk
from fmseq.reporting.sweeps import curves
from fmseq.reporting.tables import LABEL, swept_columns

BLEU = "BLEU (0 to 1)"
# Matplotlib's ten default colours, then their lighter shades.
COLORS = [to_hex(colormaps["tab20"](index)) for shade in (0, 1) for index in range(shade, 20, 2)]
VARIANT_COLORS = [to_hex(colormaps["tab20b"](index)) for shade in (1, 3, 0, 2) for index in range(shade, 20, 4)]
RUNTIME_MARKERS = {"PyTorch": "o", "ONNX Runtime": "s", "CTranslate2": "^"}
STYLES = [("-", "o"), ("--", "s"), (":", "^"), ("-.", "D")]
# Many publishers refuse Matplotlib's default font type, 3.
TRUETYPE = 42
# A sweep whose largest value is this many times its smallest gets a logarithmic axis.
WIDE_RANGE = 8


def draw(results: Results, name: str) -> Figure:
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    _Drawing(results, name, figure).draw()
    if results.plan.config.rehearsal:
        figure.suptitle(REHEARSAL)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def draw_overview(results: Results, rows: list[Json]) -> Figure:
    """The main metric against passes, or on a user's task against time. A row without a network is a level line."""
    figure = Figure(figsize=(5.4, 3.7), layout="constrained")
    axes = figure.subplots()
    is_timed = not results.plan.task(results.task).benchmark and any(row.get("latency_ms") for row in rows)
    column = "latency_ms" if is_timed else "passes"
    for row, color, marker in zip(rows, cycle(COLORS), cycle("osD^vP*")):
        style: Json = {"color": color, "label": textwrap.shorten(_as_text(row[LABEL]), 44, placeholder="...")}
        if row.get(column):
            axes.plot(row[column], row["score"], marker, markersize=8, **style)
            if row["score_low"] is not None:
                axes.vlines(row[column], row["score_low"], row["score_high"], color)
        else:
            axes.axhline(row["score"], linestyle="--", linewidth=1, **style)
    if any(row.get(column) for row in rows):
        logarithmic_x(axes)
    cost = "Milliseconds for one text" if is_timed else "Passes of the network for one text"
    axes.set(xlabel=cost, ylabel=results.metric.title)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small", columnspacing=1)
    return figure


def has_rows(results: Results, name: str) -> bool:
    if draws_its_table(results.plan, name):
        return bool(on_disk(results, name)[0])
    if name in PROBED:
        return bool(results.probed(name))
    return any(results.model(row.system).is_current() for row in results.rows(name))


def plot(results: Results, name: str, files: list[Path]) -> None:
    figure = draw(results, name) if has_rows(results, name) else Figure()
    for path in files:
        with atomic(path) as scratch, rc_context({"pdf.fonttype": TRUETYPE}):
            figure.savefig(scratch, dpi=150)


def logarithmic_x(*panels: Axes) -> None:
    """Label the axis with plain numbers, few enough not to run into each other. Call it after plotting."""
    for axes in panels:
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())


def _label_x_at(axes: Axes, values: list[float], is_logarithmic: bool) -> None:
    if is_logarithmic:
        axes.set_xscale("log")
    axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.minorticks_off()


def _as_text(label: str) -> str:
    """Matplotlib would read the text between two dollar signs as a formula."""
    return label.replace("$", r"\$")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class _Drawing:
    """Draws one figure. A built-in figure is drawn by the method that has its name."""

    def __init__(self, results: Results, name: str, figure: Figure) -> None:
        self.results = results
        self.plan = results.plan
        self.name = name
        self.figure = figure
        self._names = {key: _as_text(text) for key, text in self.plan.config.latex.names.items()}
        self._metric = self._names.get(results.metric.name, results.metric.title)
        self._lines_drawn: dict[str, int] = {}

    def draw(self) -> None:
        if is_own_table(self.plan, self.name) or self.name == "time_difference":
            self._scores()
        else:
            getattr(self, self.name)()

    def steps(self) -> None:
        frame = self._table()
        axes = self.figure.subplots()
        frame["decode"] = frame["setting"].str.replace(r"\+steps~[^+]*", "", regex=True)
        names = self._labels(zip(frame["system"], frame["decode"], strict=True), without=["steps"])
        for (system, decode), rows in frame.sort_values("steps").groupby(["system", "decode"]):
            label = names[str(system), str(decode)]
            if rows["steps"].isna().all():
                axes.axhline(rows["score_shared"].iloc[0], color="grey", linestyle="--", label=label)
            else:
                axes.plot(rows["steps"], rows["score_shared"], label=label, **self._style(str(system)))
        if steps := sorted(set(frame["steps"].dropna())):
            _label_x_at(axes, steps, is_logarithmic=True)
        self._finish(axes, self._names.get("steps", "Sampling steps"), self._shared(frame))

    def speed(self) -> None:
        frame = self._table()
        names = self._labels(zip(frame["system"], frame["setting"], strict=True))
        batched, alone = self.figure.subplots(1, 2, sharey=True)
        for row in frame.to_dict("records"):
            style = self._style(row["system"]) | {"linestyle": ""}
            batched.plot(1000 / row["sentences_per_second"], row["score_shared"], **style)
            alone.plot(row["latency_ms"], row["score_shared"], label=names[row["system"], row["setting"]], **style)
        batched.set(xlabel="ms a sentence, in a batch", ylabel=self._shared(frame))
        logarithmic_x(batched, alone)
        self._finish(alone, "ms for one sentence alone", "")
        self._name_hardware(frame["hardware"])

    def runtimes(self) -> None:
        frame = self._table()
        frame["setting"] = frame["setting"].str.replace("+precision~fp32", "")
        names = self._labels(zip(frame["system"], frame["setting"], strict=True))
        self.figure.set_size_inches(10, 4.5)
        batched, alone = self.figure.subplots(1, 2, sharey=True)
        for color, ((system, setting), rows) in zip(cycle(COLORS), frame.groupby(["system", "setting"], sort=False)):
            alone.plot([], [], color=color, label=names[str(system), str(setting)])
            for row in rows.to_dict("records"):
                style: Json = {"color": color, "markerfacecolor": "white" if row["precision"] == "int8" else color}
                batched.plot(1000 / row["sentences_per_second"], row["score"], RUNTIME_MARKERS[row["runtime"]], **style)
                alone.plot(row["latency_ms"], row["score"], RUNTIME_MARKERS[row["runtime"]], **style)
        for runtime, marker in RUNTIME_MARKERS.items():
            alone.plot([], [], marker, color="grey", label=runtime)
        alone.plot([], [], "s", color="grey", markerfacecolor="white", label="hollow: int8")
        batched.set(xlabel="ms a sentence, in batches", ylabel=f"{self._metric} on {frame['rows'].iloc[0]:,} test rows")
        logarithmic_x(batched, alone)
        self._finish(alone, "ms for one sentence alone", "")
        self._name_hardware(frame["hardware"])

    def nar(self) -> None:
        frame = self._table()
        self.figure.set_figheight(5.5)
        axes = self.figure.subplots()
        for system, rows in frame.groupby("system", sort=False):
            rows = rows.sort_values("latency_ms")
            style = self._style(self.results.family(str(system)))
            axes.plot(rows["latency_ms"], rows["score_shared"], label=self._label(str(system)), linewidth=0.7, **style)
        logarithmic_x(axes)
        self._finish(axes, "ms for one sentence alone", self._shared(frame))
        self._name_hardware(frame["timed_on"])

    def likelihood(self) -> None:
        axes = self.figure.subplots()
        for (family, data), rows in self._table().sort_values("log_likelihood").groupby(["family", "data"]):
            style: Json = {"color": self._color(str(family)), "markerfacecolor": None if data == "raw" else "white"}
            axes.plot(rows["log_likelihood"], rows["bleu"], "o-", label=f"{self._label(str(family))}, {data}", **style)
        self._finish(axes, "Log-likelihood of the references, for each token", BLEU)

    def drafts(self) -> None:
        frame = self._table().dropna(subset="passes").iloc[::-1]
        self.figure.set_figheight(1.5 + 0.3 * len(frame))
        names = [self._draft_label(row) for row in frame.to_dict("records")]
        panels = {"tokens_per_pass": "Tokens accepted a pass", "passes": "Passes, with the drafter's"}
        for axes, (column, label) in zip(self.figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
            colors = list(map(self._color, frame["system"]))
            bars = axes.barh(range(len(frame)), frame[column].astype(float).fillna(1), color=colors, tick_label=names)
            axes.bar_label(bars, fmt="%.1f", fontsize="small")
            axes.set_xlabel(label)

    def velocity(self) -> None:
        rows = first_seeds_probed(self.results, self.name)
        for axes, (system, values) in zip(self._panels(len(rows)), rows.items(), strict=True):
            parts = list(values["true"])
            colors = {"true": "silver", "estimated": self._color(system), "error": "black"}
            for offset, (kind, color) in zip((-0.27, 0, 0.27), colors.items(), strict=True):
                places = [parts.index(part) + offset for part in values[kind]]
                bars = axes.bar(places, list(values[kind].values()), 0.27, color=color)
                axes.bar_label(bars, fmt="%.2f", fontsize="x-small")
            axes.set_xticks(range(len(parts)), parts)
            axes.set_title(self._label(system), fontsize="medium")
        self.figure.axes[0].set_ylabel("RMS: true (grey), estimate, error (black)")

    def rounding(self) -> None:
        axes = self.figure.subplots()
        for system, values in first_seeds_probed(self.results, self.name).items():
            for kind in ("learned", "initial"):
                label = f"{self._label(system)}, {kind}"
                axes.plot(values["time"], values[kind], label=label, markersize=3, **self._style(system))
        self._finish(axes, "t (0 is data, 1 is noise)", "Share of tokens misread")

    def anisotropy(self) -> None:
        axes = self.figure.subplots()
        self._plot_training_logs(axes, "step", "anisotropy")
        axes.axhline(0, color="grey", linewidth=0.5)
        self._finish(axes, "Training step", "Mean cosine of all token pairs")

    def training(self) -> None:
        loss, score = self.figure.subplots(1, 2)
        self._plot_training_logs(loss, "minutes", "smoothed_loss")
        self._plot_training_logs(score, "minutes", f"valid_{self.results.metric.name}")
        loss.set(yscale="log", xlabel="Minutes", ylabel="Each method's own loss")
        self._finish(score, "Minutes", f"Validation {self._metric}, default decode")

    def paths(self) -> None:
        rows = first_seeds_probed(self.results, self.name)
        for axes, (name, values) in zip(self._panels(len(rows), sharey=False), rows.items(), strict=True):
            for points in np.array(values["points"]):
                (line,) = axes.plot(*points.T, marker=".", linewidth=1)
                axes.plot(*points[0], "o", markersize=9, markerfacecolor="white", color=line.get_color())
                axes.plot(*points[-1], "*", markersize=13, color=line.get_color())
            axes.set(xticks=[], yticks=[], xlabel=f"straightness {fmean(values['straightness']):.2f}")
            system, setting = name.split("/")
            (title,) = self._labels([(system, setting)]).values()
            axes.set_title(title.replace(", ", "\n", 1), fontsize="medium")

    def _scores(self) -> None:
        """Draw the main metric with its interval: against a swept setting, or else as a bar for each row."""
        decodes, values, _ = on_disk(self.results, self.name)
        rows = dict(zip(decodes, values, strict=True))
        axes = self.figure.subplots()
        score = f"{self._metric}, 95% interval"
        if all(row.split == "valid" for row in rows):
            score = f"Validation {score}"
        if column := self._x_column(values):
            self._plot_sweep(axes, rows, column)
            self._finish(axes, self._names.get(column, column), score)
        else:
            self._plot_bars(axes, rows)
            axes.set_xlabel(score)

    def _x_column(self, rows: list[Json]) -> str | None:
        """Choose among the swept settings: the table's namesake, else numbers, else not `steps`, else most values."""
        swept = swept_columns(self.plan, self.results.task, self.name)
        values = {column: {row[column] for row in rows} - {None} for column in swept}

        def preference(column: str) -> tuple[bool, bool, bool, int]:
            return column == self.name, all(map(_is_number, values[column])), column != "steps", len(values[column])

        return max((column for column in swept if len(values[column]) > 1), key=preference, default=None)

    def _plot_sweep(self, axes: Axes, rows: dict[DecodeId, Json], column: str) -> None:
        ticks = list(dict.fromkeys(row[column] for row in rows.values() if row[column] is not None))
        if is_numeric := all(map(_is_number, ticks)):
            places = {value: value for value in ticks}
            _label_x_at(axes, sorted(ticks), is_logarithmic=0 < WIDE_RANGE * min(ticks) <= max(ticks))
        else:
            places = {value: place for place, value in enumerate(ticks)}
            axes.set_xticks(range(len(ticks)), [self._label(cell({column: value}, column)) for value in ticks])

        swept = swept_columns(self.plan, self.results.task, self.name)
        lines = curves(self.results, list(rows), swept[column], swept.values())
        names = self._labels(((line.system, line.setting) for line in lines), without=[column])
        for line in lines:
            label = ", ".join([names[line.system, line.setting], *line.details])
            style = self._style(line.system)
            points = [rows[row] for row in line.rows if rows[row][column] is not None]
            if points:
                points.sort(key=lambda point: places[point[column]])
                x = [places[point[column]] for point in points]
                score, low, high = _scores_and_intervals(points)
                axes.plot(x, score, label=label, **(style if is_numeric else style | {"linestyle": ""}))
                axes.vlines(x, low, high, style["color"])
            else:  # A row without the setting is a level to compare with.
                score, low, high = _scores_and_intervals([rows[line.rows[0]]])[:, 0]
                axes.axhline(score, color=style["color"], linestyle=style["linestyle"], label=label)
                axes.axhspan(low, high, color=style["color"], alpha=0.1, linewidth=0)

    def _plot_bars(self, axes: Axes, rows: dict[DecodeId, Json]) -> None:
        self.figure.set_figheight(1.5 + 0.3 * len(rows))
        names = self._labels((row.system, row.setting) for row in rows)
        ticks = [names[row.system, row.setting] + ("" if row.split == "test" else " (validation)") for row in rows]
        score, low, high = _scores_and_intervals(list(rows.values()))
        axes.barh(range(len(rows)), score, color=[self._color(row.system) for row in rows], tick_label=ticks)
        axes.hlines(range(len(rows)), low, high, "black")
        axes.invert_yaxis()

    def _plot_training_logs(self, axes: Axes, x: str, y: str) -> None:
        """Plot `y` against `x` from each model's training log. An imported model has none, and is skipped."""
        for row in self.results.rows(self.name):
            model = self.results.model(row.system)
            if not (model.is_current() and (model.folder / METRICS_LOG).exists()):
                continue
            log = [line for _, line in read_jsonl(model.folder / METRICS_LOG)]
            # The first release logged no smoothed loss.
            log = [{"minutes": line["seconds"] / 60, "smoothed_loss": line.get("loss")} | line for line in log]
            if points := [(line[x], line[y]) for line in log if line.get(y) is not None]:
                axes.plot(*zip(*points, strict=True), color=self._color(row.system), label=self._label(row.system))

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame(on_disk(self.results, self.name)[1])

    def _panels(self, count: int, sharey: bool = True) -> list[Axes]:
        return list(self.figure.subplots(1, max(1, count), sharey=sharey, squeeze=False)[0][:count])

    def _finish(self, axes: Axes, x: str, y: str) -> None:
        axes.set(xlabel=x, ylabel=y)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), handlelength=3)

    def _name_hardware(self, hardware: Iterable[str]) -> None:
        self.figure.supxlabel(f"Timed on {', '.join(dict.fromkeys(hardware))}", fontsize="small")

    def _label(self, system: str) -> str:
        return _as_text(system_label(self.plan, system))

    def _labels(self, decodes: Iterable[tuple[str, str]], without: Iterable[str] = ()) -> dict[tuple[str, str], str]:
        """Label each (system, setting). `without` lists the settings that the figure shows in another way."""
        rows = [DecodeId(self.results.task, system, "test", setting) for system, setting in decodes]
        return {(row.system, row.setting): _as_text(text) for row, text in labels(self.plan, rows, without).items()}

    def _draft_label(self, row: Mapping[Any, Any]) -> str:
        (label,) = self._labels([(row["system"], row["setting"])]).values()
        if isinstance(row["draft"], str) and "draft~" not in row["setting"]:  # The validation split chose the drafter.
            label += f", drafted by {self._label(row['draft'])}"
        return f"{label} and heads" if row["with_heads"] and row["draft"] != "heads" else label

    def _color(self, system: str) -> str:
        """A system's colour in all figures. Variants have a palette of their own, so none looks like a method."""
        systems = self.plan.config.systems
        system = self.results.ancestry(system)[-1]
        is_variant = not systems[system].method
        alike = [name for name in systems if (not systems[name].method) == is_variant]
        return (VARIANT_COLORS if is_variant else COLORS)[alike.index(system) % len(COLORS)]

    def _style(self, system: str) -> Json:
        """The style of a system's next line: its colour, with a new dash pattern and marker."""
        color = self._color(system)
        count = self._lines_drawn.get(color, 0)
        self._lines_drawn[color] = count + 1
        line, marker = STYLES[count % len(STYLES)]
        return {"color": color, "linestyle": line, "marker": marker}

    def _shared(self, frame: pd.DataFrame) -> str:
        return f"{self._metric} on {frame['shared_rows'].iloc[0]:,} test rows"


def _scores_and_intervals(rows: list[Json]) -> np.ndarray:
    """The main metric and the two ends of its interval, as (3, rows). A missing interval is NaN."""
    return np.array([[row[column] for row in rows] for column in ("score", "score_low", "score_high")], float)
