"""Tables and the report, from stages run by hand on a task whose texts look like markup."""

import pytest

from fmseq.core.errors import UserError
from fmseq.reporting import figures
from fmseq.reporting.results import Results
from helpers import plan_of, read_table, write_config, write_rows

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def config(tmp_path, cli):
    path = str(write_rows(tmp_path / "pairs.jsonl", [{"src": SCRIPT, "trg": SCRIPT}, {"src": "", "trg": "a & b"}]))
    task = {"data": dict.fromkeys(["train", "valid", "test"], path), "tokenizer": {"kind": "words"}}
    task["systems"] = ["copy", "fmseq"]
    config = {"results": str(tmp_path / "results"), "tasks": {"mine": task}, "tables": {"copies": ["copy/source"]}}
    option, decode = ["--configfile", write_config(tmp_path, config)], ["mine", "copy", "test", "source"]
    for command in (
        ["train", "mine", "copy", *option],
        ["_job", "Decode", *decode, *option],
        ["_job", "Score", *decode, *option],
        ["_job", "Tabulate", "mine", "copies", *option],
    ):
        assert cli(*command)[0] == 0
    return config


def report(cli, folder, config):
    assert cli("report", "--configfile", write_config(folder, config))[0] == 0
    return (plan_of(config).results / "report.html").read_text()


def test_what_was_not_measured_is_empty(config, tmp_path):
    (row,) = read_table(tmp_path / "results/mine/copies.csv")
    assert (row["exact_match"], row["empty_rate"], row["passes"]) == ("0.5", "0.5", "0")
    assert {row[name] for name in ("bertscore", "steps", "time_difference", "updates", "train_minutes")} == {""}


def test_the_report_keeps_text_as_text_and_says_what_is_wrong_or_missing(config, tmp_path, cli):
    page = report(cli, tmp_path, config)
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt;" in page
    assert "50% of the outputs are empty" in page
    assert "not run: FMSeq, 10 steps; FMSeq, 1 step, best of 10; FMSeq, 10 steps, best of 10" in page
    assert "50% of the outputs are empty" in cli("show", "mine", "--configfile", tmp_path / "config.yaml")[1]


def test_a_task_that_tests_none_of_the_papers_claims_is_reported_without_the_paper(config, tmp_path, cli):
    page = report(cli, tmp_path, config | {"tables": {"main": ["copy/source", "transformer/beam"]}})
    assert "Measured here" not in page and "Claims" not in page and "DiffuSeq" not in page
    assert read_table(tmp_path / "results/claims.csv") == []


def test_stale_results_are_marked_in_the_report_and_refused_by_a_table(config, tmp_path, cli):
    write_rows(tmp_path / "pairs.jsonl", [{"src": "new", "trg": "data"}])
    page = report(cli, tmp_path, config)
    assert "out of date" in page
    assert "0.500" not in page
    assert cli("_job", "Prepare", "mine", "--configfile", tmp_path / "config.yaml")[0] == 0
    status, _, messages = cli("_job", "Tabulate", "mine", "copies", "--configfile", tmp_path / "config.yaml")
    assert status == 1
    assert "made from other settings or data" in messages


def test_a_report_can_be_written_before_anything_has_run(tmp_path, cli):
    assert "No task has been run yet" in report(cli, tmp_path, {"results": str(tmp_path / "results")})


@pytest.mark.parametrize(
    "change",
    [
        {"tasks": {"$x$ `id`": {"data": "a.csv"}}},
        {"tasks": {"../up": {"data": "a.csv"}}},
        {"systems": {r"$\frac$": {"extends": "fmseq"}}},
        {"systems": {"fmseq": {"decodes": {"a;b": {}}}}},
    ],
)
def test_names_reach_figures_paths_and_shells_so_they_can_hold_no_markup(change):
    with pytest.raises(UserError, match="only letters a-z, digits"):
        plan_of(change)


@pytest.mark.parametrize("name", ["steps", "speed"])
def test_a_figure_draws_a_further_system_in_a_colour_of_its_own(monkeypatch, name):
    plan = plan_of({"systems": {"ours": {"extends": "fmseq"}}})
    values = {"steps": 1, "candidates": 1, "score_shared": 0.5, "shared_rows": 9, "hardware": "CPU"}
    values |= {"sentences_per_second": 1, "latency_ms": 1}
    systems = ["ours", "fmseq", "diffuseq", "transformer", "copy"]
    rows = [values | {"system": each, "setting": next(iter(plan.recipe("g2p", each).decodes))} for each in systems]
    monkeypatch.setattr(figures, "on_disk", lambda *_: ([], rows, []))
    colours = {line.get_label(): line.get_color() for line in figures.draw(Results(plan, "g2p"), name).axes[-1].lines}
    assert len(colours) == len(rows)
    (ours,) = (colour for label, colour in colours.items() if label.startswith("ours"))
    assert list(colours.values()).count(ours) == 1
