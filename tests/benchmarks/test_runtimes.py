"""The table of runtimes, from real exports in real processes. No time is held to a bound."""

import pytest

from fmseq.benchmarks import runtimes
from fmseq.experiment.graph import Plot, Report, Tabulate
from fmseq.reporting.figures import draw
from fmseq.reporting.results import Results
from fmseq.stages import runner
from helpers import InProcess, read_table, reversal_config

pytestmark = pytest.mark.slow


def test_each_decode_has_a_row_in_each_runtime_that_can_run_it(tmp_path):
    config = reversal_config(tmp_path, systems=["transformer-shallow"])
    plan = InProcess(tmp_path, config).plan
    rows = read_table(runner.build(Tabulate(plan, "reverse", "runtimes")).outputs[0])
    exports = [(runtime, kind) for runtime in ("ONNX Runtime", "CTranslate2") for kind in ("fp32", "int8")]
    assert [(row["runtime"], row["precision"]) for row in rows] == [("PyTorch", "fp32"), *exports]
    assert {(row["same_text"], row["score"]) for row in rows if row["precision"] == "fp32"} == {("1", rows[0]["score"])}
    rival = min(float(row["latency_ms"]) for row in rows[-2:])
    for row in rows:
        assert float(row["speed_up"]) == pytest.approx(rival / float(row["latency_ms"]))
        assert 0 < float(row["latency_ms"]) <= float(row["latency_p95_ms"])
        assert all(float(row[name]) > 0 for name in ("sentences_per_second", "load_seconds", "size_mb"))
    # Each has a process of its own, so only PyTorch's row pays for torch.
    assert all(float(row["peak_memory_mb"]) < float(rows[0]["peak_memory_mb"]) for row in rows[1:])

    runner.build(Plot(plan, "reverse", "runtimes"))
    assert sum(len(line.get_xdata()) for line in draw(Results(plan, "reverse"), "runtimes").axes[1].lines) == 5
    page = runner.build(Report(plan)).outputs[0].read_text()
    assert all(
        part in page for part in ("<summary>Runtimes</summary>", "<td>CTranslate2</td>", "Hollow marks are int8")
    )


def test_the_benchmark_compares_each_sides_faster_precision_on_texts_of_full_length():
    result = runtimes.at_base_size(3, {"width": 16, "layers": 1, "heads": 2, "norm": "pre"})
    ours, theirs = (min(result[f"{name}_{kind}_ms"] for kind in ("fp32", "int8")) for name in runtimes.FORMATS)
    assert (result["ratio"], result["baseline_tokens"]) == (theirs / ours, 25)
