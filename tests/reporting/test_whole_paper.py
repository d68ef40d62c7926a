"""Every table and figure for every system at size `tiny`, and the report in a real browser."""

import json
import os
import shutil
from statistics import fmean, stdev

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from fmseq.core.settings import merge
from fmseq.experiment import tables, targets
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import scorings
from fmseq.experiment.published import published
from fmseq.reporting.published import cells
from helpers import build, changed, compile_latex, plan_of, read_rows, read_table, reversal_config, write_rows

pytestmark = pytest.mark.slow

SCRIPT = "<script>document.title = 'ran'</script><img src=http://localhost:9/x>"
FORMULA = "=1+1 | 100% _a_ & \\input{b}"


def test_the_plan_of_all_holds_every_published_cell_at_the_papers_size():
    plan = plan_of()
    planned = set(targets.target_tables(plan, ["all"]))
    for table, entry in published()["tables"].items():
        for task in entry["tasks"]:
            rows = {str(row): row for row in tables.table_rows(plan, task, table)}
            assert (task, table) in planned
            assert set(cells(task, table)) <= set(rows)
            assert "bertscore" not in entry["columns"] or all(len(scorings(plan, row)) == 2 for row in rows.values())
    assert sorted(entry["number"] for entry in published()["tables"].values()) == [1, 2, 3, 4, 5, 6, 7]
    assert {("qqp", figure) for figure in published()["figures"]} | {("iwslt14", "main")} <= planned

    for task, system in targets.trained_systems(plan, "all"):
        recipe = plan.recipe(task, system)
        if system == "fmseq-ce":  # The variant has as many layers, and stays out of the paper's tables.
            assert recipe.model["encoder_layers"] + recipe.model["layers"] == 12
            shown = {row.system for table in published()["tables"] for row in tables.table_rows(plan, task, table)}
            assert system not in shown
        elif recipe.method in ("fmseq", "diffuseq", "flowseq-hu"):
            sizes = (512, 12, 8) if task == "iwslt14" else (768, 12, 12)
            assert tuple(recipe.model[key] for key in ("width", "layers", "heads")) == sizes
            assert recipe.train.steps == published()["steps"][task]
    assert plan.decode_values(DecodeId("qqp", "diffuseq", "test", "full")) == {
        "steps": 2000,
        "candidates": 10,
        "rows": None,
    }
    assert plan.recipe("qqp", "gpt2").pretrained == "openai-community/gpt2-large"


