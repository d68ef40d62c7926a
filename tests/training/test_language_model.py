"""Training fits and tunes a language model, which the folder, its decodes and its exports then use."""

import json
import random
import shutil

import pytest
import torch

import fmseq
from fmseq.core.errors import UserError
from fmseq.data.batches import Tokens
from fmseq.inference.model_folder import copy_files, read_config
from fmseq.sampling.language_model import LanguageModel
from helpers import CPU, generated, small_method
from ngram_models import fitted, text_log_prob

# Any of these suits any source, so independent frames mix them, and only the language model knows the whole ones.
WORDINGS = ["a b c d", "e f c g", "a h i g", "e b j k", "l f i k"]
DRAW = random.Random(0)
PAIRS = [(f"{first} {second} z", DRAW.choice(WORDINGS)) for first in "mnopqrstuvwx" for second in "mnopqrstuvwx"]
SOURCES = [source for source, _ in PAIRS[:40]]
VALID = [(source, wording) for source in SOURCES for wording in WORDINGS]
OPTIONS = {"tokenizer": {"kind": "words"}, "metric": "exact_match", "runtime": {"validations": 0}}
OPTIONS["train"] = {"steps": 25, "batch_size": 48, "precision": "fp32", "learning_rate": 0.01}
SIZES = {"width": 16, "layers": 1, "heads": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    fmseq.train(PAIRS, folder := tmp_path_factory.mktemp("searched") / "model", VALID, model=SIZES, **OPTIONS)
    return folder


def whole_share(texts):
    return sum(text in WORDINGS for text in texts) / len(texts)


def test_the_default_decode_searches_with_the_weight_that_validation_chose(folder):
    model = fmseq.load(folder)
    assert read_config(folder).search.lm_weight > 0
    assert read_config(folder).decode["steps"] == 1
    assert whole_share(model.generate(SOURCES)) == 1
    assert whole_share(model.generate(SOURCES, lm_weight=0)) < 0.5
    assert model.generate(SOURCES, steps=4) == model.generate(SOURCES)
    assert [model.generate([source])[0] for source in SOURCES[:5]] == model.generate(SOURCES)[:5]


def test_the_best_texts_are_the_searchs(folder):
    (best,) = fmseq.load(folder).generate(SOURCES[:1], n_best=3)
    assert len(best) == 3
    assert whole_share([scored.text for scored in best]) == 1


def test_a_search_that_finds_few_texts_does_not_hand_the_vote_to_its_worst(folder):
    model = fmseq.load(folder)
    assert model.generate(SOURCES, candidates=200, select="mbr") == model.generate(SOURCES, candidates=200)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--int8"]])
def test_an_export_searches_too(folder, tmp_path, cli, flags):
    assert cli("export", folder, tmp_path / "out", *flags)[0] == 0
    exported = fmseq.load(tmp_path / "out")
    assert whole_share(exported.generate(SOURCES)) == 1
    assert whole_share(exported.generate(SOURCES, lm_weight=0, steps=4)) < 0.5
    assert "can be read from it" in (tmp_path / "out" / "README.md").read_text()


@pytest.mark.slow
def test_an_export_that_does_not_search_holds_no_phrases_of_the_targets(folder, tmp_path, cli):
    assert cli("export", folder, tmp_path / "out", "--set", "lm_weight=0")[0] == 0
    assert not (tmp_path / "out" / "ngrams.npz").exists()


def test_a_weight_of_0_wins_where_the_language_model_does_not_help(tmp_path):
    fmseq.train(PAIRS, tmp_path, [(source, "y y") for source in SOURCES], model=SIZES, **OPTIONS)
    assert read_config(tmp_path).search.lm_weight == 0


def test_a_model_without_a_language_model_takes_each_frames_best_label(folder, tmp_path, caplog):
    model = fmseq.train(PAIRS, tmp_path, VALID, model=SIZES | {"ngram_order": 0}, **OPTIONS)
    assert not (tmp_path / "ngrams.npz").exists()
    assert "search" not in json.loads((tmp_path / "config.json").read_text())
    assert model.generate(SOURCES) == fmseq.load(folder).generate(SOURCES, lm_weight=0)
    assert model.generate(SOURCES, lm_weight=0.5) == model.generate(SOURCES)
    assert "stored without a language model" in caplog.text
    copy_files(tmp_path, replaced := shutil.copytree(folder, tmp_path / "replaced"))
    assert not (replaced / "ngrams.npz").exists()


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"PK")])
def test_a_lost_or_damaged_file_is_named(folder, tmp_path, damage):
    damage(shutil.copytree(folder, tmp_path / "copy") / "ngrams.npz")
    with pytest.raises(UserError, match=r"ngrams\.npz"):
        fmseq.load(tmp_path / "copy")


@pytest.mark.parametrize("beam", [1, 3])
def test_a_transformers_fused_score_is_the_sum_of_both_models(beam):
    method = small_method("transformer")
    ngrams = fitted([[7, 8, 9], [9, 8], [10, 7, 8, 11]] * 3, 3, size=30)
    method.language_model = LanguageModel(ngrams)
    sources = [[7, 8], [12, 13, 14, 15]]
    decode = {"beam": beam, "length_penalty": 0, "max_new_tokens": 5}
    found = generated(method, sources, lm_weight=2, **decode)
    assert [each.output for each in found] != [each.output for each in generated(method, sources, **decode)]
    for source, candidate in zip(sources, found, strict=True):
        with torch.no_grad():
            logits = method.next_token_log_probs(Tokens.of([source], CPU), Tokens.of([candidate.output], CPU))[0]
        log_probs = method.mask_special(logits).log_softmax(-1)
        own = sum(log_probs[place, token] for place, token in enumerate([*candidate.output, method.vocabulary.end]))
        assert candidate.score == pytest.approx(float(own) + 2 * text_log_prob(ngrams, candidate.output), abs=1e-3)
