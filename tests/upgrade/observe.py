"""What a release shows of itself. `record.py` stores it, and the tests hold today's code to it."""

import argparse
import json
import re
from unittest.mock import patch

from safetensors.torch import load_file

import fmseq
from fmseq.cli import main
from fmseq.data import settings as data
from fmseq.data.downloads.sources import Corpus, Source
from fmseq.experiment import config as experiment
from fmseq.experiment import targets
from fmseq.methods.registry import BUILT_IN, method_class
from fmseq.reporting.tables import columns_of
from fmseq.training import settings as training
from helpers import ROOT, plan_of, read_rows, reversal_config, trained

SOURCES = ["1 2 3", "9 0 4 4 7", "5 8 6 2 0 1"]


def method(name, folder):
    """Forty steps at size `tiny`. A large epsilon keeps Adam from magnifying another CPU's rounding."""
    train = {"steps": 40, "epsilon": 1e-3, "precision": "fp32"}
    model = trained(
        reversal_config(folder, train=train, model={"frames": 4, "ngram_order": 0}),
        {"runtime": {"validations": 0}},
        system=name,
    )
    log = read_rows(model / "metrics.jsonl") if name != "copy" else []
    generator = fmseq.load(model)
    limit = {"max_new_tokens": 6} if "max_new_tokens" in generator.model.method.Decoding.model_fields else {}
    decodes = [generator.model.decoding({"precision": "fp32", "candidates": count} | limit) for count in (1, 2)]
    candidates = [each for decode in decodes for row in generator.candidates(SOURCES, decode) for each in row]
    return {
        "weights": {key: list(each.shape) for key, each in load_file(model / "model.safetensors").items()},
        "losses": [row["loss"] for row in log if "loss" in row][:8],
        "outputs": [[each["text"], each["passes"]] for each in candidates],
        "scores": [each["score"] or 0 for each in candidates],
    }


def interface():
    """Every name that a user's program may hold, by kind."""
    kinds = [experiment.Config, experiment.Task, experiment.System, experiment.Override, experiment.Layer]
    kinds += [experiment.Runtime, experiment.Only, experiment.TrainingGrid, Corpus, Source]
    kinds += [training.TrainSettings, data.DataSettings, data.TokenizerSettings]
    found = {f"keys of {kind.__name__}": list(kind.model_fields) for kind in kinds}
    found["keys of Decode"] = list(experiment.NamedDecode.model_fields)
    for name in BUILT_IN:
        found[f"model keys of {name}"] = list(method_class(name).Settings.model_fields)
        found[f"decode keys of {name}"] = list(method_class(name).Decoding.model_fields)
    found["fmseq"] = fmseq.__all__
    for name in (name for name in fmseq.__all__ if isinstance(getattr(fmseq, name), type)):
        ours = [kind for kind in getattr(fmseq, name).__mro__ if kind.__module__.startswith("fmseq")]
        members = {each for kind in ours for each in [*vars(kind), *getattr(kind, "__annotations__", {})]}
        found[f"fmseq.{name}"] = [each for each in members if not each.startswith(("_", "model_"))]
    plan = plan_of()
    found |= {name: list(getattr(plan.config, name)) for name in ("sizes", "systems", "tasks", "tables", "figures")}
    found |= {f"columns of {table}": columns_of(table) for table in plan.config.tables}
    found["targets"] = list(targets.named_targets(plan))
    found["configs"] = [path.name for path in (ROOT / "config").glob("*.yaml")]
    return {kind: sorted(names) for kind, names in (found | _flags()).items()}


def _flags():
    with patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit) as parse:
        try:
            main([])
        except SystemExit:
            (commands,) = parse.call_args.args[0]._subparsers._group_actions
    return {
        f"fmseq {name}": list(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", parser.format_usage())))
        for name, parser in commands.choices.items()
        if not name.startswith("_")
    }


def stored(name):
    return json.loads((ROOT / "tests" / "upgrade" / name).read_text())
