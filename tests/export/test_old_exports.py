"""The exports that release 2832bcf wrote still load, and give the texts that they gave then."""

import json
import tarfile
from pathlib import Path

import pytest

import fmseq


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old-exports")
    with tarfile.open(Path(__file__).with_name("exports-2832bcf.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("name", ["fast", "ctc", "flow", "editor", "heads", "t5", "ctranslate2"])
def test_an_old_export_gives_the_same_texts(exports, name):
    expected = json.loads((exports / name / "expected.json").read_text())
    generator = fmseq.load(exports / name)
    # That release cut a search's output at the longest training target's length. The default limit is now higher.
    limit = generator.config.shapes.target_limit
    same_limit = {"max_new_tokens": limit} if limit else {}
    for case in expected["cases"]:
        assert len(set(case["texts"])) > 1
        assert generator.generate(expected["sources"], truncate=True, **case["decode"], **same_limit) == case["texts"]
