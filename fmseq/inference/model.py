"""A method with its tokenizer and config: what a model folder holds, in memory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

from fmseq.core.errors import UserError
from fmseq.core.files import Json, atomic, checksum
from fmseq.core.settings import merge, validate
from fmseq.data.batches import Tokens
from fmseq.data.tokenizers import Tokenizer
from fmseq.inference.model_folder import CONFIG, FILES, NGRAMS, TOKENIZER, WEIGHTS, ModelConfig, verify
from fmseq.methods.common.base import Method
from fmseq.methods.registry import BUILT_IN, method_class, method_file
from fmseq.sampling.language_model import LanguageModel
from fmseq.sampling.settings import DecodeSettings, users_solver

log = logging.getLogger(__name__)


@dataclass
class Model:
    method: Method
    tokenizer: Tokenizer
    config: ModelConfig

    @classmethod
    def create(cls, name: str, settings: Json, tokenizer: Tokenizer) -> "Model":
        """New weights, drawn from torch's global generator."""
        method_type: type[Method] = method_class(name)
        typed = validate(method_type.Settings, settings, "model")
        if tokenizer.features and not method_type.reads_vectors:
            raise UserError(f"the method {name} reads only text, and this task's sources are vectors (data.features)")
        config = ModelConfig(method=name, model=typed.model_dump(), decode=method_type.Decoding().model_dump())
        return cls(method_type(typed, tokenizer.vocabulary), tokenizer, config)

    @classmethod
    def load(cls, folder: Path, trust_code: bool = False) -> "Model":
        config = verify(folder)
        # Training never stores a solver, so somebody has written this one into the folder.
        if (solver := users_solver(config.decode)) and not trust_code:
            raise UserError(
                f"{folder / CONFIG}: its default decode runs the code of the solver {solver}. If you have read and "
                "trust that code, give --trust-code, or trust_code=True in Python"
            )
        if config.method not in BUILT_IN:
            _announce_code(method_file(config.method), folder, trust_code)
        with torch.random.fork_rng(devices=[]):
            model = cls.create(config.method, config.model, Tokenizer.load(folder))
        try:
            safetensors.torch.load_model(model.method, folder / WEIGHTS)
        except RuntimeError:
            raise UserError(f"{folder / WEIGHTS}: damaged, or not the weights that {CONFIG} describes") from None
        if config.search:
            model.method.language_model = LanguageModel.load(folder, config.search)
        return cls(model.method.eval(), model.tokenizer, config)

    def save(self, folder: Path) -> None:
        """`config.json` is written last, so a folder that has it is whole."""
        (folder / CONFIG).unlink(missing_ok=True)
        with atomic(folder / WEIGHTS) as scratch:
            scratch.write_bytes(safetensors.torch.save(_untied(self.method)))
        self.tokenizer.save(folder)
        names = [TOKENIZER, WEIGHTS]
        if language_model := self.method.language_model:
            self.config = self.config.replace(search=language_model.save(folder))
            names.append(NGRAMS)
        checksums = {name: checksum(folder / name) for name in names}
        self.config = self.config.replace(parameters=self.parameters, checksums=checksums)
        self.config.write(folder / CONFIG)

    def decoding(self, values: Json) -> DecodeSettings:
        """The default decode, with `values` over it."""
        settings_class = self.method.Decoding
        merged = merge(self.config.decode, settings_class.implied_by(values), values)
        return validate(settings_class, merged, "decode settings")

    def sources(self, texts: Sequence[str], encoded: Sequence[list[int]], device: torch.device) -> Tokens:
        features = self.tokenizer.features
        return Tokens.of(encoded, device, [features.read(text) for text in texts] if features else [])

    @property
    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.method.parameters())


def _untied(method: Method) -> dict[str, torch.Tensor]:
    """The weights, each under the first of its names. Loading restores the ties."""
    tied = dict(method.named_parameters(remove_duplicate=False)).keys() - dict(method.named_parameters())
    return {name: tensor for name, tensor in method.state_dict().items() if name not in tied}


def _announce_code(file: Path, folder: Path, is_trusted: bool) -> None:
    """Code in a model folder is untrusted, even if that is not the folder that names it."""
    parents = {*file.parents, *file.resolve().parents}
    if not is_trusted and any(all((parent / name).is_file() for name in FILES) for parent in parents):
        raise UserError(
            f"{folder / CONFIG}: its method is the code in {file}, which lies inside a model folder. If you have read "
            "and trust that folder's code, give --trust-code, or trust_code=True in Python"
        )
    log.info("%s: running the method in %s", folder, file)
