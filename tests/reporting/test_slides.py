"""The target `nar` at size `tiny`, and the plan of `nar-full`."""

import pytest
import yaml

import fmseq
from fmseq.core.settings import merge
from fmseq.experiment import tables, targets
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import Decode, Tokenize, model_job
from fmseq.metrics.outputs import select_outputs
from fmseq.reporting.published import on_the_slides
from helpers import ROOT, build, changed, jobs, plan_of, read_rows, read_table, reversal_config, snakemake

pytestmark = pytest.mark.slow

SLIDES = yaml.safe_load((ROOT / "workflow/slides.yaml").read_text())
FAMILY = ["transformer", "nat", "cmlm", "refinement", "lanmt", "latent-transformer", "flowseq-ma", "ctc", "nat-reg"]


def test_the_plan_of_nar_full_holds_every_figure_of_the_slides():
    plan = plan_of()
    planned = set(targets.target_tables(plan, ["nar-full"]))
    for table, columns in SLIDES["tables"].items():
        for name, figures in columns["bleu"].items():
            for task, figure in zip(SLIDES["tasks"], figures, strict=False):
                if figure:
                    rows = {str(row): row for row in tables.table_rows(plan, task, table)}
                    assert (task, table) in planned
                    assert on_the_slides(task, table, rows[name])["published_bleu"] == figure
    assert {plan.task(task).size for task in SLIDES["tasks"]} == {"paper"}
    assert [plan.task(task).tokenized_bleu for task in SLIDES["tasks"]] == [task[-2:] for task in SLIDES["tasks"]]


def test_at_cpu_size_the_family_has_the_transformers_layers_and_cost():
    plan = plan_of()
    for task in ("g2p", "tatoeba"):
        recipes = [plan.recipe(task, system) for system in FAMILY]
        sizes = {tuple(each.model[key] for key in ("width", "layers", "heads", "feed_forward")) for each in recipes}
        tuned = {"learning_rate"} if task == "tatoeba" else set()  # The Transformer and ctc have a higher one there.
        assert len(sizes) == len({each.train.model_dump_json(exclude=tuned) for each in recipes}) == 1
        assert len({Tokenize.for_system(plan, task, system) for system in FAMILY}) == 1


def test_the_workflow_aligns_each_set_of_targets_and_trains_the_teacher_once(tmp_path):
    wanted = tmp_path / "results/reverse/decodes/nat-finetuned/test/npd+candidates~10/scores.json"
    planned = jobs(snakemake(tmp_path, reversal_config(tmp_path), "-n", wanted))
    assert [planned[rule] for rule in ("train", "distil", "align", "decode")] == [3, 2, 2, 2]


def test_a_new_rescorer_makes_the_rescored_decodes_stale_and_no_other():
    before, after = plan_of(), plan_of({"systems": {"transformer": {"train": {"seed": 1}}}})
    rows = [DecodeId("g2p", "nat", "test", setting) for setting in ("argmax", "npd+candidates~10")]
    assert [Decode.of_row(before, row).hash == Decode.of_row(after, row).hash for row in rows] == [True, False]
    assert model_job(before, "g2p", "nat").hash == model_job(after, "g2p", "nat").hash


@pytest.mark.parametrize(
    ("systems", "message"),
    [
        ("a: {method: nat}", "align"),
        ("a: {extends: nat, model: {fine_tuning: 0.25}}", "teacher"),
        ("a: {extends: nat, model: {fine_tuning: 0.25}, teacher: cmlm}", "teacher: cmlm"),
        ("a: {extends: cmlm, decodes: {b: {rescore: ctc}}}", "rescore: ctc gives no probability of a text"),
        ("a: {extends: cmlm, decodes: {b: {rescore: transfomer}}}", "rescore: no system 'transfomer'"),
    ],
)
def test_a_missing_stage_is_refused_before_any_job(tmp_path, cli, systems, message):
    (tmp_path / "bad.yaml").write_text(f"systems: {{{systems}}}")
    status, _, messages = cli("check", "--configfile", tmp_path / "bad.yaml")
    assert (status, messages.count("\n")) == (1, 1)
    assert message in messages


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    others = ["gaussian", "gaussian-brief", "nat-distilled", "nat-finetuned", "transformer-distilled", "fmseq-fast"]
    config = merge(
        reversal_config(folder, rows=80, systems=FAMILY + others, train={"precision": "fp32", "steps": 8}),
        {"targets": {"nar": {"reverse": plan_of().config.targets["nar"]["g2p"]}}, "only": {"tasks": ["reverse"]}},
        {"runtime": {"validations": 0}},
    )
    config = changed(config, "tasks: {reverse: {overrides: {transformer: {train: {steps: 100}}}}}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fmseq.benchmarks.speed.LEAST_SECONDS", 1e-9)
        patch.setattr("fmseq.benchmarks.speed.TURNS", 1)
        return build(config, folder, "nar") / "reverse"


