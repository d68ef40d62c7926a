"""The docs against the code."""

import importlib.metadata
import re
import runpy

import pytest
import yaml

import fmseq
from fmseq.cli import main
from fmseq.core.settings import Strict
from fmseq.data.downloads.sources import Corpus, Source
from fmseq.data.settings import DataSettings
from fmseq.experiment import config
from fmseq.experiment.tables import table_rows
from fmseq.methods.registry import BUILT_IN, method_class
from helpers import ROOT, code_in, plan_of


def words_in_code(*pages):
    text = re.sub(r"```.*?```", "", "".join((ROOT / "docs" / page).read_text() for page in pages), flags=re.DOTALL)
    return {word for span in re.findall(r"`([^`]+)`", text) for word in re.findall(r"\w+", span)}


def test_the_reference_names_every_config_key():
    kinds = [kind for kind in vars(config).values() if isinstance(kind, type) and issubclass(kind, Strict)]
    kinds += [getattr(method_class(name), part) for name in BUILT_IN for part in ("Settings", "Decoding")]
    keys = {key for kind in {*kinds, DataSettings, Corpus, Source} - {config.Recipe} for key in kind.model_fields}
    assert keys - words_in_code("reference.md") == set()


def test_the_reference_is_what_the_code_says():
    page = runpy.run_path(str(ROOT / "docs/reference.py"))["page"]()
    assert (ROOT / "docs/reference.md").read_text() == page, "run `python docs/reference.py`"


def test_every_example_of_the_reference_is_a_valid_config():
    examples = [*code_in("config.md", "yaml"), *code_in("tables.md", "yaml")]
    assert len([plan_of(yaml.safe_load(text)) for text in examples]) > 1


def test_the_configs_for_data_that_users_bring_are_valid(cli, tmp_path):
    (text,) = code_in("non-autoregressive.md", "yaml")
    (tmp_path / "mine.yaml").write_text(text)
    assert cli("check", "--jobs", "--configfile", tmp_path / "mine.yaml")[0] == 0
    rows = table_rows(plan_of(yaml.safe_load(text)), "coco", "nar")
    assert {row.system for row in rows} == {"transformer", "refinement", "refinement-distilled"}


def test_the_config_for_an_h100_trains_fmseq_fast_alone_for_ten_minutes(cli):
    path = ROOT / "config/h100.yaml"
    assert cli("check", "--configfile", path)[0] == 0
    plan = plan_of(yaml.safe_load(path.read_text()))
    assert (plan.systems("qqp"), plan.recipe("qqp", "fmseq-fast").train.minutes) == (["copy", "fmseq-fast"], 10)


def test_every_export_exists_and_is_documented():
    assert all(getattr(fmseq, name) for name in fmseq.__all__)
    assert set(fmseq.__all__) - words_in_code("extending.md", "commands.md") == set()


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == importlib.metadata.version("fmseq")


def test_every_command_is_documented(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    commands = re.findall(r"^ {4}([a-z-]+)", capsys.readouterr().out, re.MULTILINE)
    assert "generate" in commands
    assert [name for name in commands if f"### `fmseq {name}`" not in (ROOT / "docs/reference.md").read_text()] == []


def test_every_rule_is_documented():
    text = "".join(path.read_text() for path in (ROOT / "rules").glob("*.smk"))
    assert set(re.findall(r"^ *rule (\w+):", text, re.MULTILINE)) - words_in_code("architecture.md") == set()


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.is_file(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], name


TABLES = runpy.run_path(str(ROOT / "docs/tables.py"))


@pytest.mark.parametrize("template", TABLES["PAGES"], ids=lambda template: template.name)
def test_tables_have_the_figures_of_the_committed_files(template):
    assert TABLES["PAGES"][template].read_text() == TABLES["page_of"](template), "run `python docs/tables.py`"


def test_a_table_follows_its_file(tmp_path):
    (tmp_path / "t.csv").write_text("system,setting,score\na,x+steps~1,0.26\na,x+steps~10,0.5\nb,x+steps~1,9\n")
    comment = "<!-- Rows: | {label} | {score:.1f} |\nOne: t.csv, a, steps~1\nAll: t.csv, a\n-->\n\n"
    header, rows = "| | X |\n|---|---|\n", "| One | 0.3 |\n| All | 0.3 |\n| | 0.5 |\n"
    assert TABLES["filled"](f"{comment}{header}\nText", tmp_path) == f"{header}{rows}\nText"
    with pytest.raises(ValueError, match="no row with c"):
        TABLES["filled"](comment.replace(", a\n", ", c\n") + header, tmp_path)


def test_a_figure_in_a_sentence_follows_its_file(tmp_path):
    (tmp_path / "t.csv").write_text("system,ms\na,12\nb,3\n")
    (tmp_path / "c.jsonl").write_text('{"a": "x", "bleu": {"low": -0.25}}\n')
    template = "<!-- {ms:.0f}: t.csv, a / t.csv, b --> times, from <!-- {bleu[low]:+.2f}: c.jsonl, x -->."
    assert TABLES["filled"](template, tmp_path) == "4 times, from -0.25."
    assert TABLES["filled"]("<!-- {ms:.0f}: t.csv, system=b -->", tmp_path) == "3"
    with pytest.raises(ValueError, match="several rows"):
        TABLES["filled"]("<!-- {ms:.0f}: t.csv -->", tmp_path)
    with pytest.raises(ValueError, match="neither a table nor a figure"):
        TABLES["filled"]("<!-- ms: t.csv, a -->", tmp_path)


def test_a_typed_figure_is_found():
    page = "It has 0.5, 7% and `0.1`, in 3\nminutes or <!-- {ms:.1f}: t.csv --> ms.\n\n| 4 steps | 1,200 |\n"
    assert TABLES["typed_figures"](page) == {"0.5", "7%", "3\nminutes", "1,200"}


@pytest.mark.parametrize("template", TABLES["PAGES"], ids=lambda template: template.name)
def test_no_measured_figure_is_typed(template):
    published = set(re.findall(r"\d+\.\d+", (ROOT / "workflow/published.yaml").read_text())) & {"41.94", "0.243"}
    assert TABLES["typed_figures"](template.read_text()) <= published | {"3.11", "95%"}
