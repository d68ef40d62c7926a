import io
import json
import random
import re
import select
import shutil
import subprocess
import sys
import tracemalloc
from contextlib import redirect_stdout
from unittest.mock import patch

import numpy as np
import pyarrow
import pytest
import torch

import fmseq
from fmseq.cli import main
from fmseq.core.runtime import Runtime
from fmseq.core.settings import merge
from fmseq.core.text_files import MAX_ROW
from fmseq.data.settings import TokenizerSettings
from fmseq.data.tokenizers import Tokenizer
from fmseq.experiment.decodes import DecodeId
from fmseq.experiment.graph import Decode
from fmseq.inference.generator import Generator
from fmseq.inference.model import Model
from fmseq.methods.fmseq import FMSeq
from fmseq.methods.registry import BUILT_IN, method_class
from fmseq.stages import runner
from helpers import plan_of, read_rows, reversal_config, trained, write_rows

DECODE = DecodeId("reverse", "fmseq", "test", "mbr+precision~fp32+time_difference~0.5")


def candidates(config):
    trained(config)
    plan = plan_of(config)
    for job in [*Decode.of_row(plan, DECODE).shards(), Decode.of_row(plan, DECODE)]:
        runner.run(job)
    return read_rows(Decode.of_row(plan, DECODE).folder / "candidates.jsonl")


def decoded(config):
    rows = candidates(config)
    return {row["src"]: [each["text"] for each in row["candidates"]] for row in rows}


def test_fp32_outputs_do_not_change_with_batch_size_row_order_or_references(tmp_path):
    # Half trained, so that its outputs still follow every change in the noise.
    config = reversal_config(tmp_path, rows=600, train={"steps": 150, "keep": "last"})
    expected = decoded(config)
    assert sum(len(set(texts)) > 1 for texts in expected.values()) > len(expected) / 2

    for positions in (1, 700):
        assert decoded(config | {"runtime": {"pass_positions": positions}}) == expected
    rows = read_rows(tmp_path / "test.jsonl")
    random.Random(0).shuffle(rows)
    write_rows(tmp_path / "test.jsonl", rows)
    assert decoded(config) == expected
    write_rows(tmp_path / "test.jsonl", [row | {"trg": "7 " * 5 * index} for index, row in enumerate(rows)])
    assert decoded(config) == expected


@pytest.mark.parametrize(("shard_passes", "shards"), [(40, 3), (1, 64)])
@pytest.mark.slow
def test_a_sharded_decode_equals_an_unsharded_one_to_the_bit(tmp_path, shard_passes, shards):
    config = reversal_config(tmp_path) | {"runtime": {"pass_positions": 700}}
    whole, sharded = candidates(config), merge(config, {"runtime": {"shard_passes": shard_passes}})
    assert [len(Decode.of_row(plan_of(each), DECODE).shards()) for each in (config, sharded)] == [0, shards]
    assert candidates(sharded) == whole


@pytest.mark.parametrize(("positions", "resumes"), [(700, True), (500, False)])
@pytest.mark.slow
def test_a_decode_that_is_cut_off_resumes_unless_its_batches_have_changed(tmp_path, positions, resumes):
    config = reversal_config(tmp_path) | {"runtime": {"pass_positions": positions}}
    with patch.object(FMSeq, "generate", autospec=True, side_effect=FMSeq.generate) as generate:
        trained(config), generate.reset_mock()
        whole, batches = candidates(config), generate.call_count
    real, calls = FMSeq.generate, []

    def stop_at_the_fourth(*arguments):
        calls.append(arguments)
        if len(calls) == 4:
            raise TimeoutError
        return real(*arguments)

    with patch.object(FMSeq, "generate", stop_at_the_fourth):
        with pytest.raises(TimeoutError):
            candidates(config | {"runtime": {"pass_positions": 700}})
        (journal,) = tmp_path.rglob("*.journal")
        journal.write_bytes(journal.read_bytes()[:-20])
        assert candidates(config) == whole
    assert len(calls) - 4 == batches - 2 * resumes
    assert not journal.exists()