def test_at_cpu_size_every_baseline_costs_what_fmseq_does():
    plan = plan_of()
    theirs = ("diffuseq", "flowseq-hu", "transformer", "levenshtein", "gpt2")
    baselines = [pair for pair in targets.trained_systems(plan, "laptop") if pair[1] in theirs]
    assert len(baselines) == 13
    trains = {pair: plan.recipe(*pair).train for pair in baselines}
    budgets = {(task, train.cost_of, train.minutes) for (task, _), train in trains.items()}
    assert budgets == {("g2p", "fmseq", None), ("qqp-small", "fmseq", None), ("tatoeba", None, 4)}
    assert plan.recipe("tatoeba", "fmseq").train.minutes == plan.recipe("tatoeba", "fmseq-fast").train.minutes == 4


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, everything = tmp_path_factory.mktemp("paper"), plan_of().config.targets["all"]["qqp"]
    config = merge(
        reversal_config(
            folder, rows=120, baselines=["fmseq", *plan_of().task("qqp").baselines], train={"precision": "fp32"}
        ),
        {"targets": {"laptop": {"reverse": everything}}, "only": {"tasks": ["reverse"]}},
        {"runtime": {"validations": 2, "shard_passes": 2000}},
        {"systems": {"diffuseq": {"decodes": {"full": {"steps": 100}}}}},
        {"tables": {"respacing": [row.replace("1000", "30") for row in plan_of().config.tables["respacing"]]}},
    )
    odd = [{"src": text, "trg": text} for text in (SCRIPT, FORMULA)]
    write_rows(folder / "test.jsonl", odd + read_rows(folder / "test.jsonl"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fmseq.benchmarks.speed.LEAST_SECONDS", 1e-9)
        patch.setattr("fmseq.benchmarks.speed.TURNS", 1)
        return build(config, folder)


def test_every_table_and_figure_is_there_in_each_format(results):
    names = {path.name for path in (results / "reverse").rglob("*")}
    for table in published()["tables"]:
        assert {f"{table}.csv", f"{table}.md", f"{table}.tex"} <= names
    for figure in [*published()["figures"], "training", "time_difference", "speed"]:
        assert {f"{figure}.png", f"{figure}.pdf"} <= names


def test_a_decode_of_some_rows_is_compared_on_those_rows(results):
    rows = {(row["system"], row["setting"]): row for row in read_table(results / "reverse/main.csv")}
    ours, theirs = rows["fmseq", "mbr+steps~10"], rows["diffuseq", "full"]
    scores = json.loads((results / "reverse/decodes/fmseq/test/mbr+steps~10/scores.json").read_text())
    assert (ours["rows"], ours["shared_rows"], theirs["rows"], theirs["bleu"]) == (
        "14",
        "4",
        "4",
        theirs["bleu_shared"],
    )
    assert float(ours["bleu_shared"]) == pytest.approx(fmean(scores["sentences"]["bleu"][:4]))


def test_speed_has_every_system_with_its_passes(results):
    rows = {f"{row['system']}/{row['setting']}": row for row in read_table(results / "reverse/speed.csv")}
    # One of the 14 sources has nothing but tags and unseen characters, which are copied with no pass.
    passes = [float(rows[name]["passes"]) for name in ("fmseq/single+steps~100", "fmseq/mbr+steps~10")]
    assert passes == pytest.approx([100 * 13 / 14] * 2)
    assert {row["system"] for row in rows.values()} >= {"fmseq", *plan_of().task("qqp").baselines}


def test_the_probes_agree_with_what_is_known_of_a_straight_path(results):
    velocity, rounding, paths = (
        json.loads((results / f"reverse/probes/{name}.json").read_text())["rows"]
        for name in ("velocity", "rounding", "paths")
    )
    # Noise minus an embedding, both near standard normal.
    assert velocity["fmseq"]["true"] == pytest.approx({"source": 0, "target": 2**0.5, "padding": 2**0.5}, abs=0.3)
    assert list(velocity["fmseq"]["estimated"]) == ["target", "padding"]
    assert list(velocity["fmseq-no-partial-flow"]["error"]) == ["source", "target", "padding"]
    assert rounding["fmseq"]["learned"][0] < 0.2 < 0.7 < rounding["fmseq"]["learned"][-1]
    assert max(paths["diffuseq/full"]["straightness"]) < 0.5 < min(paths["fmseq/single+steps~20"]["straightness"]) <= 1
    assert [step["pass"] for step in paths["fmseq/single+steps~20"]["examples"][0]["forming"]] == list(range(1, 21))


def test_a_sample_stays_text_in_a_spreadsheet_markdown_and_latex(results):
    rows = [row for row in read_table(results / "reverse/samples.csv") if row["id"] == "1"]
    assert {row["src"] for row in rows} == {f"'{FORMULA}"}
    assert [row["candidate"] for row in rows if row["system"] == "fmseq"] == ["1", "2", "3"]
    assert r"=1+1 \| 100% \_a\_ \& \\input{b}" in (results / "reverse/samples.md").read_text()
    assert r"100\% \_a\_ \& \textbackslash{}input\{b\}" in (results / "reverse/samples.tex").read_text()
    compile_latex(results / "reverse/main.tex")


@pytest.fixture(scope="module")
def chromium():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = [f"disable-{name}" for name in ("gpu", "quic", "background-networking", "component-update", "sync")]
    for flag in ["headless", "no-first-run", *quiet, *["no-sandbox"] * (not os.geteuid())]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


@pytest.fixture
def browser(chromium, results):
    chromium.get((results / "report.html").as_uri())
    return chromium


def unfold(browser):
    browser.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")


def test_the_report_asks_for_nothing_and_runs_no_text_of_the_users(browser):
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    asked = {each["request"]["url"] for each in sent if each["documentURL"] == browser.current_url}
    assert {url for url in asked if not url.startswith("data:")} == {browser.current_url}
    assert browser.get_log("browser") == []
    assert (browser.title, len(browser.find_elements(By.TAG_NAME, "script"))) == ("FMSeq report", 1)
    assert [bool(each.get_property("naturalWidth")) for each in browser.find_elements(By.TAG_NAME, "img")] == [True] * 9
    unfold(browser)
    text = browser.find_element(By.TAG_NAME, "body").text
    assert SCRIPT in text
    assert "Published, Table 1, qqp: not comparable" in text
    assert "not run" not in text


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 1400)], ids=["laptop", "phone"])
def test_the_answer_comes_first_and_the_page_fits_its_width(browser, width, height):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    for selector in (".findings", ".answer table", ".answer img"):
        assert 0 < browser.find_element(By.CSS_SELECTOR, selector).rect["y"] < height * 0.75
    unfold(browser)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def test_a_link_of_the_contents_unfolds_its_section(browser):
    errors = browser.find_element(By.CLASS_NAME, "errors")
    assert not errors.is_displayed()
    browser.find_element(By.LINK_TEXT, "What went wrong").click()
    WebDriverWait(browser, 30).until(lambda _: errors.is_displayed())
    assert "Copying the source" in errors.text
    assert errors.find_element(By.TAG_NAME, "mark").is_displayed()


