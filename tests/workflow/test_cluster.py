"""The SLURM profile on a real SLURM. Jobs are slow to start and to be seen to end, so each test has few.

FMSEQ_TEST_CLUSTER names a program with the commands `up`, `run COMMAND...` and `down`. Its cluster has two nodes
with four GPUs each, which need not be real, and a partition `urgent` whose jobs preempt those of the default one.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import time
import warnings
from unittest.mock import patch

import pytest
import yaml

from fmseq.core.settings import merge
from helpers import (
    ROOT,
    changed,
    finish,
    read_table,
    reversal_config,
    snakemake_command,
    start,
    trained,
    wait_until,
)

pytestmark = pytest.mark.slow

MODEL = "results/reverse/models/fmseq"
TWO_NODES = {"gres": "gpu:1", "nodes": 2, "tasks": 2, "tasks_per_gpu": 0, "mpi": "srun"}


@pytest.fixture(scope="module")
def slurm():
    """The start of a command that runs on the login node."""
    if not (program := os.environ.get("FMSEQ_TEST_CLUSTER")):
        pytest.skip("needs a SLURM cluster, and FMSEQ_TEST_CLUSTER is not set")
    with patch.dict(os.environ, TEST_CLUSTER=f"fmseq-tests-{os.getpid()}", BARE_SRUN="1"):
        subprocess.run([program, "up"], check=True)
        yield [program, "run"]
        subprocess.run([program, "down"], check=True)


class Site:
    """A user's folder on the cluster, with the project's profiles."""

    def __init__(self, folder, slurm):
        self.folder, self.slurm, self.started = folder, slurm, []
        ours = "{results: results, runtime: {allow_cpu: true}, systems: {fmseq: {method: 'faulty:Faulty'}}}"
        self.config = changed(reversal_config(folder), ours)
        shutil.copytree(ROOT / "profiles", folder / "profiles")
        (folder / "slurm").symlink_to("profiles/slurm")
        self.profile = yaml.safe_load((folder / "slurm/config.yaml").read_text())
        self.profile |= {"slurm-init-seconds-before-status-checks": 2, "seconds-between-status-checks": 2}
        self.profile |= {"latency-wait": 2}
        self.profile["set-resources"]["train"] |= {"cpus_per_gpu": 1, "mem_mb_per_gpu": 3000}
        # Sums round differently on more threads than the one that this process trains with.
        self.profile["set-threads"] = {"train": 1}

    def start(self, target, **orders):
        (self.folder / "slurm/config.yaml").write_text(yaml.safe_dump(self.profile))
        command = snakemake_command(self.folder, self.config, target, "--profile", "slurm")
        self.started.append(start([*self.slurm, *command], self.folder, orders))
        return self.started[-1]

    def run(self, *command):
        return finish(start([*self.slurm, *command], self.folder))

    def jobs(self):
        """What SLURM knows of this folder's jobs, oldest first."""
        lines = self.run("scontrol", "show", "job", "--oneliner").splitlines()
        jobs = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]
        return [job for job in jobs if job.get("WorkDir") == str(self.folder)]

    def output(self):
        return "".join(path.read_text() for path in self.folder.glob(".snakemake/slurm_logs/**/*.log"))

    def wait_for_hold(self):
        wait_until(lambda: (self.folder / "holding").exists() or self.started[-1].poll() is not None)
        (self.folder / "holding").unlink()

    def has_unbroken_weights(self):
        unbroken = trained(self.config, {"results": str(self.folder / "unbroken")}) / "model.safetensors"
        return (self.folder / MODEL / "model.safetensors").read_bytes() == unbroken.read_bytes()


@pytest.fixture
def site(tmp_path, slurm):
    yield (site := Site(tmp_path, slurm))
    for process in site.started:
        process.kill()
    site.run("scancel", "--me")


def test_all_trains_on_two_nodes_and_ends_in_the_report(site):
    site.run("scontrol", "create", "PartitionName=all", "Nodes=n1,n2")
    site.profile["default-resources"]["slurm_partition"] = "all"
    site.profile["set-resources"]["train"] = TWO_NODES | {"cpus_per_task": 1, "mem_mb": 4000, "runtime": "10m"}
    site.config = merge(
        site.config,
        {"targets": {"all": {"reverse": ["main"]}}, "only": {"tasks": ["reverse"]}, "runtime": {"shard_passes": 50}},
        {"tasks": {"reverse": {"overrides": {"fmseq": {"decodes": {"mbr": {"grid": {"steps": [10]}, "tune": {}}}}}}}},
        {"tables": {"main": ["copy/source", "fmseq/mbr"]}},
    )
    printed = finish(site.start("all"))
    assert "2 ranks, DeepSpeed ZeRO 1" in read_table(site.folder / "results/reverse/main.csv")[-1]["hardware"]
    assert "2 ranks, DeepSpeed ZeRO 1" in (site.folder / "results/report.html").read_text()
    jobs = site.jobs()
    assert {job["Partition"] for job in jobs} == {"all"}
    # The profile tries a failed job again. One such try is allowed, and its output is shown.
    assert len(jobs) <= 6, site.output()
    if len(jobs) == 6:
        warnings.warn(f"a job was tried twice:\n{printed}\n{site.output()}", stacklevel=1)
    completed = [job for job in jobs if job["JobState"] == "COMPLETED"]
    trainings = [job for job in jobs if job["Comment"].startswith("rule_train")]
    asked = {(job["NodeList"], job["TresPerNode"], job["TimeLimit"]) for job in trainings}
    assert asked == {("n[1-2]", "gres:gpu:1", "00:10:00")}
    # The choice of `best`, two shards of the decode, and the timing.
    others = [(job["TresPerJob"], job["NumCPUs"]) for job in completed if job not in trainings]
    assert others == [("gres:gpu:1", "4")] * 4, printed

    site.profile["set-resources"]["train"] = {"gpu": 2}
    assert "Nothing to be done" in finish(site.start("all"))


