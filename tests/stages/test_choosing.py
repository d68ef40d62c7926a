"""Which candidates a user's task trains, and which of them becomes its model."""

import json
import time

import pytest

import fmseq
from fmseq.core.errors import UserError
from fmseq.data.facts import Facts
from fmseq.experiment.candidates import Survey
from fmseq.metrics.definitions import METRICS
from fmseq.metrics.outputs import Output
from fmseq.sampling.settings import DecodeSettings
from fmseq.stages import runner
from fmseq.training.budget import Pace
from fmseq.training.selection import Judge
from helpers import InProcess, jobs, plan_of, read_table, snakemake, write_rows
from own_pairs import dates, spellings, translations

SPLITS = [(target, target.replace(" the ", ". The ")) for _, target in translations(300)]
BRIEF = {"train": {"steps": 30}, "runtime": {"validations": 1, "validation_rows": 10}}


def surveyed(pairs, count=5000, unavailable=(), **task):
    plan = plan_of({"tasks": {"mine": {"data": "pairs.csv"} | task}})
    plan.set_survey("mine", Survey(facts=Facts.of(pairs, count, 250), unavailable=dict.fromkeys(unavailable, "x")))
    return plan


def minutes(plan):
    return {system: plan.recipe("mine", system).train.minutes for system in plan.candidates("mine")}


@pytest.mark.parametrize(
    ("pairs", "unavailable", "candidates"),
    [
        (dates(300), [], {"fmseq-fast", "transformer"}),
        (translations(300), [], {"fmseq-fast", "transformer", "t5"}),
        (spellings(300), [], {"fmseq-fast", "transformer", "editor"}),
        (SPLITS, [], {"fmseq-fast", "editor", "t5"}),
        (SPLITS, ["editor", "t5"], {"fmseq-fast", "transformer"}),
        (
            [(" ".join([source] * 40), " ".join([target] * 40)) for source, target in translations(9)],
            [],
            {"fmseq-fast"},
        ),
    ],
    ids=["dates", "translation", "spelling", "splitting", "offline", "long"],
)
def test_the_candidates_suit_the_data_and_share_the_budget(pairs, unavailable, candidates):
    plan = surveyed(pairs, unavailable=unavailable)
    assert set(minutes(plan)) == candidates
    assert sum(minutes(plan).values()) == pytest.approx(16, abs=0.01)
    assert "up to 20 minutes in all" in plan.announcement("mine")
    assert all(f"{name} is left out" in plan.announcement("mine") for name in {"editor", "t5"} - candidates)


def test_what_the_user_writes_beats_what_the_data_decides():
    assert sum(minutes(surveyed(dates(300), budget_minutes=5)).values()) == 4
    plan = surveyed(spellings(300), train={"steps": 7}, model={"dropout": 0})
    editor = plan.recipe("mine", "editor")
    assert (editor.train.steps, editor.train.minutes, editor.train.epochs, editor.model["dropout"]) == (
        7,
        None,
        None,
        0,
    )
    assert (editor.pretrained, editor.tokenizer.kind) == (None, "characters")


def test_a_task_that_lists_its_systems_gets_just_those():
    plan = surveyed(spellings(300), systems=["ctc", "copy"], budget_minutes=10)
    assert (plan.systems("mine"), plan.recipe("mine", "ctc").train.minutes) == (["ctc", "copy"], 8)


@pytest.mark.parametrize(("count", "dropout"), [(1000, 0.3), (7000, 0.2), (100_000, 0)])
def test_few_pairs_get_dropout(count, dropout):
    plan = surveyed(translations(300), count, systems=["fmseq-fast"])
    assert plan.recipe("mine", "fmseq-fast").model["dropout"] == dropout


@pytest.mark.parametrize(("most_steps", "end"), [(5000, 1000), (300, 300)])
def test_a_run_ends_with_its_minutes_or_its_steps_whichever_come_first(most_steps, end):
    pace = Pace().adjusted(100, 10, planned_steps=2000, budget=100, most_steps=most_steps)
    assert pace.position_at(end) == pytest.approx(2000)


class Scripted:
    """A model that gets the first so many rows right."""

    def __init__(self, right, seconds=0.0):
        self.right, self.seconds = right, seconds

    def decoding(self, values):
        return DecodeSettings()

    def outputs(self, texts, settings):
        time.sleep(self.seconds)
        return [text if int(text) < self.right else "wrong" for text in texts]


@pytest.mark.parametrize(("right", "winner"), [(150, "fast"), (130, "slow")])
def test_the_best_model_wins_unless_a_faster_one_ties(right, winner):
    judge = Judge([Output(str(row), [str(row)], "") for row in range(200)], METRICS["exact_match"], "paper")
    choice = judge.choose({"slow": lambda: Scripted(150, seconds=0.2), "fast": lambda: Scripted(right)})
    assert (choice.system, choice.winner.score) == (winner, 0.75)


