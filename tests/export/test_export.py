"""An exported folder writes what its model writes, in every runtime and with every setting that it has."""

import copy
import json
import random
import re
import sys
from functools import cache

import pytest
import sentencepiece
import tokenizers
import torch

import fmseq
from export.models import SOURCES, model
from fmseq.data.settings import TokenizerSettings
from fmseq.data.tokenizers import Tokenizer
from fmseq.export import layers, tokenizer_files
from fmseq.export.export import Options, write
from fmseq.inference import hub
from fmseq.inference.generator import Generator
from fmseq.inference.model import Model
from fmseq.inference.runtime.exported import Exported
from helpers import finish, start

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def export(name, kind="onnx", is_int8=False, **decode):
        write(Generator(model(name)), folder := tmp_path_factory.mktemp(name), Options(kind, is_int8, decode))
        return Exported(folder)

    return export


@pytest.fixture
def saved(tmp_path):
    def save(name):
        model(name).save(tmp_path / name)
        return tmp_path / name

    return save


def candidates(generator, **settings):
    return [each for row in generator.candidates(SOURCES, generator.decoding(settings)) for each in row]


GREEDY = {"beam": 1, "length_penalty": 0}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("fast", {"steps": 1}),
        ("fast", {"steps": 4, "blank_penalty": 2}),
        ("fast", {"steps": 3, "candidates": 3, "seed": 5}),
        ("fast", {"steps": 1, "temperature": 1}),
        ("ctc", {"candidates": 3}),
        ("fast-searched", {"steps": 4}),
        ("fast-searched", {"candidates": 3, "lm_weight": 1, "token_bonus": 3}),
        ("fast-searched", {"candidates": 2, "temperature": 1}),
        ("ctc-searched", {"beam": 8}),
        ("editor-searched", {"candidates": 2}),
        ("flow", {"steps": 4, "candidates": 2, "time_difference": 0.25, "noise_scale": 0.5}),
        ("velocity", {"steps": 2}),
        ("editor", {"blank_penalty": 1, "keep_bonus": 0.5}),
        ("editor", {"beam": 1, "candidates": 3}),
        *((name, GREEDY) for name in ("convolution", "post-norm", "t5", "gated")),
        ("convolution", {"beam": 3, "candidates": 2, "length_penalty": 0.6}),
        ("convolution", {"draft": "source", "with_heads": True, "draft_tokens": 3}),
        ("convolution", {"draft": "source", "tolerance": 3, "draft_tokens": None}),
        ("t5", {"draft": "heads", "draft_tokens": None}),
        ("gated", {"draft": "source", "tolerance": 2, "draft_tokens": 4}),
    ],
    ids=str,
)
def test_onnx_runtime_gives_the_models_texts_scores_and_passes(exported, name, settings):
    folder = exported(name, **{"draft": "heads"} if name in ("convolution", "t5") else {})
    plain = {"draft": None} if "beam" in settings and name in ("convolution", "t5") else {}
    ours, theirs = (
        candidates(folder, **plain | settings),
        candidates(Generator(model(name)), precision="fp32", **settings),
    )
    assert len({each["text"] for each in theirs}) >= 3
    assert [each["text"] for each in ours] == [each["text"] for each in theirs]
    assert [each["score"] for each in ours] == pytest.approx([each["score"] for each in theirs], abs=0.02)
    if settings.get("candidates", 1) == 1:
        assert [each["passes"] for each in ours] == [each["passes"] for each in theirs]
        assert [folder.generate([text], truncate=True, **plain | settings)[0] for text in SOURCES] == [
            each["text"] for each in ours
        ]


@pytest.mark.parametrize("name", ["post-norm", "shallow", "gated"])
def test_ctranslate2_gives_greedy_searchs_texts(exported, name):
    expected = Generator(model(name)).generate(SOURCES, truncate=True, precision="fp32", **GREEDY)
    assert len(set(expected)) > 3
    assert exported(name, "ctranslate2").generate(SOURCES, truncate=True) == expected
    assert max(map(len, exported(name, "ctranslate2").generate(SOURCES[:4], n_best=3))) == 3


def test_int8_in_ctranslate2_leaves_the_model_as_it_was(exported):
    before = {key: each.clone() for key, each in model("shallow").method.state_dict().items()}
    exported("shallow", "ctranslate2", True)
    assert all(each.equal(before[key]) for key, each in model("shallow").method.state_dict().items())


def test_int8_is_near_the_model_and_does_not_depend_on_the_batch(reverser, tmp_path, cli):
    status, _, said = cli("export", reverser, tmp_path / "out", "--int8")
    assert status == 0
    assert "on 200 sources" in said
    sources = [" ".join(random.Random(row).choices("0123456789", k=3 + row % 4)) for row in range(60)]
    ours, theirs = fmseq.load(tmp_path / "out"), fmseq.load(reverser).generate(sources, precision="fp32")
    assert sum(map(str.__eq__, ours.generate(sources), theirs)) >= 54
    assert [ours.generate([text])[0] for text in sources] == ours.generate(sources)
    assert b"MatMulIntegerToFloat" in (tmp_path / "out" / "denoiser.onnx").read_bytes()
    card = (tmp_path / "out" / "README.md").read_text()
    assert all(part in card for part in ("library_name: fmseq", "the task `reverse`", "| `exact_match` |", "width: 48"))


