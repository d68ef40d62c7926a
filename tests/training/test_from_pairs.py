"""`fmseq.train`, the library's own way from pairs to a model."""

import random
import sys

import pytest

import fmseq
from fmseq.core.errors import UserError
from fmseq.inference.model_folder import read_config
from helpers import InProcess, finish, start, write_rows

MONTHS = ["March", "April", "May"]
DATES = [(f"{MONTHS[month]} {day}", f"{day}.{month + 3}.") for month in range(3) for day in range(1, 31)]
TINY = {"model": {"width": 32, "layers": 1, "heads": 2}, "tokenizer": {"kind": "characters"}}
BRIEF = TINY | {"train": {"steps": 2}, "runtime": {"validations": 0}}


@pytest.fixture(scope="module")
def dates(tmp_path_factory):
    train = {"steps": 150, "batch_size": 32, "precision": "fp32"}
    return fmseq.train(DATES, tmp_path_factory.mktemp("dates") / "model", DATES, train=train, **TINY)


def test_it_returns_a_model_that_has_learned(dates):
    outputs = dates.generate(source for source, _ in DATES)
    assert sum(output == target for output, (_, target) in zip(outputs, DATES, strict=True)) >= 0.9 * len(DATES)


@pytest.mark.parametrize("form", ["{} ", " {}", "\t{}\r", "{}\u00a0"])
def test_space_around_a_source_does_not_change_the_answer(dates, form):
    sources = [source for source, _ in DATES]
    assert dates.generate(map(form.format, sources)) == dates.generate(sources)


def test_unseen_characters_are_warned_of_once(dates, caplog):
    dates.generate(["March 4", "März 4"])
    dates.generate(["Maÿ 5"])
    assert caplog.text.count("never seen") == 1
    assert "'ä'" in caplog.text
    assert "item 1" in caplog.text


def test_a_list_a_file_and_a_dataset_give_the_same_model(tmp_path):
    import datasets

    rows = [{"src": source, "trg": target} for source, target in DATES]
    (tmp_path / "pairs.csv").write_text("source,target\n" + "".join(f" {a} ,{b}\n" for a, b in DATES))
    forms = [
        DATES,
        write_rows(tmp_path / "pairs.jsonl", rows),
        str(tmp_path / "pairs.csv"),
        datasets.Dataset.from_list(rows),
    ]
    for number, pairs in enumerate(forms):
        fmseq.train(pairs, tmp_path / f"model-{number}", DATES[:3], **BRIEF)
    assert len({path.read_bytes() for path in tmp_path.glob("model-*/model.safetensors")}) == 1
    files = ["config.json", "metrics.jsonl", "model.safetensors", "ngrams.npz", "tensorboard", "tokenizer.json"]
    assert sorted(path.name for path in (tmp_path / "model-0").iterdir()) == files


def test_a_finished_folder_is_opened_again_and_never_overwritten(tmp_path):
    fmseq.train(DATES, tmp_path, **BRIEF)
    before = (tmp_path / "model.safetensors").stat().st_ino
    fmseq.train(DATES, tmp_path, **BRIEF)
    with pytest.raises(UserError, match="holds a model of other pairs or settings"):
        fmseq.train(random.Random(0).sample(DATES, 80), tmp_path, **BRIEF)
    with pytest.raises(UserError, match="holds a model of other pairs or settings"):
        fmseq.train(DATES, tmp_path, metric="wer", **BRIEF)
    assert (tmp_path / "model.safetensors").stat().st_ino == before


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        ([], {}, "pairs: has no pairs"),
        ([*DATES, ("alone",)], {}, "item 90: expected"),
        (DATES[:2], {}, "give more, or give `valid`"),
        ("nowhere.csv", {}, "there is no file nowhere.csv"),
        (DATES, {"trian": {}}, "did you mean 'train'"),
    ],
)
def test_a_mistake_is_named(tmp_path, pairs, options, message):
    with pytest.raises(UserError, match=message):
        fmseq.train(pairs, tmp_path, **options)


def test_it_needs_no_snakemake(tmp_path):
    code = f"import sys, fmseq; fmseq.train({DATES}, 'model', **{BRIEF}); print(*sys.modules)"
    modules = finish(start([sys.executable, "-c", code], tmp_path)).split()
    assert {"fmseq.training", "snakemake"} & set(modules) == {"fmseq.training"}


@pytest.mark.parametrize("method", ["fmseq-fast", "editor", "transformer"])
def test_it_trains_the_model_that_the_workflow_does(tmp_path, method):
    path = str(write_rows(tmp_path / "pairs.jsonl", [{"src": source, "trg": target} for source, target in DATES]))
    options = {"train": {"steps": 2}, "runtime": {"validations": 1, "validation_rows": 2}}
    fmseq.train(DATES, tmp_path / "model", DATES, method=method, **options)
    task = {"data": dict.fromkeys(["train", "valid", "test"], path), "train": options["train"], "pretrained": None}
    task["systems"] = [method]
    config = {"results": str(tmp_path / "results"), "tasks": {"mine": task}, "runtime": options["runtime"]}
    configs = [
        read_config(folder) for folder in (tmp_path / "model", InProcess(tmp_path, config, "mine").model(method))
    ]
    fields = {"model", "train", "decode", "checksums"}
    assert configs[0].model_dump(include=fields) == configs[1].model_dump(include=fields)


def test_a_method_that_was_edited_since_it_was_imported_trains_as_it_is_now(workdir):
    code = "from fmseq.methods.fmseq_fast import FastFlow\nimport scale\nclass Mine(FastFlow): factor = scale.FACTOR"
    (workdir / "notebook_method.py").write_text(code)
    for factor in (1, 2):
        (workdir / "scale.py").write_text(f"FACTOR = {factor}\n")
        model = fmseq.train(DATES, f"model-{factor}", method="notebook_method.py:Mine", **BRIEF)
        assert model.model.method.factor == factor
    with pytest.raises(UserError, match="holds a model of other pairs or settings"):
        fmseq.train(DATES, "model-1", method="notebook_method.py:Mine", **BRIEF)