def test_a_batch_has_window_lengths_the_beam():
    tokenizer = Tokenizer.fit(TokenizerSettings(kind="words"), "none", [("a", "a")])
    generator = Generator(
        Model.create("transformer", {"width": 12, "layers": 1}, tokenizer), Runtime(pass_positions=64)
    )
    decodes = [{"beam": 1}, {"beam": 8}, {"beam": 8, "search": "sample", "candidates": 2}]
    assert [len(generator.batches(["a"] * 16, generator.model.decoding(each))) for each in decodes] == [1, 8, 2]


def test_every_candidate_counts_its_passes(reverser):
    generator = Generator.load(reverser, Runtime())
    (candidates,) = generator.candidates(["1 2 3"], generator.model.decoding({"steps": 4, "candidates": 3}))
    assert [each["passes"] for each in candidates] == [4, 4, 4]
    assert all(each["score"] <= 0 for each in candidates)


def test_empty_long_and_strange_sources_all_get_an_output(reverser, caplog):
    outputs = fmseq.load(reverser).generate(["", "1 " * 5000, "[SEP] 猫", "4 5 6 7"], candidates=3, truncate=True)
    assert len(outputs) == 4
    assert outputs[-1] == "7 6 5 4"
    assert "1 of 4 sources are longer" in caplog.text
    assert "[SEP] 猫" in outputs[2]
    assert fmseq.load(reverser).generate([]) == []


def test_a_model_that_keeps_no_unseen_symbols_warns_of_them(reverser, caplog):
    model = fmseq.load(reverser)
    model.tokenizer.profile = None
    model.generate(["1 2 3", "猫 1"])
    assert "1 of 2 sources hold symbols" in caplog.text


def test_loading_a_model_leaves_the_callers_random_numbers_alone(reverser):
    state = torch.get_rng_state()
    fmseq.load(reverser).generate(["1 2 3"])
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [
        ("1 2 3", {}, "list of texts"),
        (["1", None], {}, "item 1 is NoneType"),
        (["1"], {"steps": 0}, "steps: Input should be greater"),
        (["1"], {"step": 3}, "step: unknown key; did you mean 'steps'"),
    ],
)
def test_bad_arguments_are_named(reverser, texts, settings, message):
    with pytest.raises(fmseq.UserError, match=message):
        fmseq.load(reverser).generate(texts, **settings)


def test_the_command_writes_a_line_for_each_line(reverser, cli, tmp_path, monkeypatch):
    text = b"\xef\xbb\xbf1 2 3 4\r\n\r\n9 8 7 0 1"
    (tmp_path / "input.txt").write_bytes(text)
    status, output, _ = cli("generate", reverser, tmp_path / "input.txt", "--steps", 4, "--candidates", 5, "--seed", 1)
    first, _, last = output.splitlines()
    assert (status, first, last) == (0, "4 3 2 1", "1 0 7 8 9")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    assert cli("generate", reverser, "--steps", 4, "--candidates", 5, "--seed", 1)[1] == output


def test_blank_and_over_long_lines_get_a_line_each_and_a_warning_with_their_place(reverser, cli, tmp_path):
    lines = ["1 2\u20283\r4", " ", "5 " * MAX_ROW, "6 " * 50, "4 5 6 7"]
    (tmp_path / "input.txt").write_bytes("\n".join(lines).encode("utf-16"))
    status, output, messages = cli("generate", reverser, tmp_path / "input.txt", "--encoding", "utf-16", "--truncate")
    outputs = output.splitlines()
    assert (status, len(outputs), outputs[:2], outputs[-1]) == (0, 5, ["4 3 2 1", ""], "7 6 5 4")
    assert re.search("2 of 5 sources are longer .* truncated; the first is line 3", messages)
    assert outputs == fmseq.load(reverser).generate(iter(lines), truncate=True)