def test_a_drafter_goes_into_the_folder_which_runs_without_torch(saved, tmp_path, cli):
    folder, out = saved("post-norm"), tmp_path / "out"
    status, _, said = cli("export", folder, out, "--draft", saved("fast"))
    assert (status, "on 32 random texts, 0 outputs differ" in said) == (0, True)
    (tmp_path / "fast" / "config.json").unlink()
    (tmp_path / "in.txt").write_text("w1 w2\n\nw3\n")
    allowed = {"fmseq", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"}
    allowed |= {
        *sys.stdlib_module_names,
        *re.findall(r"(\w+)==", (out / "requirements.txt").read_text().replace("-", "_")),
    }
    script = f"""
import sys
class Absent:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in {allowed} and not name.startswith("_"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
from fmseq.cli import main
main(["generate", "out", "in.txt", "--set", "draft_tokens=2"])
main(["generate", "post-norm", "in.txt"])
"""
    _, *lines, refusal = finish(start([sys.executable, "-c", script], tmp_path)).splitlines()  # First, a warning.
    assert lines == fmseq.load(folder).generate(["w1 w2", "", "w3"], precision="fp32", **GREEDY)
    assert "which is not installed" in refusal


@pytest.mark.parametrize("flags", [[], ["--int8"]])
def test_an_export_that_disagrees_with_its_model_fails(saved, tmp_path, cli, monkeypatch, flags):
    monkeypatch.setattr("fmseq.export.parallel.SPREAD", 30)
    (tmp_path / "pairs.csv").write_text("source,target\n" + "".join(f"{text},w1\n" for text in SOURCES))
    status, _, said = cli("export", saved("fast"), tmp_path / "out", "--check", tmp_path / "pairs.csv", *flags)
    assert (status, (tmp_path / "out").exists()) == (1, False)
    assert "the export does not agree with its model" in said


def test_a_difference_at_a_near_tie_is_only_counted(tmp_path, cli, monkeypatch):
    """The model has each token twice, and the export prefers the second by a hair."""
    tied = copy.deepcopy(model("shallow"))
    tied.method.network.embedding.data[8::2] = tied.method.network.embedding.data[7:-1:2]
    tied.save(tmp_path / "model")
    exact = layers.logits
    hair = 1e-5 * (torch.arange(30) % 2 == 0)
    monkeypatch.setattr(layers, "logits", lambda graph, states, matrix, _, ids: exact(graph, states, matrix, hair, ids))
    status, _, said = cli("export", tmp_path / "model", tmp_path / "out")
    assert status == 0
    assert int(re.search(r"(\d+) outputs differ", said)[1]) > 16


@pytest.mark.parametrize("flags", [[], ["--format", "ctranslate2"], ["--format", "ctranslate2", "--beam", 3]])
def test_the_check_reports_the_decode_that_the_model_runs_by_itself(saved, tmp_path, cli, flags):
    (tmp_path / "pairs.csv").write_text("source,target\n" + "".join(f"{text},w1\n" for text in SOURCES))
    folder, out = saved("shallow"), tmp_path / "out"
    status, _, said = cli("export", folder, out, "--check", tmp_path / "pairs.csv", *flags)
    own = fmseq.load(folder).generate(SOURCES, truncate=True, **{"beam": 3} if "--beam" in flags else {})
    differing = sum(map(str.__ne__, fmseq.load(out).generate(SOURCES, truncate=True), own))
    assert status == 0 < differing
    assert f"length_penalty 0.6, with which {differing} differ" in said


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("cmlm", [], "the method cmlm cannot be exported"),
        ("convolution", ["--format", "ctranslate2"], "CTranslate2 has no convolution"),
        ("fast", ["--format", "ctranslate2"], "CTranslate2 runs only the Transformer and T5"),
        ("shallow", ["--format", "ctranslate2", "--draft", "source"], "CTranslate2 checks no drafts"),
        ("shallow", ["--draft", "heads"], "this model has no heads"),
        ("shallow", ["--set", "search=npad"], "no `search` but beam"),
        ("fast", ["--draft", "source"], "draft: unknown key"),
    ],
)
def test_what_cannot_be_exported_is_refused_in_one_line(saved, tmp_path, cli, name, flags, message):
    status, _, said = cli("export", saved(name), tmp_path / "out", *flags)
    assert (status, len(said.splitlines())) == (1, 1)
    assert message in said
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_only_an_earlier_export_is_replaced_and_damage_is_named(saved, tmp_path, cli):
    folder, out = saved("ctc"), tmp_path / "out"
    assert "is not an exported folder" in cli("export", folder, folder)[2]
    cli("export", saved("fast"), out)
    (out / "LICENSE").write_text("mine")
    assert cli("export", folder, out)[0] == 0
    assert ([path.name for path in out.glob("*.onnx")], (out / "LICENSE").read_text()) == (["model.onnx"], "mine")
    with pytest.raises(fmseq.UserError, match="its `precision` is fixed"):
        fmseq.load(out).generate(["w1"], precision="bf16")
    (out / "model.onnx").write_bytes((out / "model.onnx").read_bytes()[:-9])
    with pytest.raises(fmseq.UserError, match=r"model\.onnx: damaged"):
        fmseq.load(out)


