"""A user's text through a real model and its int8 export: copied spans, long inputs, details, streams and threads."""

import dataclasses
import itertools
import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import fmseq
from fmseq.cli import main
from fmseq.inference.details import Posterior
from own_pairs import spellings

HELD_OUT = spellings(40, seed=1)
SOURCES, TARGETS = map(list, zip(*HELD_OUT, strict=True))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    base = tmp_path_factory.mktemp("spelling")
    sizes = {"width": 32, "layers": 1, "heads": 2, "feed_forward": 64, "dropout": 0}
    options = {"model": sizes, "train": {"steps": 80}, "runtime": {"validations": 1}}
    fmseq.train(spellings(400), base / "model", method="editor", **options)
    assert main(["export", str(base / "model"), str(base / "int8"), "--int8"]) == 0
    return base


@pytest.fixture(scope="module", params=["model", "int8"])
def model(request, folders):
    return fmseq.load(folders / request.param, threads=1)


def edited(source, edits):
    for edit in reversed(edits):
        source = source[: edit.start] + edit.text + source[edit.end :]
    return source


def test_the_editor_edits_within_words_that_it_has_never_seen(model):
    assert model.generate(SOURCES) == TARGETS
    assert model.generate(["Mano kama rey kanto."]) == ["Mano cama rey canto."]


@pytest.mark.parametrize("value", ["46000", "1.250,75", "https://a.es/x?y=1", "a@b.es", "😀", "<b>", "{x}", "Žižek"])
def test_copied_spans_come_through_and_the_edits_are_still_made(model, value):
    sources, targets = ([text.replace(" ", f" {value} ", 1) for text in side] for side in (SOURCES, TARGETS))
    assert model.generate([*sources, value]) == [*targets, value]


def test_a_long_text_gives_its_sentences_outputs_with_its_own_whitespace(model):
    gaps = itertools.cycle([" ", "\n", "  ", "\r\n\r\n", " \t"])
    source, target = ("".join(map("".join, zip(side, gaps, strict=False))).strip() for side in (SOURCES, TARGETS))
    (details,) = model.generate([source], details=True)
    assert (details.text, details.flags) == (target, ["split"])
    assert edited(source, details.edits) == target
    assert [word.text for word in details.words] == [target[word.start : word.end] for word in details.words]


def test_a_text_without_sentence_ends_loses_no_word(model):
    words = ["mano", "kasa", "rey"] * 200
    assert model.generate([" ".join(words)])[0].lower().split() == ["mano", "casa", "rey"] * 200


def test_the_edits_turn_the_source_into_the_output(model):
    sources = [" Mano kasa uino. ", "Rey dia mano.", ""]
    details = model.generate(sources, details=True)
    assert [each.text for each in details] == model.generate(sources)
    assert [(edit.start, edit.end, edit.text) for edit in details[0].edits[1:-1]] == [(6, 10, "casa"), (11, 15, "vino")]
    assert [edited(source, each.edits) for source, each in zip(sources, details, strict=True)] == [
        each.text for each in details
    ]
    assert all(0 < each.confidence <= word.confidence <= 1 for each in details for word in each.words)


def test_a_confidence_is_the_probability_of_the_alternatives_that_agree():
    alternatives = {"a B c D": 0.5, "a B c d": 0.3, "a b c d": 0.1, "B c D": 0.1}
    posterior = Posterior([{"text": text, "score": math.log(share) - 7} for text, share in alternatives.items()])
    details = posterior.details("a b c d", "a B c D")
    assert [details.confidence, *(word.confidence for word in details.words)] == pytest.approx([0.5, 0.9, 0.9, 1, 0.6])
    assert [edit.confidence for edit in details.edits] == pytest.approx([0.9, 0.6])
    texts = [posterior.without_doubtful_edits("a b c d", "a B c D", least).text for least in (0.5, 0.7, 0.95)]
    assert texts == ["a B c D", "a B c d", "a b c d"]
    assert posterior.details("x a B c D", "a B c D").edits[0].confidence == pytest.approx(0.9)


def test_min_confidence_withholds_exactly_the_less_sure_edits(model):
    source = "Uu kaka nuuua ueu kk uouo."
    (details,) = model.generate([source], details=True)
    least = min(edit.confidence for edit in details.edits) + 1e-6
    assert least <= 1
    sure = [edit for edit in details.edits if edit.confidence >= least]
    assert model.generate([source], min_confidence=least) == [edited(source, sure)]


def test_min_confidence_needs_an_editing_model(reverser):
    with pytest.raises(fmseq.UserError, match="needs an editing model"):
        fmseq.load(reverser).generate(["1 2"], min_confidence=0.5)


