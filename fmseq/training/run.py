"""One training, from its spec and its files to a finished model in its run folder."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fmseq.core.errors import UserError
from fmseq.core.files import Json, checksum, read_record, write_record
from fmseq.core.hardware import Hardware
from fmseq.core.runtime import Runtime
from fmseq.data.pairs import Pair
from fmseq.data.store import TokenStore, save_store
from fmseq.data.tokenizers import Tokenizer
from fmseq.data.word_alignment import write_links
from fmseq.inference import model_folder
from fmseq.inference.model import Model
from fmseq.inference.model_folder import TOKENIZER, ModelConfig
from fmseq.methods.common.base import Method
from fmseq.methods.registry import ancestor
from fmseq.training.budget import seconds_per_step, with_timed_steps
from fmseq.training.memory import halved_file
from fmseq.training.network import Network, fit, new_engine, require_same_shapes
from fmseq.training.process_group import ProcessGroup
from fmseq.training.run_folder import FINAL, NETWORK, OWN_STORE
from fmseq.training.settings import TrainSettings
from fmseq.training.specs import LOCAL, TrainSpec
from fmseq.training.trainer import train_model
from fmseq.training.truncation import whole_pairs
from fmseq.training.validation import Validation

log = logging.getLogger(__name__)

LINKS = "links.bin"


@dataclass(frozen=True)
class TrainingRun:
    spec: TrainSpec
    name: str
    folder: Path
    network: Network
    training_set: Path
    """The token store that it trains on, which may hold a teacher's outputs."""
    pairs: Callable[[], Iterable[Pair]]
    """The texts of that store."""
    validation: Callable[[], Validation]
    describe: Callable[[ModelConfig], ModelConfig]
    """Completes the finished model's config."""
    links: Path | None = None
    start: Path | None = None
    """The model folder under `init`."""
    teacher: Path | None = None
    cost_of: Network | None = None

    def begin(self) -> None:
        """Keep the tokenizer and the network's settings with the run, as its checkpoints fit no others.

        The pairs are tokenised again if the shared store has another tokenizer, as it may after an upgrade.
        """
        if not (self.folder / TOKENIZER).exists():
            Tokenizer.load(self.start if self.start and self.spec.init != LOCAL else self.training_set).save(
                self.folder
            )
        tokenizer = Tokenizer.load(self.folder)
        if tokenizer.state != Tokenizer.load(self.training_set).state:
            save_store(self.folder / OWN_STORE, tokenizer, self.pairs(), TokenStore(self.training_set).noise_keys)
            if self.links:
                write_links(TokenStore(self.folder / OWN_STORE), self.folder / OWN_STORE / LINKS)
        if not (self.folder / NETWORK).exists():
            inherited = model_folder.read_config(self.start).model if self.start else {}
            settings = self.network.settings | {key: inherited[key] for key in self.spec.inherited if key in inherited}
            write_record(self.folder / NETWORK, {"model": settings})

    def train(self, group: ProcessGroup, hardware: Hardware, runtime: Runtime) -> None:
        """Run one rank. The caller holds the folder's lock."""
        if validation := self.spec.validation:
            rows = validation.rows or runtime.validation_rows
            runtime = runtime.model_copy(update={"validations": validation.count, "validation_rows": rows})
        if self.spec.is_heads:  # They change no text, so there is nothing to validate.
            runtime = runtime.model_copy(update={"validations": 0})
        store = self._without_long_pairs(self._store())
        settings = self._train_settings(store, group, hardware, runtime)
        model = self._starting_point(store)
        if not (self.spec.trains and model.parameters):
            model.config = self.describe(model.config)
            model.save(self.folder / FINAL)
            return
        engine = new_engine(model.method, store, settings, hardware, group, runtime.zero)
        engine = engine.with_teacher(self._teacher())
        train_model(model, engine, self.validation(), runtime, self.name, self.folder, self.describe)

    def _store(self) -> TokenStore:
        if Tokenizer.load(self.folder).state == Tokenizer.load(self.training_set).state:
            return TokenStore(self.training_set, self.links)
        return TokenStore(self.folder / OWN_STORE, self.links and self.folder / OWN_STORE / LINKS)

    def _without_long_pairs(self, store: TokenStore) -> TokenStore:
        """A pair with a cut target would teach the model to stop early. Only a limit that the user set cuts pairs."""
        profile = Tokenizer.load(self.folder).profile
        if not (profile and self.spec.trains and ("model.max_length" in self.spec.auto or self.spec.init == LOCAL)):
            return store
        limit = self._settings().get("max_length")
        if not isinstance(limit, int) or 2 * max(store.source_lengths.max(), store.target_lengths.max()) < limit - 10:
            return store
        method = self.network.new_model(self._settings(), store).method
        fits = whole_pairs(method, store.source_lengths, store.target_lengths, profile.in_order)
        if not fits.any():
            raise UserError(f"{self.name}: every training pair is longer than {limit:,} tokens; raise model.max_length")
        if not fits.all():
            log.warning(
                "%s: %d of %d training pairs are longer than %d tokens, and are left out (model.max_length)",
                *(self.name, np.sum(~fits), len(store), limit),
            )
        return store.subset(np.flatnonzero(fits))

    def _train_settings(
        self, store: TokenStore, group: ProcessGroup, hardware: Hardware, runtime: Runtime
    ) -> TrainSettings:
        """The training settings, with the `steps` that the budget buys."""
        settings = with_batch_limit(self.spec.train, self.spec.cpu_batch_size, hardware)
        if not (settings.minutes or self.cost_of):
            return settings.model_copy(update={"steps": self.network.steps(store)})

        def affordable() -> float:
            method = self.network.new_model(self._settings(), store).method
            own = new_engine(method, store, settings, hardware, group, runtime.zero).with_teacher(self._teacher())
            own.remembering_in(halved_file(self.folder))
            if not self.cost_of:
                steps = 60 * (settings.minutes or 0) / seconds_per_step([own])[0]
                return min(steps, settings.steps_on(len(store))) if settings.epochs else steps
            network, train = self.cost_of, self.cost_of.spec.train
            its_hardware = replace(Hardware.detect(train.precision, runtime), pass_positions=hardware.pass_positions)
            other = new_engine(network.new_model().method, network.store, train, its_hardware, group, runtime.zero)
            other.remembering_in(halved_file(self.folder, "cost-of"))
            own_seconds, other_seconds = seconds_per_step([own, other])
            return other_seconds * network.steps() / own_seconds

        return with_timed_steps(settings, self.folder, group, affordable)

    def _settings(self) -> Json:
        return dict(read_record(self.folder / NETWORK)["model"])

    def _starting_point(self, store: TokenStore) -> Model:
        model = self.network.new_model(self._settings(), store)
        if not self.start:
            return model
        place = f"config for {self.name}: init: {self.start}"
        if self.spec.init == LOCAL:
            ancestor(self.spec.method, model_folder.read_config(self.start).method, place)
        start = Model.load(self.start, trust_code=True)  # The config itself names its method, or a subclass of it.
        weights = start.method.extended(model.tokenizer.vocabulary)
        require_same_shapes(model.method, weights, place)
        model.method.load_state_dict(weights.state_dict(), strict=False)
        # A later stage keeps what its start fitted to the same task, such as the window that its noise fills.
        if self.spec.init == LOCAL:
            fit(model.method, store)
            model.method.load_state_dict(dict(weights.named_parameters()), strict=False)  # Fitting may have set some.
        if self.spec.is_heads:
            model.config = model.config.replace(decode=start.config.decode)
        return model

    def _teacher(self) -> Method | None:
        if not self.teacher:
            return None
        if checksum(self.teacher / TOKENIZER) != checksum(self.folder / TOKENIZER):
            raise UserError(f"config for {self.name}: teacher: {self.spec.teacher} has another tokenizer")
        return Model.load(self.teacher, trust_code=True).method


def with_batch_limit(settings: TrainSettings, cpu_batch_size: int | None, hardware: Hardware) -> TrainSettings:
    """A rehearsal on CPUs takes smaller batches."""
    if not cpu_batch_size or hardware.device.type != "cpu":
        return settings
    return settings.model_copy(update={"batch_size": min(settings.batch_size, cpu_batch_size)})
