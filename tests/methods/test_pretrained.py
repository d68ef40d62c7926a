"""Starts from Hugging Face folders, made here with random weights, against what `transformers` computes with them."""

import json
import shutil

import pytest
import sentencepiece
import tokenizers
import torch
import transformers

import fmseq
from fmseq.core.errors import UserError
from fmseq.data.batches import Tokens
from fmseq.experiment.graph import model_job
from fmseq.methods.common.base import Sources
from helpers import CPU, InProcess, changed, plan_of, reversal_config, write_rows
from speculating import speculated

SOURCES = ["1 2 3", "9 0 4 4 7", "5 8 6 2 0 1"]
PAIRS = [(source, source[::-1]) for source in SOURCES]
STILL = {"steps": 1, "learning_rate": 1e-12, "muon_rate": 1e-12, "pretrained_rate": 1e-12}
T5 = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 2, "num_heads": 2}
BART = {f"{side}_{key}": 2 for side in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")}
BERT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
LARGE = BERT | {"initializer_range": 0.5}
# Each has its sizes, and the special tokens around a text.
KINDS = {
    "t5": (T5 | {"decoder_start_token_id": 0}, "$A </s>"),
    "bart": (BART | {"d_model": 16, "decoder_start_token_id": 1, "init_std": 0.5}, "<s> $A </s>"),
    "marian": (BART | {"d_model": 16, "decoder_start_token_id": 0, "init_std": 0.5, "decoder_vocab_size": 14}, None),
    "flan": (T5 | {"decoder_start_token_id": 0, "tie_word_embeddings": False}, "$A </s>"),
    "mt5": (T5 | {"decoder_start_token_id": 0}, "$A </s>"),
    "longt5": (T5 | {"decoder_start_token_id": 0, "local_radius": 2}, "$A </s>"),
    "led": (BART | {"d_model": 16, "decoder_start_token_id": 1, "init_std": 0.5, "attention_window": 4}, "<s> $A </s>"),
    "bigbird_pegasus": (BART | {"d_model": 16, "decoder_start_token_id": 1, "init_std": 0.5}, "$A </s>"),
    "mbart": (BART | {"d_model": 16}, "$A </s> <s>"),
    "mpnet": (LARGE, "<s> $A <pad>"),  # It takes the id 1 for padding.
    "roformer": (LARGE, "<s> $A </s>"),
    "modernbert": (LARGE | {"num_hidden_layers": 2, "local_attention": 2}, "<s> $A </s>"),
    "convbert": (LARGE | {"embedding_size": 16}, "<s> $A </s>"),
    "bert": (BERT, "<s> $A </s>"),
    "roberta": (BERT, "<s> $A </s>"),
    "distilbert": ({"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 16}, "<s> $A </s>"),
}  # fmt: skip


def saved(kind, folder, words="0123456789"):
    (sizes, template), specials = KINDS[kind], ["<pad>", "</s>", "<unk>", "<s>"]
    ids = {token: index for index, token in enumerate([*specials, *(f"\u2581{word}" for word in words)])}
    config = transformers.AutoConfig.for_model(
        kind.replace("flan", "t5"), vocab_size=14, pad_token_id=0, eos_token_id=1, **sizes
    )
    torch.manual_seed(0)
    auto = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModel
    network = auto.from_config(config).eval()
    if kind in ("flan", "mt5"):  # As published, these have an output layer of their own.
        network.lm_head.weight = torch.nn.Parameter(torch.randn(14, 16))
    network.save_pretrained(folder)
    if not template:
        (folder / "vocab.json").write_text(json.dumps(ids))
        for side in ("source", "target"):
            with (folder / f"{side}.spm").open("wb") as file:
                texts = iter(["0 1 2 3 4 5 6 7 8 9"])
                sentencepiece.SentencePieceTrainer.train(
                    sentence_iterator=texts, model_writer=file, model_type="word", vocab_size=13, minloglevel=2
                )
        return network, transformers.AutoTokenizer.from_pretrained(folder)
    model = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "<unk>"))
    model.pre_tokenizer, model.decoder = tokenizers.pre_tokenizers.Metaspace(), tokenizers.decoders.Metaspace()
    model.post_processor = tokenizers.processors.TemplateProcessing(
        template, None, [("</s>", 1), ("<s>", 3), ("<pad>", 0)]
    )
    model.enable_truncation(2 + len(template.split()))  # As some published ones have it.
    (tokenizer := transformers.PreTrainedTokenizerFast(tokenizer_object=model, pad_token="<pad>")).save_pretrained(
        folder
    )
    return network, tokenizer


def started_from(start, folder, method):
    """Loaded after the start is gone, as a model folder must stand alone."""
    options = {"train": STILL, "runtime": {"validations": 0}}
    fmseq.train(PAIRS, folder, valid=PAIRS, method=method, pretrained=start, **options)
    shutil.rmtree(start)
    return fmseq.load(folder)


@pytest.mark.parametrize("kind", ["t5", "flan", "mt5", "bart", "marian", "longt5", "led", "bigbird_pegasus"])
def test_seq2seq_starts_as_the_pretrained_model_and_its_cache_agrees(tmp_path, kind):
    network, tokenizer = saved(kind, tmp_path / "start")
    generator = started_from(tmp_path / "start", tmp_path / "model", "seq2seq")
    method, ours = generator.model.method, generator.model.tokenizer
    batch = [
        Tokens.of(ours.encode(texts, target=side == 1), CPU) for side, texts in enumerate(zip(*PAIRS, strict=True))
    ]
    for (source, target), found in zip(PAIRS, method.next_token_log_probs(*batch), strict=True):
        labels = [*ours.encode([target], target=True)[0], 1]
        expected = network(**tokenizer([source], return_tensors="pt"), labels=torch.tensor([labels])).logits
        torch.testing.assert_close(found[: len(labels)], expected[0].log_softmax(-1), atol=1e-4, rtol=1e-4)
        assert ours.decode(labels[:-1]) == target

    sources = Sources(SOURCES, Tokens.of(ours.encode(SOURCES), CPU))
    beam = generator.model.decoding({"beam": 3, "length_penalty": 0})
    for made in (
        method.generate(sources, beam, None),
        speculated(method, sources.tokens, ours.encode(SOURCES)),
    ):
        for source, best in zip(ours.encode(SOURCES), made, strict=True):
            log_probs = method.next_token_log_probs(Tokens.of([source], CPU), Tokens.of([best.output], CPU))
            log_probs, ids = method.mask_special(log_probs)[0].log_softmax(-1), [*best.output, 1]
            assert best.score == pytest.approx(log_probs[range(len(ids)), ids].sum().item(), abs=1e-3)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "mpnet", "roformer", "modernbert"])
