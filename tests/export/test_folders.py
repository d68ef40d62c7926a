"""An exported folder among a user's files: what is replaced, what is kept, and what may lie beside it."""

import json
import shutil
import signal
import sys

import pytest

import fmseq
from export.models import SOURCES, model
from helpers import finish, start

PAIRS = [(f"w{number}", "w1") for number in range(12)]
CTRANSLATE2 = ["--format", "ctranslate2"]


@pytest.fixture(autouse=True)
def models(workdir):
    for name in ("ctc", "shallow"):
        model(name).save(workdir / "models" / name)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return dict.fromkeys(names, b"mine")


def as_2832bcf_wrote_it(folder):
    config = json.loads((folder / "fmseq.json").read_text())
    config.pop("files", None)
    for wheel in folder.rglob("*.whl"):
        wheel.unlink()
    (folder / "fmseq.json").write_text(json.dumps(config))


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ([], ["config.json", "mine.onnx", "model.bin", "sentencepiece.model", "drafter/notes.txt"]),
        (["--draft", "models/ctc"], ["drafter/notes.txt"]),
        (CTRANSLATE2, ["encoder.onnx"]),
    ],
)
def test_exporting_again_replaces_exactly_the_earlier_export(workdir, cli, flags, names, is_old):
    out = workdir / "out"
    assert cli("export", "models/shallow", out, *flags)[0] == cli("export", "models/ctc", "fresh")[0] == 0
    mine = put(out, *names)
    if is_old:
        as_2832bcf_wrote_it(out)
    assert cli("export", "models/ctc", out)[0] == 0
    found = {name: each for name, each in contents(out).items() if not (is_old and ".old1." in name)}
    assert found == contents(workdir / "fresh") | mine
    assert fmseq.load(out).generate(SOURCES, truncate=True) == fmseq.load("fresh").generate(SOURCES, truncate=True)


@pytest.mark.parametrize(
    ("name", "flags"), [("config.json", CTRANSLATE2), ("encoder.onnx", []), ("drafter/a", ["--draft", "models/ctc"])]
)
def test_a_users_file_in_the_way_stops_the_export(workdir, cli, name, flags):
    cli("export", "models/ctc", "out")
    put(workdir / "out", name)
    before = contents(workdir / "out")
    status, _, said = cli("export", "models/shallow", "out", *flags)
    assert (status, contents(workdir / "out")) == (1, before)
    assert f"out/{name.removesuffix('/a')}: is in the way" in said


def test_an_edited_model_card_is_kept(workdir, cli):
    cli("export", "models/ctc", "out")
    put(workdir / "out", "README.md")
    cli("export", "models/shallow", "out")
    assert (workdir / "out/README.old1.md").read_text() == "mine"
    assert "`transformer`" in (workdir / "out/README.md").read_text()


def test_a_list_of_files_cannot_lead_out_of_the_folder(workdir, cli):
    cli("export", "models/ctc", "out")
    mine = put(workdir / "elsewhere", "a")
    (workdir / "out/drafter").symlink_to(workdir / "elsewhere")
    config = json.loads((workdir / "out/fmseq.json").read_text())
    config["files"] |= dict.fromkeys(["../elsewhere/a", str(workdir / "elsewhere/a"), "drafter/a"], "")
    (workdir / "out/fmseq.json").write_text(json.dumps(config))
    assert cli("export", "models/ctc", "out")[0] == 0
    assert contents(workdir / "elsewhere") == mine


def test_an_export_that_was_cut_off_can_be_repeated(workdir, cli, monkeypatch):
    cli("export", "models/ctc", "out")
    move = shutil.move
    with monkeypatch.context() as patch:
        patch.setattr("shutil.move", lambda old, new: 1 / 0 if new.name == "encoder.onnx" else move(old, new))
        assert cli("export", "models/shallow", "out")[0] == 1
    assert cli("export", "models/shallow", "out")[0] == cli("export", "models/shallow", "fresh")[0] == 0
    assert contents(workdir / "out") == contents(workdir / "fresh")


def test_the_next_export_removes_what_a_killed_one_left(workdir, cli):
    script = "import os, sys, fmseq.export.export as module; from fmseq.cli import main; "
    script += "module.write_card = lambda *_: os.kill(os.getpid(), 9); main(sys.argv[1:])"
    process = start([sys.executable, "-c", script, "export", "models/ctc", "out"], workdir)
    finish(process, succeeds=False)
    assert (process.returncode, len(list(workdir.glob(".*")))) == (-signal.SIGKILL, 1)
    assert cli("export", "models/ctc", "out")[0] == 0
    assert sorted(path.name for path in workdir.iterdir()) == ["models", "out"]


