"""The package as a user gets it, away from the checkout; and the tutorial, run there."""

import os
import shutil
import site
import subprocess
import sys
import venv

import pytest

import fmseq
from helpers import ROOT, code_in, finish, jobs, read_table, start

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is now."""
    folder = tmp_path_factory.mktemp("repository")
    listed = subprocess.check_output(["git", "ls-files", "-coz", "--exclude-standard"], cwd=ROOT, text=True)
    for name in (name for name in listed.split("\0") if (ROOT / name).is_file()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    identity = "-c user.name=test -c user.email=test@localhost -c commit.gpgsign=false"
    finish(start(["bash", "-ec", f"git init -q; git add .; git {identity} commit -qm all"], folder))
    return folder


def installed(requirement, folder):
    """Runs shell commands in a new environment that has its own fmseq, and borrows all other packages from this one."""
    environment = folder / "an environment"
    venv.create(environment, symlinks=True)
    python, packages = environment / "bin/python", next(environment.glob("lib/*/site-packages"))
    finish(start([sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement]))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    (environment / "bin/snakemake").write_text('#!/bin/sh\nexec python -P -m snakemake "$@"\n')
    (environment / "bin/snakemake").chmod(0o755)

    def shell(script):
        paths = {"PATH": f"{environment / 'bin'}:{os.defpath}", "PYTHONPATH": ""}
        return finish(start(["bash", "-euo", "pipefail", "-c", script], folder, paths))

    assert shell("python -c 'import fmseq; print(fmseq.SNAKEFILE)'").startswith(str(packages))
    return shell


def test_from_a_git_url_the_demo_is_planned(repository, tmp_path):
    shell = installed(f"git+{repository.as_uri()}", tmp_path)
    planned = jobs(shell("fmseq init work; cd work; snakemake -n"))
    assert (planned["demo"], planned["prepare"], planned["report"]) == (1, 1, 1)
    assert (tmp_path / "work/slurm/config.yaml").read_text() == (ROOT / "profiles/slurm/config.yaml").read_text()


def test_from_a_wheel_the_tutorial_runs(repository, tmp_path):
    finish(start([sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository]))
    shell = installed(next(tmp_path.glob("fmseq-*.whl")), tmp_path)
    script = "".join(code_in("tutorial.md", "sh"))
    # At the smallest size, with one table, and with a space in the data's name.
    quick = "mine: {data: pairs.csv, size: tiny}\ntargets: {demo: {g2p: [main]}}\nruntime: {validations: 1}"
    script = script.replace("mine: {data: pairs.csv}", quick).replace("data: pairs.csv", "data: my pairs.csv")
    script = script.replace("\ncat >>", "\ncp pairs.csv 'my pairs.csv'\ncat >>", 1)
    script = script.replace("--out my-model", "--out my-model --budget-minutes 0.05")
    printed = shell(f"{script}\nsnakemake -n demo")

    rows = {row["system"]: row for row in read_table(tmp_path / "my project/results/mine/main.csv")}
    assert (list(rows), rows["copy"]["exact_match"]) == (["copy", "fmseq-fast", "best"], "0")
    assert all(list(tmp_path.glob(f"{folder}/*.whl")) for folder in ("shipped", "my project/shipped"))
    assert int(rows["fmseq-fast"]["updates"]) > 0
    assert "fmseq-fast" in (tmp_path / "my project/results/report.html").read_text()
    assert jobs(printed)["demo"] == 1


def test_init_overwrites_nothing(tmp_path, cli):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/config.yaml").write_text("mine")
    status, _, messages = cli("init", tmp_path)
    assert (status, messages.count("config.yaml is there already")) == (1, 1)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_an_export_installs_in_one_step_and_runs_without_the_rest_of_the_package(reverser, tmp_path, cli):
    assert cli("export", reverser, tmp_path / "shipped")[0] == 0
    venv.create(environment := tmp_path / "service", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    (wheel,) = tmp_path.glob("shipped/*.whl")
    finish(start([*pip, "install", "--constraint", ROOT / "constraints.txt", wheel], tmp_path))
    assert "No broken requirements" in finish(start([*pip, "check"], tmp_path))
    assert sum(path.lstat().st_size for path in environment.rglob("*")) < 250e6

    def run(script, succeeds=True):
        paths = {"PATH": f"{environment / 'bin'}:{os.defpath}", "PYTHONPATH": ""}
        return finish(start(["bash", "-ec", script], tmp_path, paths), succeeds)

    printed = run("fmseq --version; echo 1 2 3 4 | fmseq generate shipped; echo 1 2 | fmseq generate shipped --json")
    assert printed.startswith(f'fmseq {fmseq.__version__}\n4 3 2 1\n{{"text": ')
    assert "a plain install of fmseq has all" in run("fmseq train --pairs a.csv --out b", succeeds=False)
