"""Every kind of source, on a server of the test's own."""

import gzip
import hashlib
import io
import json
import shutil
import sys
import threading
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
import requests

from fmseq.core.errors import UserError
from fmseq.core.files import matches
from fmseq.data import pairs as pairs_module
from fmseq.data.downloads import transfer
from fmseq.data.pairs import read_pairs
from fmseq.experiment.graph import FetchCorpus, Prepare
from fmseq.stages import runner
from helpers import InProcess, finish, jobs, plan_of, read_table, snakemake, start, write_config

PAIRS = [("größer", "larger"), ("eins\u2028zwei", "one two")]
FILE = "".join(json.dumps({"src": source, "trg": target}) + "\n" for source, target in PAIRS).encode()
CUT = "half of the body, then the connection closes"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """A path's answers are given in turn, and the last for ever: a body, a status or CUT."""
        answers = self.server.answers.get(self.path, [404])
        answer = answers[min(self.server.asked[self.path], len(answers) - 1)]
        self.server.asked[self.path] += 1
        self.server.agent = self.headers["User-Agent"]
        if isinstance(answer, int):
            self.send_error(answer)
            return
        body = FILE if answer == CUT else answer
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Disposition", 'attachment; filename="file"')
        self.end_headers()
        self.wfile.write(body[: body.index(b"\n") + 1] if answer == CUT else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """It also stands in for Google Drive. No request of this process goes anywhere else."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.answers, server.asked, server.url = {}, Counter(), f"http://127.0.0.1:{server.server_port}"
    send = requests.adapters.HTTPAdapter.send

    def send_here(adapter, request, **options):
        request.url = request.url.replace("https://drive.google.com", server.url)
        assert request.url.startswith(server.url)
        return send(adapter, request, **options)

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send_here)
    monkeypatch.setattr(transfer, "FIRST_PAUSE_SECONDS", 0)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def fetch(tmp_path):
    def run(*sources, split="train", **corpus):
        plan = plan_of({"downloads": str(tmp_path), "corpora": {"mine": {"sources": sources, **corpus}}})
        runner.run(FetchCorpus(plan, "mine", split))
        return list(read_pairs(tmp_path / "data" / "mine" / f"{split}.jsonl"))

    return run


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.mark.parametrize("fault", [503, 429, CUT])
def test_a_passing_fault_is_retried(server, fetch, fault):
    server.answers["/train"] = [fault, fault, FILE]
    checksums = {"train": f"sha256:{hashlib.sha256(FILE).hexdigest()}"}
    assert fetch({"url": f"{server.url}/{{split}}"}, checksums=checksums) == PAIRS
    assert server.asked["/train"] == 3


@pytest.mark.parametrize(
    ("answer", "corpus", "cause", "tries"),
    [
        (404, {}, "404", 1),
        (500, {}, "500", transfer.TRIES),
        (CUT, {}, "Connection broken", transfer.TRIES),
        (b"<html>Please log in</html>", {}, "not a file of pairs: line 1", 1),
        (FILE, {"checksums": {"train": "git:" + "0" * 40}}, "does not have the checksum", 1),
        (FILE, {"rows": {"train": 3}}, "2 rows arrived, not 3", 1),
    ],
)
def test_a_failure_says_what_to_put_where_and_leaves_no_file(server, fetch, tmp_path, answer, corpus, cause, tries):
    server.answers["/train"] = [answer]
    with pytest.raises(UserError, match=cause) as failure:
        fetch({"url": f"{server.url}/{{split}}"}, **corpus)
    assert f"Put {server.url}/train at {tmp_path}/data/mine/train.jsonl" in str(failure.value)
    assert server.asked["/train"] == tries
    assert not list((tmp_path / "data" / "mine").iterdir())


def test_a_table_is_converted_and_checked_or_taken_from_where_it_was_put(server, fetch, tmp_path):
    source = {"tsv": {split: f"{server.url}/{split}.tsv" for split in ("train", "valid", "test")}}
    server.answers["/train.tsv"] = ['größer\t"a b\r\nnull\tc\n'.encode()]
    assert fetch(source) == [("größer", '"a b'), ("null", "c")]
    with pytest.raises(UserError, match=r"at .*/data/mine/train.tsv.*does not have the checksum"):
        fetch(source, checksums={"train": "git:" + "0" * 40})
    (tmp_path / "data/mine/test.tsv").write_text("a\tb\n")
    assert fetch(source, split="test") == [("a", "b")]


def test_a_compressed_file_for_each_language_is_joined_line_by_line(server, fetch, tmp_path):
    addresses = {split: f"{server.url}/{split}.{{language}}.gz" for split in ("train", "valid", "test")}
    source = {"sides": addresses, "languages": ["de", "en"]}
    server.answers["/train.de.gz"] = [gzip.compress("größer\nja\tja\n".encode())]
    server.answers["/train.en.gz"] = [gzip.compress(b"larger\nyes\n")]
    assert fetch(source) == [("größer", "larger"), ("ja\tja", "yes")]
    (tmp_path / "data/mine/test.de.gz").write_bytes(gzip.compress(b"a\nb\n"))
    (tmp_path / "data/mine/test.en.gz").write_bytes(gzip.compress(b"a\n"))
    with pytest.raises(UserError, match=r"mine/test.\{de,en\}.gz.*test.de.gz and test.en.gz differ in their number"):
        fetch(source, split="test")


@pytest.mark.slow
def test_sigmorphon_is_the_official_set_and_is_scored_by_wrong_words(mirrored, tmp_path, cli):
    right = [
        line.partition("\t")[2] for line in mirrored("sigmorphon-english/eng_us_test.tsv").read_text().splitlines()
    ]
    (tmp_path / "ours.txt").write_text("\n".join(text + " ə" * (row % 4 == 0) for row, text in enumerate(right)))
    config = {"results": str(tmp_path / "results"), "downloads": str(tmp_path), "only": {"systems": ["ours"]}}
    config |= {
        "systems": {"ours": {"outputs": str(tmp_path / "ours.txt")}},
        "tasks": {"sigmorphon": {"systems": ["ours"]}},
    }
    work = InProcess(tmp_path, config, "sigmorphon")
    row = work.table()["ours/given"]
    assert [row[name] for name in ("rows", "score", "error_rate", "data_note")] == ["4168", "25", "25", ""]
    assert "Published: the organisers' baseline" in cli("show", "sigmorphon", "--configfile", work.path)[1]


def test_a_download_names_this_program_and_not_python_which_tatoeba_refuses(server, fetch):
    server.answers["/a.zip"] = [zipped({"de": "ja", "en": "yes"})]
    fetch({"archive": f"{server.url}/a.zip", "parallel": ["de", "en"]})
    assert server.agent == "fmseq (corpus download)"


def test_a_drive_folder_serves_when_the_first_source_fails(server, fetch):
    ids = {"valid": "v" * 30, "train": "t" * 30}
    links = "".join(f'<a href="https://drive.google.com/file/d/{id}/view">{name}.jsonl</a>' for name, id in ids.items())
    server.answers["/embeddedfolderview?id=folder"] = [f"<title>Data</title>{links}".encode()]
    server.answers[f"/uc?id={ids['train']}"] = [CUT, FILE]
    sources = {"url": f"{server.url}/gone"}, {"drive": "folder"}
    assert fetch(*sources) == PAIRS
    with pytest.raises(UserError, match=r"(?s)404.*or: Put test.jsonl of .*/folders/folder.*holds no test.jsonl"):
        fetch(*sources, split="test")


def test_parallel_files_share_one_archive(server, fetch):
    german, english = ("\r\n".join(side) + "\r\n" for side in zip(*PAIRS, strict=True))
    server.answers["/a.zip"] = [zipped({"train.de": german, "train.en": english, "test.de": "a\nb", "test.en": "a"})]
    source = {"archive": f"{server.url}/a.zip", "parallel": ["{split}.de", "{split}.en"]}
    assert fetch(source) == PAIRS
    with pytest.raises(UserError, match="differ in their number of lines"):
        fetch(source, split="test")
    assert server.asked["/a.zip"] == 1


def test_an_archive_that_is_put_in_place_by_hand_is_used(server, fetch, tmp_path):
    server.answers["/a.zip"] = [b"not a zip"]
    source = {"archive": f"{server.url}/a.zip", "parallel": ["de", "en"]}
    with pytest.raises(UserError, match=f"at {tmp_path}/data/mine/a.zip"):
        fetch(source)
    (tmp_path / "data/mine/a.zip").write_bytes(zipped({"de": "ja", "en": "yes"}))
    assert fetch(source) == [("ja", "yes")]


@pytest.fixture
def fetch_iwslt(server, tmp_path):
    """Fetch a split with the built-in corpus's layout and checks, from an archive of the given pairs."""

    def run(split, pairs):
        sides = zip(("de", "en"), zip(*pairs, strict=True), strict=True)
        server.answers["/a.zip"] = [zipped({f"de-en/{split}.{name}": "\n".join(side) for name, side in sides})]
        (source,) = plan_of().config.corpora["iwslt14-de-en"].sources
        sources = [{"archive": f"{server.url}/a.zip", "parallel": source.parallel}]
        plan = plan_of({"downloads": str(tmp_path), "corpora": {"iwslt14-de-en": {"sources": sources}}})
        runner.run(FetchCorpus(plan, "iwslt14-de-en", split))
        return plan.inputs.corpus_file("iwslt14-de-en", split)

    return run


@pytest.mark.parametrize("split", ["valid", "test"])
def test_the_tokenised_iwslt_converts_to_the_official_bytes(fetch_iwslt, mirrored, split):
    corpus = plan_of().config.corpora["iwslt14-de-en"]
    assert "/bbaaaa/iwslt14-de-en-preprocess/" in corpus.sources[0].archive
    assert matches(fetch_iwslt(split, read_pairs(mirrored(f"iwslt14-de-en/{split}.jsonl.gz"))), corpus.checksums[split])


@pytest.mark.parametrize("target", ["it's good.", "it 's good .", "it&apos;s good."])
@pytest.mark.slow
def test_another_edition_of_iwslt_is_refused_even_where_no_checksum_is_known(fetch_iwslt, tmp_path, target):
    with pytest.raises(UserError, match="another edition"):
        fetch_iwslt("train", [("es ist gut.", target)] * 160_239)
    assert not list(tmp_path.rglob("*.jsonl"))


@pytest.mark.parametrize("name", ["qqp", "quasar-t", "iwslt14-de-en"])
@pytest.mark.parametrize("split", ["valid", "test"])
def test_the_expected_rows_are_those_of_the_official_file(mirrored, name, split):
    corpus, path = plan_of().config.corpora[name], mirrored(f"{name}/{split}.jsonl.gz")
    assert matches(path, corpus.checksums[split])
    assert len(list(read_pairs(path))) == corpus.rows[split]


def test_the_expected_training_rows_are_the_published_ones():
    published = {"qqp": 144_715, "quasar-t": 116_953, "wiki-auto": 677_751, "conversation": 3_382_137}
    assert {name: plan_of().config.corpora[name].rows["train"] for name in published} == published


@pytest.mark.parametrize(("split", "rows"), [("train", "677,751"), ("valid", "2,048")])
def test_a_wiki_auto_of_another_size_is_refused(server, tmp_path, split, rows):
    server.answers["/file"] = [FILE]
    plan = plan_of({"downloads": str(tmp_path), "corpora": {"wiki-auto": {"sources": [{"url": f"{server.url}/file"}]}}})
    with pytest.raises(UserError, match=f"2 rows arrived, not {rows}"):
        runner.run(FetchCorpus(plan, "wiki-auto", split))


def test_tatoeba_keeps_short_pairs_and_holds_out_whole_sources(server, fetch, monkeypatch):
    monkeypatch.setattr(pairs_module, "HELD_OUT_SOURCES", 3)
    lines = [f"{word} {number}\tZahl {number}\tCC-BY" for number in range(20) for word in ("Number", "Figure")]
    server.answers["/a.zip"] = [zipped({"deu.txt": "\n".join([*lines, "a b c d e f g\tlang\tCC-BY"])})]
    source = {"archive": f"{server.url}/a.zip", "anki": "deu.txt"}
    train, valid, test = (fetch(source, split=split) for split in ("train", "valid", "test"))
    assert (len(train), len(valid), len(test)) == (28, 3, 3)
    assert sorted(source for split in (train, valid, test) for source in dict(split)) == sorted(
        f"Zahl {number}" for number in range(20)
    )


def test_a_dataset_laid_out_as_wmt_is(tmp_path):
    (folder := tmp_path / "wmt").mkdir()
    pd.DataFrame({"translation": [{"de": de, "en": en} for de, en in PAIRS]}).to_parquet(folder / "v.parquet")
    card = "configs: [{config_name: de-en, data_files: [{split: validation, path: v.parquet}]}]"
    (folder / "README.md").write_text(f"---\n{card}\n---\n")
    source = {"dataset": str(folder), "name": "de-en", "languages": ["en", "de"]}
    config = write_config(tmp_path, {"corpora": {"mine": {"sources": [source]}}})
    command = [sys.executable, "-m", "fmseq", "_job", "FetchCorpus", "mine", "valid", "--configfile", config]
    finish(start(command, tmp_path, {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}))
    assert list(read_pairs(tmp_path / "downloads/data/mine/valid.jsonl")) == [pair[::-1] for pair in PAIRS]


@pytest.mark.slow
def test_a_users_dataset_is_downloaded_once_by_the_workflow(tmp_path):
    (folder := tmp_path / "my set").mkdir()
    for split, numbers in {"train": range(40), "test": [70, 71]}.items():
        rows = [{"de": f"Zahl {number}", "en": f"number {number}"} for number in numbers]
        pd.DataFrame({"translation": rows}).to_parquet(folder / f"{split}.parquet")
    data = {"dataset": str(folder), "source": "translation.de", "target": "translation.en"}
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    printed = snakemake(tmp_path, {"tasks": {"mine": {"data": data}}}, "card", environment=offline)
    # The survey has downloaded and prepared the pairs before Snakemake plans.
    assert jobs(printed) == {"tokenize": 1, "report": 1, "card": 1}
    assert "Sources truncated" in (tmp_path / "results/report.html").read_text()

    shutil.rmtree(folder)
    plan = plan_of(
        {name: str(tmp_path / name) for name in ("results", "downloads")}, {"tasks": {"mine": {"data": data}}}
    )
    assert Prepare(plan, "mine").is_current()
    runner.build(Prepare(plan, "mine"))
    assert Prepare(plan, "mine").read().rows == {"train": 36, "valid": 4, "test": 2}
    assert next(read_pairs(Prepare(plan, "mine").folder / "test.jsonl")) == ("Zahl 70", "number 70")


@pytest.mark.parametrize(("kind", "place"), [("vocabulary", "vocabularies/a/b/vocab.txt"), ("model", "models/a/b")])
@pytest.mark.slow
def test_a_failure_of_the_hub_says_what_to_put_where(server, tmp_path, kind, place):
    hub = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "cache")}
    printed = finish(
        start([sys.executable, "-m", "fmseq", "_job", f"Fetch{kind.title()}", "a/b"], tmp_path, hub),
        succeeds=False,
    )
    assert f"downloads/{place} by hand" in printed
    assert server.asked
    assert not (tmp_path / "downloads" / place).exists()


@pytest.mark.slow
def test_after_fetch_a_run_needs_no_network(server, tmp_path):
    server.answers = {f"/{split}": [FILE] for split in ("train", "valid", "test")}
    task = {"data": {"corpus": "mine"}, "tokenizer": {"kind": "wordpiece"}, "bertscore": "distilbert-base-uncased"}
    config = {
        "corpora": {"mine": {"sources": [{"url": f"{server.url}/{{split}}"}]}},
        "tasks": {"mine": task},
        "only": {"tasks": ["mine"], "systems": ["copy"]},
    }
    fetched = jobs(snakemake(tmp_path, config, "fetch"))
    assert fetched == {"fetch": 1, "fetch_corpus": 3, "fetch_vocabulary": 1, "fetch_model": 1}
    assert not list(tmp_path.glob("results/mine"))

    server.asked.clear()
    empty_hub = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "cache")}
    snakemake(tmp_path, config, "results/mine/main.csv", environment=empty_hub)
    assert 0 < float(read_table(tmp_path / "results/mine/main.csv")[0]["bertscore"]) < 1
    assert not server.asked