def test_the_editor_starts_as_the_pretrained_encoder_and_copies(tmp_path, kind):
    network, tokenizer = saved(kind, tmp_path / "start")
    generator, seen = started_from(tmp_path / "start", tmp_path / "model", "editor"), []
    generator.model.method.encoder.register_forward_hook(lambda *call: seen.append(call[2].last_hidden_state))
    sources = ["9 0 4 4 7 Kraków", "9 0 4 4 7 Kraków 1"]
    generator.tokenizer.profile = None  # The network is to read the unseen word itself.
    assert generator.generate(sources, precision="fp32") == sources
    (batch,) = seen
    for source in sources:
        expected = network(tokenizer([source], return_tensors="pt")["input_ids"]).last_hidden_state[0]
        assert min((states[: len(expected)] - expected).abs().max() for states in batch) < 1e-4


@pytest.mark.parametrize(
    ("kind", "method", "cause"),
    [("convbert", "editor", "reads its padding"), ("mbart", "seq2seq", "does not end a text with one special token")],
)
def test_a_model_that_we_would_run_wrongly_is_refused(tmp_path, kind, method, cause):
    saved(kind, tmp_path / "start")
    with pytest.raises(UserError, match=cause):
        started_from(tmp_path / "start", tmp_path / "model", method)