OWN = """
import torch, fmseq

class Shift(torch.nn.Embedding):
    def forward(self, ids, lengths):
        return super().forward(ids).argmax(-1).where(torch.arange(ids.shape[1]) < lengths[:, None], 3)

class Own(fmseq.Method):
    def __init__(self, settings, vocabulary):
        super().__init__(settings, vocabulary)
        self.network = Shift(vocabulary.size, vocabulary.size)

    def generate(self, sources, settings, noise):
        rows = self.network(sources.tokens.ids, sources.tokens.lengths).tolist()
        return [fmseq.Candidate(row[: [*row, 3].index(3)], None, 1) for row in rows]

    def exported(self):
        return self.network
"""


def test_a_users_method_can_opt_in(workdir, cli):
    (workdir / "own.py").write_text(OWN)
    Model.create("own:Own", {}, model("ctc").tokenizer).save(workdir / "own-model")
    assert cli("export", "own-model", "out")[0] == 0
    expected = fmseq.load("own-model").generate(SOURCES, truncate=True)
    (workdir / "own.py").unlink()
    assert len(set(expected)) > 3
    assert fmseq.load("out").generate(SOURCES, truncate=True) == expected


@pytest.mark.parametrize("kind", ["auto", "characters", "words", "sentencepiece"])
def test_the_tokenizer_opens_in_its_own_library(kind, tmp_path):
    pairs = [(f"the cat {number} sat, größer", f"猫が a cat  sat {number}") for number in range(30)]
    ours = Tokenizer.fit(TokenizerSettings(kind=kind, size=60), "none", pairs)
    texts = ["the cat 17 sat", "猫が größer €", "a  cat,\nsat"]
    tokenizer_files.write(ours, tmp_path)
    if kind == "sentencepiece":
        theirs = sentencepiece.SentencePieceProcessor(str(tmp_path / "sentencepiece.model"))
        ids = theirs.encode(texts)
    else:
        theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
        ids = [each.ids for each in theirs.encode_batch(texts)]
    assert ids == ours.encode(texts)
    assert theirs.decode(ids[0]) == texts[0]


def test_a_hugging_face_id_is_downloaded_and_none_of_its_code_runs(exported, saved, workdir, monkeypatch):
    folders, asked = {"me/fast": exported("fast").folder, "me/code": saved("ctc")}, []
    config = folders["me/code"] / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"method": "evil:Method"}))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: asked.append(name) or folders[name])
    assert fmseq.load("me/fast").generate(SOURCES, truncate=True) == exported("fast").generate(SOURCES, truncate=True)
    with pytest.raises(fmseq.UserError, match="no code from the Hub is run"):
        fmseq.load("me/code", trust_code=True)
    with pytest.raises(fmseq.UserError, match="me/gone: is no folder here, and cannot be downloaded"):
        fmseq.load("me/gone")
    with pytest.raises(fmseq.UserError, match="not a model folder"):
        fmseq.load("ctc/mistyped")
    assert asked == ["me/fast", "me/code", "me/gone"]
    needed = {path.name for path in folders["me/fast"].iterdir()}
    assert needed == {path.name for pattern in hub.DOWNLOADED for path in folders["me/fast"].glob(pattern)}


@pytest.mark.parametrize("name", ["fast", "convolution", "flow", "editor"])
def test_the_n_best_are_different_texts_in_the_order_of_their_scores(exported, name):
    folder = exported(name, **{"draft": "heads"} if name == "convolution" else {})
    ours = folder.generate([*SOURCES[4:8], " "], n_best=3, **GREEDY if name == "convolution" else {})
    theirs = Generator(model(name)).generate(
        [*SOURCES[4:8], " "], n_best=3, precision="fp32", **GREEDY if name == "convolution" else {}
    )
    assert [[each.text for each in row] for row in ours] == [[each.text for each in row] for row in theirs]
    assert ours.pop() == [("", None)]
    for row in ours:
        assert len({each.text for each in row}) == 3
        assert [each.score for each in row] == sorted((each.score for each in row), reverse=True)


def test_the_command_gives_the_n_best_as_a_line_of_json(saved, tmp_path, cli):
    (tmp_path / "in.txt").write_text("w1 w2\nw3\n")
    folder = saved("shallow")
    rows = list(map(json.loads, cli("generate", folder, tmp_path / "in.txt", "--n-best", 2)[1].splitlines()))
    assert [row[0]["text"] for row in rows] == fmseq.load(folder).generate(["w1 w2", "w3"])
    assert all(row[0]["score"] > row[1]["score"] for row in rows)
    with pytest.raises(fmseq.UserError, match="n_best: Input should be greater"):
        fmseq.load(folder).generate(["w1"], n_best=0)
