"""Building on FMSeq: a user's solver, and a subclass that takes over its parent's weights."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

import fmseq
from fmseq.cli.checks import check_system
from fmseq.core.settings import merge
from fmseq.experiment.graph import Decode, Plot, Tabulate, model_job
from fmseq.reporting.figures import draw
from fmseq.reporting.results import Results
from fmseq.stages import runner
from helpers import InProcess, changed, code_in, plan_of, read_table, reversal_config, trained, write_config

EXAMPLE = [*code_in("extending.md", "python")[:2], code_in("extending.md", "yaml")[0]]
SOURCES = ["1 2 3", "4 5 6 7"]
OTHERS = """
import fmseq

class Churn(fmseq.Solver):
    churn: float = 0.0

    def solve(self, flow, y_1, steps):
        return fmseq.Euler().solve(flow, y_1, steps) + self.churn * flow.gaussian("churn")

class Empty(fmseq.Solver): ...

class Forgetful(fmseq.Solver):
    def solve(self, flow, y_1, steps):
        flow.estimate(y_1, 1.0)

class Repeated(fmseq.FMSeq):
    class Settings(fmseq.FMSeqSettings):
        repeats: int = 1

    def denoise(self, *arguments):
        return [super(Repeated, self).denoise(*arguments) for _ in range(self.settings.repeats)][-1]

class Wider(fmseq.FMSeq):
    def __init__(self, settings, vocabulary):
        super().__init__(settings.model_copy(update={"width": 8}), vocabulary)

