"""A new model for a task, and the engine that trains it on this job's hardware."""

from dataclasses import replace

import torch

from fmseq.data.store import TokenStore
from fmseq.data.tokenizers import Tokenizer
from fmseq.experiments.plan import Plan
from fmseq.hardware import Hardware
from fmseq.model import Model
from fmseq.training.deepspeed_engine import DeepSpeedEngine
from fmseq.training.engine import Engine
from fmseq.training.team import Team


def new_model(plan: Plan, task: str, system: str) -> tuple[Model, TokenStore]:
    """The same weights on every rank."""
    recipe, tokens = plan.recipe(task, system), plan.tokens(task, system).folder
    torch.manual_seed(recipe.train.seed)
    model, store = Model.create(recipe.method, recipe.model, Tokenizer.load(tokens)), TokenStore(tokens)
    model.method.fit(store.source_lengths, store.target_lengths)
    return model, store


def hardware_for(plan: Plan, task: str, system: str) -> Hardware:
    """Unless the config sets the size of a pass, it is the one that a pilot found on the same hardware."""
    hardware = Hardware.detect(plan.recipe(task, system).train.precision, plan.config.runtime)
    pilot = plan.pilot(task, system)
    if not plan.config.runtime.pass_positions and pilot.is_current() and pilot.read()["hardware"] == str(hardware):
        return replace(hardware, pass_positions=pilot.read()["pass_positions"])
    return hardware


def new_engine(
    plan: Plan, task: str, system: str, model: Model, store: TokenStore, hardware: Hardware, team: Team
) -> Engine:
    settings = plan.recipe(task, system).train
    if team.size == 1:
        return Engine(model.method, store, settings, hardware)
    return DeepSpeedEngine(model.method, store, settings, hardware, team, plan.config.runtime.zero)