def test_few_rows_do_not_make_a_tie_of_a_wide_gap():
    rows = [Output(str(row), [str(row)], "") for row in range(20)]
    backwards = Scripted(0)
    backwards.outputs = lambda texts, _: [text if int(text) >= 10 else "wrong" for text in texts]
    choice = Judge(rows, METRICS["exact_match"], "paper").choose(
        {"slow": lambda: Scripted(12, seconds=0.2), "fast": lambda: backwards}
    )
    assert choice.system == "slow"


class Splitting(Scripted):
    """It splits the first so many rows rightly, and misses a word of a few others."""

    def outputs(self, texts, settings):
        time.sleep(self.seconds)
        right = [text.replace(" and", ". And") for text in texts[: self.right]]
        rest = texts[self.right :]
        return [*right, *(text[:-20] if self.right and row < 12 else text for row, text in enumerate(rest))]


def test_a_model_that_only_copies_does_not_tie_with_one_that_makes_the_edits():
    sources = [
        f"Row {row} has a long first half, with many words and a second half that is as long" for row in range(200)
    ]
    judge = Judge([Output(each, [each.replace(" and", ". And")], "") for each in sources], METRICS["chrf"], "paper")
    choice = judge.choose({"editing": lambda: Splitting(30, seconds=0.2), "copying": lambda: Splitting(0)})
    assert ([each.system for each in choice.contenders], choice.system) == (["copying", "editing"], "editing")


def test_the_command_needs_no_config_and_keeps_the_best_candidate(workdir, cli):
    write_rows(workdir / "pairs.jsonl", [{"src": source, "trg": target} for source, target in spellings(300)])
    arguments = ["train", "--pairs", "pairs.jsonl", "--out", "my model", "--budget-minutes", 0.1]
    status, _, messages = cli(*arguments)
    assert status == 0, messages
    assert messages.index("train for up to 0.1 minutes") < messages.index("parameters")
    choice = fmseq.load("my model").config.choice
    assert (choice.system, [each.system for each in choice.contenders]) == ("editor", ["editor", "fmseq-fast"])
    assert not list((workdir / "my model").glob(".training-*"))
    assert "parameters" not in cli(*arguments)[2]
    assert cli("train", "mine", "--out", "x")[0] == 1


def test_a_candidate_whose_weights_cannot_be_downloaded_is_left_out(tmp_path, monkeypatch, caplog):
    def fail(name, folder):
        raise UserError(f"cannot download the model {name}")

    monkeypatch.setattr("fmseq.data.downloads.hub.fetch_model", fail)
    model = fmseq.train(SPLITS[:60], tmp_path, train={"steps": 1}, runtime={"validations": 0})
    assert {each.system for each in model.config.choice.contenders} == {"fmseq-fast", "transformer"}
    assert "cannot download the model google-t5/t5-small" in caplog.text


def spelling_config(folder):
    rows = [{"src": source, "trg": target} for source, target in spellings(300)]
    task = {"data": str(write_rows(folder / "pairs.jsonl", rows)), "model": {"width": 32, "heads": 2, "layers": 1}}
    return {
        "results": str(folder / "results"),
        "tasks": {"mine": task | {"train": BRIEF["train"]}},
        "runtime": BRIEF["runtime"],
    }


def test_show_the_report_and_the_export_name_the_same_model(tmp_path, cli):
    work = InProcess(tmp_path, spelling_config(tmp_path), "mine")
    runner.survey(work.plan, "mine")
    rows = work.table()
    assert {"word-table/given", "editor/search", "transformer/beam", "best/default"} <= rows.keys()
    assert (rows["word-table/given"]["exact_match"], rows["copy/source"]["broken_rate"]) == ("1", "0")
    best = tmp_path / "results/mine/models/best"
    choice = fmseq.load(best).config.choice
    assert (best / "model.safetensors").read_bytes() == (work.model(choice.system) / "model.safetensors").read_bytes()

    assert cli("report", "--configfile", work.path)[0] == 0
    exported = cli("export", best, tmp_path / "shipped")[2]
    shown = cli("show", "mine", "--configfile", work.path)[1]
    assert all(str(choice.winner) in text for text in (shown, exported, (tmp_path / "results/report.html").read_text()))
    decode = json.loads((tmp_path / "shipped/fmseq.json").read_text())["decode"]
    assert decode.items() >= choice.winner.decode.items()


@pytest.mark.slow
def test_snakemake_surveys_the_data_before_it_plans_and_then_has_nothing_to_do(tmp_path):
    config = spelling_config(tmp_path) | {"targets": {"demo": {"g2p": ["main"]}}}
    assert jobs(snakemake(tmp_path, config, "mine", "-n"))["prepare"] == 1
    assert not (tmp_path / "results/mine").exists()
    assert "t5 is left out" in snakemake(tmp_path, config, "mine")
    systems = [row["system"] for row in read_table(tmp_path / "results/mine/main.csv")]
    assert systems == ["copy", "word-table", "transformer", "editor", "fmseq-fast", "best"]
    assert not jobs(snakemake(tmp_path, config, "mine", "-n"))