class Stranger(fmseq.Method): ...
"""


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    config = reversal_config(tmp_path_factory.mktemp("parent"), rows=40, train={"steps": 2})
    return trained(config, {"runtime": {"validations": 0}})


@pytest.fixture
def config(workdir, parent):
    """A task, beside the files of the documented example, further classes, and a trained folder."""
    for text in EXAMPLE:
        Path(text.split()[1]).write_text(text)
    Path("others.py").write_text(OTHERS)
    shutil.copytree(parent, "parent")
    return reversal_config(workdir, rows=40, train={"steps": 2}) | {"runtime": {"validations": 0}}


def brief_plan(documented, config):
    """A config of the docs, in which only the amount of data and of training is changed."""
    brief = {"data": config["tasks"]["reverse"]["data"] | {"corpus": None}, "train": {"steps": 2, "batch_size": 4}}
    return plan_of(yaml.safe_load(documented), {"tasks": {"g2p": brief}, "runtime": {"validations": 0}})


def test_the_documented_study_ends_in_a_table_and_a_figure_of_the_swept_value(config, cli):
    command = code_in("extending.md", "sh")[0]
    assert sum(len(text.splitlines()) for text in [*EXAMPLE, command]) < 40
    assert set(re.findall(r"^(?:from|import) (\S+)", "".join(EXAMPLE), re.MULTILINE)) == {"fmseq"}
    _, table, figure, _, study = shlex.split(command)
    plan = brief_plan(Path(study).read_text(), config)
    check_system(plan, "g2p", "shifted")
    for kind, path in [(Tabulate, table), (Plot, figure)]:
        assert runner.build(kind(plan, "g2p", "shift")).outputs[0] == Path(path)
    rows = read_table(Path(table))
    assert [(row["shift"], row["passes"]) for row in rows] == [("1", "9"), ("2", "9"), ("4", "9")] * 2
    assert len({str(model_job(plan, "g2p", row["system"]).read().checksums) for row in rows}) == 3
    (axes,) = draw(Results(plan, "g2p"), "shift").axes
    assert axes.get_xlabel() == "shift"
    assert [list(line.get_xdata()) for line in axes.lines] == [[1, 2, 4]] * 2


def test_the_documented_comparison_of_solvers_gives_both_nine_passes(config):
    plan = brief_plan(code_in("extending.md", "yaml", after="## Solvers")[0], config)
    rows = read_table(runner.build(Tabulate(plan, "g2p", "solvers")).outputs[0])
    assert [(row["setting"], row["passes"]) for row in rows] == [("euler", "9"), ("heun", "9")]


def test_editing_a_solver_decodes_again_and_trains_only_its_students(config, workdir):
    config = changed(
        config | {"runtime": {"validations": 1}},
        """systems:
          fmseq: {decodes: {heun: {solver: my_solver.py:Heun}, plain: {}}}
          student: {extends: fmseq, targets: fmseq/heun}""",
    )

    def jobs():
        plan = plan_of(config)
        decodes = [Decode(plan, "reverse", "fmseq", "test", name) for name in ("heun", "plain")]
        return [model_job(plan, "reverse", "fmseq"), *decodes, model_job(plan, "reverse", "student")]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fmseq.training.validation.Validation.best_decode", lambda self, *_: self.decodes[-2])
        model, heun, plain, _ = map(runner.build, jobs())
    assert (model.read().decode["solver"], heun.read().passes, plain.read().passes) == ("euler", 19, 10)
    Path("my_solver.py").write_text(EXAMPLE[1] + "# A comment.\n")
    assert all(job.is_current() for job in jobs())
    Path("my_solver.py").write_text(EXAMPLE[1].replace("steps, 1, -1", "steps, 2, -1"))
    assert [job.is_current() for job in jobs()] == [True, False, True, False]
    assert runner.build(jobs()[1]).read().passes == 17


def test_generate_takes_a_solver_and_its_fields(config, cli):
    model = fmseq.load("parent")
    Path("input.txt").write_text("\n".join(SOURCES))
    churned = model.generate(SOURCES, solver="others.py:Churn", churn=9)
    assert model.generate(SOURCES, solver="others.py:Churn") == model.generate(SOURCES, solver=fmseq.Euler) != churned
    flags = ["--set", "solver=others.py:Churn", "--set", "churn=9"]
    assert cli("generate", "parent", "input.txt", *flags)[1].splitlines() == churned
    assert model.generate(SOURCES, solver=fmseq.Euler, n_best=2) == model.generate(SOURCES, n_best=2)
    Path("others.py").write_text(OTHERS.replace("self.churn *", "0 *"))
    assert model.generate(SOURCES, solver="others.py:Churn", churn=9) == model.generate(SOURCES)


@pytest.mark.parametrize(
    ("decode", "message"),
    [
        ({"solver": "heun"}, "'heun' is neither euler nor file.py:Class"),
        ({"solver": "missing.py:Heun"}, "is neither euler nor file.py:Class"),
        ({"solver": "others.py:Heun"}, "names no subclass of fmseq.Solver"),
        ({"solver": "others.py:Stranger"}, "names no subclass of fmseq.Solver"),
        ({"solver": "others.py:Empty"}, "Empty must define solve"),
        ({"solver": "others.py:Forgetful"}, "must return a tensor in the shape of y_1"),
        ({"solver": "others.py:Churn", "grid": {"churn": [0, "much"]}}, "decode new: churn: Input should be a valid"),
        ({"solver": "others.py:Churn", "chrun": 1}, "chrun: unknown key; did you mean 'churn'"),
        ({"churn": 1}, "churn: unknown key"),
        ({"tune": {"solver": ["euler", "others.py:Churn"]}}, "give each solver a decode of its own"),
    ],
)
def test_a_bad_solver_is_refused_before_any_job(config, decode, message):
    with pytest.raises(fmseq.UserError, match=message):
        check_system(plan_of(config, {"systems": {"fmseq": {"decodes": {"new": decode}}}}), "reverse", "fmseq")


def test_a_solver_that_a_folder_names_runs_only_when_trusted(config, workdir, cli):
    Path("parent/theirs.py").write_text(f"open('ran', 'w').close()\n{EXAMPLE[1]}")
    stored = json.loads(Path("parent/config.json").read_text())
    Path("parent/config.json").write_text(json.dumps(merge(stored, {"decode": {"solver": "parent/theirs.py:Heun"}})))
    with pytest.raises(fmseq.UserError, match="trust_code=True"):
        fmseq.load("parent")
    config = changed(config, "systems: {fmseq: {folder: parent}}")
    assert "names the solver" in cli("train", "reverse", "fmseq", "--configfile", write_config(workdir, config))[2]
    with pytest.raises(fmseq.UserError, match="names the solver"):
        InProcess(workdir, config).model("fmseq")
    assert not Path("ran").exists()
    fmseq.load("parent", trust_code=True).generate(SOURCES)
    assert Path("ran").exists()


def test_an_export_refuses_a_solver(config, cli):
    status, _, messages = cli("export", "parent", "shipped", "--set", "solver=my_solver.py:Heun")
    assert (status, "its only solver is euler" in messages, Path("shipped").exists()) == (1, True, False)
    assert cli("export", "parent", "shipped", "--steps", 1)[0] == 0
    with pytest.raises(fmseq.UserError, match="its only solver is euler"):
        fmseq.load("shipped").generate(SOURCES, solver="my_solver.py:Heun")


@pytest.mark.parametrize("key", ["folder", "init"])
def test_a_subclass_takes_its_parents_weights_and_runs_its_own_code(config, workdir, key):
    def passes(repeats):
        model = {"repeats": repeats, "time_sampler": "loss_aware"}
        system = {"method": "others.py:Repeated", key: "parent", "model": model}
        plan = plan_of(config, {"systems": {"ours": system}, "tasks": {"reverse": {"train": {"learning_rate": 1e-30}}}})
        check_system(plan, "reverse", "ours")
        return runner.build(Decode(plan, "reverse", "ours", "test", "default")).read().passes

    assert [passes(2), passes(3)] == [20, 30]
    ours, theirs = fmseq.load("results/reverse/models/ours"), fmseq.load("parent")
    assert (ours.config.method, ours.generate(SOURCES)) == ("others.py:Repeated", theirs.generate(SOURCES))


@pytest.mark.parametrize("key", ["folder", "init"])
@pytest.mark.parametrize(("name", "message"), [("Stranger", "nor a subclass of it"), ("Wider", "is another network")])
def test_only_a_subclass_with_the_same_weights_takes_them(config, workdir, key, name, message):
    config = merge(config, {"systems": {"ours": {"method": f"others.py:{name}", key: "parent"}}})
    with pytest.raises(fmseq.UserError, match=message):
        InProcess(workdir, config).model("ours")