def test_a_text_that_cannot_be_split_is_refused_unless_it_may_be_truncated(reverser):
    model = fmseq.load(reverser)
    with pytest.raises(fmseq.UserError, match=r"item 1 is longer than the model's \d+ tokens"):
        model.generate(["1 2 3", "1 " * 100])
    details = model.generate(["1 2 3", "1 " * 100], truncate=True, details=True)
    assert [each.flags for each in details] == [[], ["truncated"]]


def test_json_lines_keep_their_line_breaks(folders, cli, tmp_path):
    source = "Mano kasa uino.\nRey\u2028uino kasa dia."
    lines = [json.dumps({"src": source}), "", json.dumps(source), '{"text": 1}']
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    status, output, messages = cli("generate", folders / "int8", tmp_path / "in.jsonl", "--json")
    expected = dataclasses.asdict(fmseq.load(folders / "int8").generate([source], details=True)[0])
    first, blank, third = map(json.loads, output.splitlines())
    assert (first, blank["text"], third) == (expected, "", expected)
    assert first["text"] == "Mano casa vino.\nRey\u2028vino casa dia."
    assert (status, "in.jsonl:4: 'text' must be text" in messages) == (1, True)


def test_a_stream_reads_only_a_batch_ahead(model):
    sources = iter(SOURCES)
    outputs = model.stream(sources, batch_size=4)
    assert (next(outputs), len(list(sources))) == (TARGETS[0], len(SOURCES) - 4)
    assert list(model.stream(SOURCES, batch_size=7)) == TARGETS


def test_one_model_may_be_called_from_several_threads(model):
    def call(number):
        return model.generate([SOURCES[number % 40], f"{number}000 {SOURCES[0]}"], seed=number)

    expected = list(map(call, range(160)))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(160))) == expected


def test_an_export_gets_the_threads_that_it_is_given(folders):
    (graph,) = fmseq.load(folders / "int8", threads=2).sampler.graphs.values()
    assert graph._session.value.get_session_options().intra_op_num_threads == 2
    with pytest.raises(fmseq.UserError, match="threads: expected a whole number"):
        fmseq.load(folders / "int8", threads=0)


def test_training_further_learns_the_new_pairs_and_keeps_the_old_alphabet(folders, tmp_path):
    """The first pairs never need a `y` or an `é` written, and do not have the `é` at all."""
    pairs = [
        (source.replace("ey", "ei").replace("dia", "dee"), target.replace("dia", "déé"))
        for source, target in spellings(300, seed=2)
    ]
    start = shutil.copytree(folders / "model", tmp_path / "editor")
    options = {"train": {"steps": 150, "learning_rate": 0.01}, "runtime": {"validations": 1}}
    further = fmseq.train(pairs, tmp_path / "further", init=start, **options)
    assert further.generate(["Mano rei kasa dee uino."]) == ["Mano rey casa déé vino."]
    assert (further.config.method, further.config.kept_step) == ("editor", 150)
    assert "y" in further.tokenizer.profile.alphabet


def test_an_editor_that_gains_pieces_to_write_first_writes_what_it_wrote_before(folders, tmp_path):
    options = {"train": {"steps": 1, "learning_rate": 1e-9}, "runtime": {"validations": 0}}
    pairs = [*spellings(50), ("Mano rei.", "¡Mano, rey 7!")]
    before = fmseq.load(folders / "model")
    further = fmseq.train(pairs, tmp_path, HELD_OUT[:2], init=folders / "model", **options)
    assert len(further.tokenizer.vocabulary.written) > len(before.tokenizer.vocabulary.written)
    assert further.generate(SOURCES, lm_weight=0) == before.generate(SOURCES, lm_weight=0)


def test_a_pair_that_is_too_long_is_left_out_and_not_cut(tmp_path, caplog):
    pairs = [*spellings(50), ("Kasa.", "uno " * 2000)]
    options = {"model": {"width": 8, "layers": 1, "heads": 2}, "train": {"steps": 1}, "runtime": {"validations": 0}}
    model = fmseq.train(pairs, tmp_path, HELD_OUT[:2], method="transformer", **options)
    assert "1 of 51 training pairs are longer than 1024 tokens, and are left out" in caplog.text
    assert ("are cut" in caplog.text, int(model.model.method.longest_target) < 50) == (False, True)


def test_a_model_without_a_flow_says_how_to_get_one_that_takes_a_solver(model):
    with pytest.raises(fmseq.UserError, match="editor, follows no continuous flow"):
        model.generate(SOURCES, solver="my_solver.py:Heun")