def test_a_compressed_file_is_answered(reverser, cli, tmp_path):
    (tmp_path / "a.zst").write_bytes(pyarrow.compress(b"1 2 3 4\n", "zstd", asbytes=True))
    assert cli("generate", reverser, tmp_path / "a.zst")[:2] == (0, "4 3 2 1\n")


def test_lines_before_a_bad_byte_are_answered(reverser, cli, tmp_path):
    (tmp_path / "input.txt").write_bytes(b"1 2 3 4\n\xff\n5 6\n")
    status, output, messages = cli("generate", reverser, tmp_path / "input.txt", "--set", "time_difference=0.5")
    assert (status, output, "input.txt:2: not UTF-8" in messages) == (1, "4 3 2 1\n", True)


def test_ten_times_the_input_takes_no_more_memory(reverser, tmp_path, monkeypatch):
    monkeypatch.setattr("fmseq.inference.streaming.LINES_AT_ONCE", 100)
    monkeypatch.setattr("fmseq.inference.streaming.READ_BYTES", 4096)

    def peak(times):
        lines = [" ".join(str(number)) + " " * 200 for number in range(200 * times)]
        (tmp_path / "input.txt").write_text("\n".join([*lines, " " * 300_000 * times]))
        with (tmp_path / "output.txt").open("w") as file, redirect_stdout(file):
            tracemalloc.start()
            assert main(["generate", str(reverser), str(tmp_path / "input.txt"), "--steps", "1", "--truncate"]) == 0
            most = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert (tmp_path / "output.txt").read_text().count("\n") == len(lines) + 1
        return most

    peak(1)  # Imports would count.
    assert peak(10) < 1.15 * peak(1)


def test_a_moved_folder_answers_a_pipe_line_by_line_without_the_workflows_packages(reverser, tmp_path):
    shutil.copytree(reverser, tmp_path / "my model")
    absent = ["snakemake", "deepspeed", "datasets", "transformers", "pandas", "pyarrow", "matplotlib"]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); from fmseq.cli import main; sys.exit(main())"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", script, "generate", "my model"], cwd=tmp_path, **pipes) as process:
        for source in ("1 2 3 4", "9 8 7 0 1"):
            print(source, file=process.stdin)
            assert select.select([process.stdout], [], [], 300)[0]
            assert process.stdout.readline() == f"{source[::-1]}\n"
    assert process.returncode == 0


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_method_answers_every_line_with_candidates(name, tmp_path, cli):
    tokenizer = Tokenizer.fit(TokenizerSettings(kind="auto"), "none", [("a b", "b\na")])
    sizes = {"width": 16, "layers": 1, "heads": 2, "embedding": 8, "time_features": 8, "max_length": 16}
    kind = method_class(name)
    model = Model.create(name, {key: sizes[key] for key in sizes if key in kind.Settings.model_fields}, tokenizer)
    model.method.fit(np.arange(1, 5), np.arange(1, 5))
    model.save(tmp_path)
    (tmp_path / "input.txt").write_text("a b\n\n" + "a " * 99 + "\n猫\n")
    steps = ["--steps", 2] * ("steps" in kind.Decoding.model_fields)
    flags = ["--truncate", "--candidates", 3, "--select", "mbr", *steps]
    status, output, _ = cli("generate", tmp_path, tmp_path / "input.txt", *flags)
    assert (status, output.count("\n"), output.split("\n")[1]) == (0, 4, "")


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_model_folder_names_the_file(reverser, tmp_path, name):
    copy = shutil.copytree(reverser, tmp_path / "model")
    (copy / name).write_bytes((copy / name).read_bytes()[:50])
    with pytest.raises(fmseq.UserError, match=f"{name}: damaged"):
        fmseq.load(copy)
    (copy / name).unlink()
    with pytest.raises(fmseq.UserError, match=f"there is no file .*{name}"):
        fmseq.load(copy)


def test_a_model_of_a_later_format_is_refused(reverser, tmp_path):
    config = shutil.copytree(reverser, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format": 99}))
    with pytest.raises(fmseq.UserError, match="upgrade fmseq"):
        fmseq.load(config.parent)