@pytest.mark.parametrize("row", ['{"question": "Why?"}', '{"src": "w1", "trg": "w2"}'])
def test_a_users_own_valid_file_is_not_taken_for_the_tasks(workdir, cli, row):
    put(workdir, "data/data.json")
    (workdir / "data/valid.jsonl").write_text(row)
    status, _, said = cli("export", "models/ctc", "out")
    assert (status, "on 32 random texts" in said) == (0, True)


def test_stray_files_and_windows_line_ends_do_no_harm(workdir, cli):
    cli("export", "models/shallow", "onnx", "--draft", "models/ctc")
    cli("export", "models/shallow", "ct2", *CTRANSLATE2)
    for folder in (workdir / "onnx", workdir / "ct2", workdir / "models/ctc"):
        expected = fmseq.load(folder).generate(SOURCES, truncate=True)
        for path in folder.rglob("*.json"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        put(folder, "._decoder.onnx", "copy of decoder.onnx")
        assert fmseq.load(folder).generate(SOURCES, truncate=True) == expected
    (workdir / "onnx/fmseq_tokenizer.json").write_bytes((folder / "tokenizer.json").read_bytes().replace(b"w1", b"w"))
    with pytest.raises(fmseq.UserError, match="damaged"):
        fmseq.load("onnx")


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json", "metrics.jsonl", "tensorboard"])
def test_training_overwrites_no_file_of_the_users(workdir, name):
    mine = put(workdir / "out", name)
    with pytest.raises(fmseq.UserError, match=f"{name}: is in the way"):
        fmseq.train(PAIRS, "out", train={"steps": 1})
    assert contents(workdir / "out") == mine


def test_a_file_that_comes_during_the_training_is_kept_and_so_is_the_model(workdir, monkeypatch):
    monkeypatch.setattr("fmseq.training.trainer.remove_checkpoints", lambda _: put(workdir / "out", "tokenizer.json"))
    with pytest.raises(fmseq.UserError, match="is in the way"):
        fmseq.train(PAIRS, "out", train={"steps": 1})
    (workdir / "out/tokenizer.json").rename(workdir / "out/mine.json")
    monkeypatch.setattr("fmseq.training.run.train_model", None)
    assert fmseq.train(PAIRS, "out", train={"steps": 1}).model.config.updates == 1
    assert (workdir / "out/mine.json").read_text() == "mine"


def test_training_into_an_export_is_refused(workdir, cli):
    cli("export", "models/ctc", "out")
    before = contents(workdir / "out")
    with pytest.raises(fmseq.UserError, match="holds an exported model"):
        fmseq.train(PAIRS, "out", train={"steps": 1})
    assert contents(workdir / "out") == before


def test_a_model_that_was_trained_into_an_export_is_the_one_that_loads(workdir, cli):
    cli("export", "models/ctc", "out")
    model("shallow").save(workdir / "out")
    assert fmseq.load("out").generate(SOURCES, truncate=True) == fmseq.load("models/shallow").generate(
        SOURCES, truncate=True
    )
    assert "is not an exported folder" in cli("export", "models/ctc", "out")[2]


FORKING = """
import os, signal, sys, fmseq
sources = ["w1 w2 w3 w4 w5"] * 200
for folder in sys.argv[1:]:
    generator = fmseq.load(folder)
    expected = generator.generate(sources)
    if not (child := os.fork()):
        signal.alarm(60)
        sys.exit(generator.generate(sources) != expected)
    print("status of", folder, os.waitpid(child, 0)[1], flush=True)
"""


def test_a_process_that_is_forked_after_loading_writes_the_same_and_ends(workdir, cli):
    cli("export", "models/shallow", "onnx")
    cli("export", "models/shallow", "ct2", *CTRANSLATE2)
    folders = ["onnx", "ct2", "models/shallow"]
    printed = finish(start([sys.executable, "-c", FORKING, *folders], workdir, {"OMP_NUM_THREADS": "2"}))
    assert [line for line in printed.splitlines() if "status" in line] == [f"status of {each} 0" for each in folders]


def test_ctranslate2_leaves_torchs_threads_alone(cli, monkeypatch):
    import torch

    cli("export", "models/shallow", "ct2", *CTRANSLATE2)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    torch.set_num_threads(1)
    fmseq.load("ct2").generate(["w1"])
    assert torch.get_num_threads() == 1
