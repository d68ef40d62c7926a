"""A swept setting is a column of the table and the x-axis of its figure."""

import pytest
from matplotlib.text import Text

from fmseq.core.errors import UserError
from fmseq.experiment.graph import Tabulate
from fmseq.reporting.figures import draw, plot
from fmseq.reporting.results import Results
from fmseq.reporting.tables import check_columns, swept_columns
from fmseq.stages import runner
from helpers import changed, plan_of, read_table
from reporting import made_up

ROW = "mbr+steps~10+time_difference~0"
LABEL = "10 steps, best of 10, time difference 0"


def swept(folder, config):
    """The table `sweep`, whose rows score 0.1, 0.2 and so on."""
    results = Results(plan_of(changed({"results": str(folder)}, config)), "g2p")
    made_up.prepare(results)
    for number, row in enumerate(results.rows("sweep"), 1):
        made_up.score(results, row, number / 10)
    runner.run(Tabulate(results.plan, "g2p", "sweep"))
    return results, read_table(folder / "g2p/sweep.csv")


def lines_of(figure):
    return {line.get_label(): line.get_xydata().round(6).tolist() for line in figure.axes[0].lines}


def test_a_decodes_grid_is_drawn_with_a_line_for_each_value_of_its_other_setting(tmp_path):
    config = """
    systems: {fmseq: {decodes: {mine: {grid: {samples: [4, 2], steps: [1, 2, 3]}}}}}
    tables: {sweep: [fmseq/mine, copy/source]}
    """
    results, rows = swept(tmp_path, config)
    assert [row["samples"] for row in rows] == ["4", "4", "4", "2", "2", "2", ""]
    figure = draw(results, "sweep")
    assert figure.axes[0].get_xlabel() == "samples"
    assert lines_of(figure) == {
        "FMSeq, mine, 1 step": [[2, 0.4], [4, 0.1]],
        "FMSeq, mine, 2 steps": [[2, 0.5], [4, 0.2]],
        "FMSeq, mine, 3 steps": [[2, 0.6], [4, 0.3]],
        "Copying the source": [[0, 0.7], [1, 0.7]],
    }


def test_the_points_of_a_training_grid_are_one_line_under_the_display_names(tmp_path):
    config = f"""
    systems: {{ours: {{extends: fmseq, tune: {{train: {{learning_rate: [0.0001, 0.01]}}}}}}}}
    tables: {{sweep: [ours.learning_rate-0.0001/{ROW}, ours.learning_rate-0.01/{ROW}, copy/source]}}
    latex: {{names: {{ours: Ours, learning_rate: Rate, bleu: "$B$"}}, columns: [learning_rate, bleu]}}
    """
    results, rows = swept(tmp_path, config)
    assert [row["learning_rate"] for row in rows] == ["0.0001", "0.01", ""]
    for suffix in ("md", "tex"):
        assert " 0.0001 " in (tmp_path / f"g2p/sweep.{suffix}").read_text()
    check_columns(results.plan, "g2p")
    figure = draw(results, "sweep")
    (axes,) = figure.axes
    assert (axes.get_xlabel(), axes.get_xscale(), axes.get_ylabel()) == ("Rate", "log", r"\$B\$, 95% interval")
    assert lines_of(figure) == {
        f"Ours, {LABEL}": [[0.0001, 0.1], [0.01, 0.2]],
        "Copying the source": [[0, 0.3], [1, 0.3]],
    }
    assert not [text for text in figure.findobj(Text) if "sweep" in text.get_text() or "g2p" in text.get_text()]
    plot(results, "sweep", [tmp_path / "sweep.pdf"])
    pdf = (tmp_path / "sweep.pdf").read_bytes()
    assert (b"/FontFile2" in pdf, b"/Type3" in pdf) == (True, False)


def test_systems_that_differ_in_one_value_are_a_sweep_even_if_one_has_the_default(tmp_path):
    results, rows = swept(tmp_path, f"tables: {{sweep: [fmseq/{ROW}, fmseq-velocity/{ROW}]}}")
    assert [row["predict"] for row in rows] == ["target", "velocity"]
    figure = draw(results, "sweep")
    assert [tick.get_text() for tick in figure.axes[0].get_xticklabels()] == ["target", "velocity"]
    assert lines_of(figure) == {f"FMSeq, {LABEL}": [[0, 0.1], [1, 0.2]]}


@pytest.mark.parametrize(
    ("values", "columns"),
    [
        ("train: {steps: 7}", ["train.steps"]),
        ("train: {steps: 7}, model: {layers: 1}", []),
        ("decodes: {mbr: {candidates: 3}}", ["candidates"]),
    ],
)
def test_only_a_single_difference_is_a_sweep_and_no_column_is_overwritten(values, columns):
    config = f"{{systems: {{ours: {{extends: fmseq, {values}}}}}, tables: {{sweep: [fmseq/{ROW}, ours/{ROW}]}}}}"
    assert list(swept_columns(plan_of(changed({}, config)), "g2p", "sweep")) == columns


def test_a_latex_column_that_no_table_sweeps_is_refused():
    with pytest.raises(UserError, match="no column 'learning_rate'"):
        check_columns(plan_of({"latex": {"columns": ["learning_rate"]}}), "g2p")