def rows_of(path):
    return {f"{row['system']}/{row['setting']}": row for row in read_table(path)}


def test_the_table_has_quality_passes_and_speed_for_raw_and_distilled_data(results):
    rows = rows_of(results / "nar.csv")
    assert {row["system"] for row in rows.values()} >= set(FAMILY)
    for row in rows.values():
        assert all(row[column] for column in ("bleu", "repeat_rate", "sentences_per_second"))
    assert float(rows["transformer/beam"]["speed_up"]) == 1
    assert [rows[f"{name}/argmax"]["data"] for name in ("nat", "nat-distilled")] == ["raw", "distilled"]
    passes = {"ctc/argmax": 1, "nat/argmax": 1, "nat/npd+candidates~10": 2, "refinement/fixed+iterations~10": 10}
    assert {name: float(rows[name]["sequential_passes"]) for name in passes} == passes


def test_npad_never_ends_below_greedy_search(results):
    costs = [float(row["nll"]) for row in read_table(results / "npad_chains.csv")]
    assert len(costs) == 4 and costs == pytest.approx(sorted(costs, reverse=True), abs=1e-4)


def test_a_trained_model_has_a_better_likelihood_than_a_barely_trained_one(results):
    rows = rows_of(results / "likelihood.csv")
    ours, theirs = (
        float(rows[name]["log_likelihood"]) for name in ("transformer/beam", "gaussian/argmax+iterations~2")
    )
    assert theirs < ours < 0


def test_a_rescored_output_is_the_rescorers_likeliest_candidate(results):
    rows = read_rows(results / "decodes/nat/test/npd+candidates~10/selected.jsonl")
    for row in rows:
        assert row["output"] == max(row["candidates"], key=lambda each: each["score"])["text"]
    model, sources = fmseq.load(results / "models/nat"), [row["src"] for row in rows]
    rescored = model.generate(sources, candidates=10, rescore=str(results / "models/transformer"), precision="fp32")
    assert rescored != model.generate(sources, candidates=10, precision="fp32")
    assert rescored == [row["output"] for row in rows]


def test_distilled_pairs_keep_their_order_and_are_what_the_teacher_says_of_each_source_alone(results):
    teacher = fmseq.load(results / "models/transformer")
    rows = select_outputs([results / "decodes/transformer/train/teach/candidates.jsonl"], "score")
    assert [row["src"] for row in rows] == [row["src"] for row in read_rows(results / "data/train.jsonl")]
    alone = [teacher.generate([row["src"]], beam=1, length_penalty=0)[0] for row in rows[:20]]
    assert [row["output"] for row in rows[:20]] == alone


def test_the_report_has_the_figures_the_iterations_and_the_verdicts(results):
    assert {"nar.png", "likelihood.png"} <= {path.name for path in (results / "figures").iterdir()}
    steps = [row for row in read_table(results / "iterations.csv") if row["id"] == "0"]
    assert "[" in steps[0]["text"] and "[" not in steps[-1]["text"]
    assert [int(row["iteration"]) for row in steps] == list(range(1, len(steps) + 1))
    claims = [row for row in read_table(results.parent / "claims.csv") if row["claim"].startswith("Slides")]
    assert len(claims) == 6 and "not run" not in {row["verdict"] for row in claims}
    page = (results.parent / "report.html").read_text()
    assert all(row["claim"] in page for row in claims)