def test_the_slider_moves_through_the_steps_of_the_chosen_row(browser):
    forming = browser.find_element(By.CLASS_NAME, "forming")
    rows = Select(forming.find_element(By.TAG_NAME, "select"))
    slider = forming.find_element(By.TAG_NAME, "input")
    rows.select_by_index(3)

    def shown_after(key):
        slider.send_keys(key)
        (step,) = forming.find_elements(By.CSS_SELECTOR, ".path:not([hidden]) > dl:not([hidden])")
        return step.text.splitlines()

    assert shown_after(Keys.HOME)[0] == "Pass 1"
    assert shown_after(Keys.RIGHT)[0] == "Pass 2"
    assert shown_after(Keys.END)[2:4] == ["Source", rows.first_selected_option.text]


def test_seeds_give_a_mean_and_a_spread(tmp_path):
    config = changed(
        reversal_config(tmp_path, seeds=[3, 5, 8], decodes={"single": {"tune": {"time_difference": [0.5]}}}),
        "{targets: {laptop: {reverse: [main]}}, only: {tasks: [reverse]}}",
    ) | {"tables": {"main": ["copy/source", "fmseq/single+steps~1"]}}
    folder = build(config, tmp_path) / "reverse"
    names = ["fmseq", "fmseq.seed5", "fmseq.seed8"]
    assert [json.loads((folder / "models" / name / "config.json").read_text())["train"]["seed"] for name in names] == [
        3,
        5,
        8,
    ]
    bleus = [
        json.loads((folder / "decodes" / name / "test/single+steps~1/scores.json").read_text())["metrics"]["bleu"]
        for name in names
    ]
    copy, row = read_table(folder / "main.csv")
    assert (copy["seeds"], copy["bleu_sd"], row["seeds"]) == ("", "", "3")
    assert [float(row["bleu"]), float(row["bleu_sd"])] == pytest.approx([fmean(bleus), stdev(bleus)])
    assert f"{fmean(bleus):.3f} ± {stdev(bleus):.3f}" in (folder / "main.md").read_text()
    assert {row["seeds"] for row in read_table(folder.parent / "claims.csv") if row["metric"] == "bleu"} == {"3"}