def test_a_run_outlasts_its_retries_while_it_makes_progress_and_survives_preemption(site):
    site.profile["retries"] = 0
    snakemake = site.start(f"{MODEL}/config.json", HOLD_AT_STEP="20", DIE_AT_STEP="40")
    site.wait_for_hold()
    site.run(
        "sbatch", "--wait", "-p", "urgent", "-N", "2", "--exclusive", "--chdir=/", "-o", "/dev/null", "--wrap=true"
    )
    (site.folder / "carry-on").touch()
    # SLURM holds a requeued job back for two minutes.
    site.run("scontrol", "update", f"JobId={site.jobs()[0]['JobId']}", "StartTime=now")
    finish(snakemake)
    assert [(job["Restarts"], job["JobState"]) for job in site.jobs()] == [("1", "FAILED"), ("0", "COMPLETED")]
    assert site.has_unbroken_weights()


def test_a_permanent_error_stops_and_the_other_jobs_finish(site):
    site.profile["retries"] = 1
    site.config["tasks"]["reverse"]["systems"] = ["copy", "fmseq"]
    printed = finish(site.start("results/reverse/main.csv", FAIL_AT_STEP="0"), succeeds=False)
    assert [job["JobState"] for job in site.jobs()] == ["FAILED"] * 2, printed
    asked = [site.jobs()[0][name] for name in ("TresPerJob", "NumCPUs", "MinMemoryNode")]
    assert asked == ["gres:gpu:1", "1", "3000M"]
    assert "a permanent fault" in (site.folder / "results/reverse/logs/fmseq/train.log").read_text()
    assert (site.folder / "results/reverse/decodes/copy/test/source/scores.json").exists()


def test_only_one_trainer_writes_when_snakemake_is_killed_and_run_again(site):
    first = site.start(f"{MODEL}/config.json", HOLD_AT_STEP="20")
    site.wait_for_hold()
    os.kill(first.pid, signal.SIGKILL)
    site.run(*snakemake_command(site.folder, site.config, "--unlock"))
    second = site.start(f"{MODEL}/config.json")
    wait_until(lambda: "another process is training" in site.output())
    (site.folder / "carry-on").touch()
    finish(second)
    assert "resuming" not in site.output()
    assert json.loads((site.folder / MODEL / "config.json").read_text())["updates"] == 60
    assert site.has_unbroken_weights()


def test_a_workflow_outlasts_a_failing_squeue_and_a_killed_decode_resumes(site):
    """FMSEQ_OUTAGE_SECONDS makes the outage longer."""
    squeue = site.folder / "bin/squeue"
    squeue.parent.mkdir()
    squeue.write_text(f'#!/bin/sh\n[ -e outage ] && echo >> failures && exit 1\nexec {shutil.which("squeue")} "$@"\n')
    squeue.chmod(0o755)
    site.profile["retries"] = 0
    site.config["runtime"]["pass_positions"] = 100
    decode = "results/reverse/decodes/fmseq/test/single+time_difference~0"
    orders = {"HOLD_AT_STEP": "20", "DIE_AT_BATCH": "3", "PATH": f"{squeue.parent}:{os.environ['PATH']}"}
    snakemake = site.start(f"{decode}/candidates.jsonl", **orders)
    site.wait_for_hold()
    (site.folder / "outage").touch()
    (site.folder / "carry-on").touch()
    wait_until((site.folder / "failures").exists)
    time.sleep(float(os.environ.get("FMSEQ_OUTAGE_SECONDS", 2)))
    (site.folder / "outage").unlink()
    assert "squeue failed" in finish(snakemake)
    assert [job["JobState"] for job in site.jobs()] == ["COMPLETED", "FAILED", "COMPLETED"]
    assert "resuming after batch 2" in (site.folder / decode.replace("decodes", "logs") / "decode.log").read_text()


def test_a_cancelled_job_is_noticed_where_slurm_forgets_ended_jobs_at_once(site):
    """sacct reports the first try as cancelled. At the second, it has no accounting database."""
    sbatch, scontrol, squeue = map(shutil.which, ("sbatch", "scontrol", "squeue"))
    scripts = {
        "sbatch": f'job=$({sbatch} --hold "$@") && scancel "$job" && echo "$job" | tee -a submitted',
        "scontrol": f'{scontrol} "$@" | sed "s/^MinJobAge.*/MinJobAge = 2 sec/"',
        "squeue": f'{squeue} "$@" | sed /CANCELLED/d',
        "sacct": '[ "$(wc -l < submitted)" = 1 ] && echo "$(cat submitted)|CANCELLED by 1000"',
    }
    (programs := site.folder / "bin").mkdir()
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    site.profile["retries"] = 1
    finish(site.start(f"{MODEL}/config.json", PATH=f"{programs}:{os.environ['PATH']}"), succeeds=False)
    assert [job["JobState"] for job in site.jobs()] == ["CANCELLED"] * 2