def test_a_checkpoint_that_lacks_weights_is_refused(tmp_path):
    saved("bert", tmp_path / "start")
    config = json.loads((tmp_path / "start/config.json").read_text())
    (tmp_path / "start/config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    with pytest.raises(UserError, match="lacks 16 of the weights"):
        started_from(tmp_path / "start", tmp_path / "model", "editor")


@pytest.mark.parametrize("kind", ["t5", "flan", "marian"])
@pytest.mark.slow
def test_added_tokens_are_learned_and_exported(tmp_path, cli, kind):
    # Like a published vocabulary, this one has a bare space. Otherwise the space is added, and no digit is known.
    saved(kind, tmp_path / "start", words=["", *"123456789"])
    pairs = [("1 2", "{\n  ½\n}"), ("3", "<猫>"), ("4 5 6", "~")]
    steps, rate = (300, 0.01) if kind == "marian" else (100, 0.02)
    train = {"steps": steps, "pretrained_rate": rate, "ema": 0, "precision": "fp32"}
    options = {"method": "seq2seq", "pretrained": tmp_path / "start", "train": train, "runtime": {"validations": 0}}
    fmseq.train(pairs, tmp_path / "model", pairs, model={"dropout": 0}, **options)
    formats = [] if kind == "marian" else ["onnx", "ctranslate2"]
    for name in formats:
        assert cli("export", tmp_path / "model", tmp_path / name, "--format", name)[0] == 0
    for name in ["model", *formats]:
        assert fmseq.load(tmp_path / name).generate(source for source, _ in pairs) == [target for _, target in pairs]


def spelled(folder, target):
    tokenizer = fmseq.load(folder).tokenizer
    return tokenizer.decode(tokenizer.encode([target], target=True)[0])


def test_beside_a_store_without_added_tokens_a_new_run_gets_them_and_an_old_one_stays(tmp_path, cli, monkeypatch):
    saved("t5", tmp_path / "start")
    overrides = {name: {"pretrained": str(tmp_path / "start")} for name in ("t5", "seq2seq")}
    config = reversal_config(tmp_path, rows=20, overrides=overrides, train=STILL, heads={"train": STILL})
    write_rows(tmp_path / "train.jsonl", [{"src": "1 2", "trg": "{ 1 }"}])
    workflow = InProcess(tmp_path, config | {"runtime": {"validations": 0}})
    with monkeypatch.context() as patch:
        patch.setattr("fmseq.data.pretrained_tokens.with_added_tokens", lambda _, state, *more: state, raising=False)
        retrained, kept = workflow.model("t5"), workflow.model("seq2seq")
    (record,) = tmp_path.glob("results/reverse/tokens/*/tokens.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"hash": "of earlier code"}))

    assert cli("retrain", "reverse", "t5", "--configfile", workflow.path)[0] == 0
    assert "already trained" in cli("train", "reverse", "seq2seq", "--configfile", workflow.path)[2]
    workflow = InProcess(tmp_path, config | {"runtime": {"validations": 0}})
    folders = retrained, workflow.model("t5.heads"), kept, workflow.model("seq2seq.heads")
    assert [spelled(folder, "{ 1 }") == "{ 1 }" for folder in folders] == [True, True, False, False]


def test_a_model_that_is_trained_further_gets_the_tokens_of_its_new_pairs(tmp_path):
    saved("flan", tmp_path / "start")
    first = started_from(tmp_path / "start", tmp_path / "first", "seq2seq").model.method
    config = reversal_config(tmp_path, rows=20, overrides={"seq2seq": {"init": str(tmp_path / "first")}}, train=STILL)
    write_rows(tmp_path / "train.jsonl", [{"src": "1 2", "trg": "{\n 1 }"}])
    folder = InProcess(tmp_path, config | {"runtime": {"validations": 0}}).model("seq2seq")
    assert spelled(folder, "{\n 1 }") == "{\n 1 }"
    torch.testing.assert_close(fmseq.load(folder).model.method.output_matrix[:14], first.output_matrix)


@pytest.mark.parametrize(
    ("kind", "method", "wanted"), [("bert", "seq2seq", "an encoder-decoder"), ("t5", "editor", "an encoder,")]
)
def test_the_wrong_kind_of_model_is_refused(tmp_path, kind, method, wanted):
    saved(kind, tmp_path / "start")
    with pytest.raises(UserError, match=f"holds a {kind} model, and this method needs {wanted}"):
        started_from(tmp_path / "start", tmp_path / "model", method)


def test_in_the_workflow_t5_teaches_the_editor_and_checks_its_drafts(tmp_path):
    for name, kind in {"t5": "t5", "editor": "bert"}.items():
        saved(kind, tmp_path / name)
    overrides = {name: {"pretrained": str(tmp_path / name)} for name in ("t5", "editor")}
    overrides["editor"]["targets"] = "t5/greedy"
    config = reversal_config(tmp_path, rows=60, systems=["t5", "editor"], overrides=overrides, train={"steps": 5})
    config = changed(
        config, "{runtime: {validations: 0}, tables: {drafts: [t5/greedy, t5/verified, t5/greedy+draft~editor]}}"
    )
    table = InProcess(tmp_path, config).table("drafts")
    assert len(table) == 3 and len({row["chrf"] for row in table.values()}) == 1

    (tmp_path / "t5/model.safetensors").write_bytes(b"other weights")
    assert not model_job(plan_of(config), "reverse", "t5").is_current()


def test_a_replaced_pretrained_folder_is_noticed_and_a_stray_file_in_it_is_not(tmp_path):
    saved("t5", tmp_path / "start")
    config = reversal_config(tmp_path, rows=20, overrides={"seq2seq": {"pretrained": str(tmp_path / "start")}})
    before = model_job(plan_of(config), "reverse", "seq2seq").hash
    options = {"method": "seq2seq", "pretrained": tmp_path / "start", "train": STILL, "runtime": {"validations": 0}}
    fmseq.train(PAIRS, tmp_path / "model", PAIRS, **options)
    for name in (".DS_Store", "Thumbs.db", "README.md"):
        (tmp_path / "start" / name).write_text("stray")
    assert model_job(plan_of(config), "reverse", "seq2seq").hash == before
    fmseq.train(PAIRS, tmp_path / "model", PAIRS, **options)

    saved("flan", tmp_path / "start")
    assert model_job(plan_of(config), "reverse", "seq2seq").hash != before
    with pytest.raises(UserError, match="holds a model of other pairs or settings"):
        fmseq.train(PAIRS, tmp_path / "model", PAIRS, **options)
