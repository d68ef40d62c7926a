"""Finding a method by name. Its version is known without importing it, so that planning needs no torch."""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

from fmseq.errors import UserError
from fmseq.files import checksum

# Raise a version when the same settings would now give other weights or outputs: its systems are then rebuilt.
BUILT_IN = {
    "copy": ("fmseq.methods.copy:Copy", 1),
    "fmseq": ("fmseq.methods.fmseq:FMSeq", 1),
    "diffuseq": ("fmseq.methods.diffuseq:DiffuSeq", 1),
    "flowseq-hu": ("fmseq.methods.flowseq_hu:FlowSeq", 1),
    "transformer": ("fmseq.methods.transformer:Transformer", 1),
    "gpt2": ("fmseq.methods.gpt2:Gpt2", 1),
    "levenshtein": ("fmseq.methods.levenshtein:Levenshtein", 1),
}


def method_version(name: str) -> int | str:
    """A built-in method's number, or the checksum of the file that defines `module:Class`."""
    return BUILT_IN[name][1] if name in BUILT_IN else checksum(_source_file(name))


def method_class(name: str) -> Any:
    address = BUILT_IN[name][0] if name in BUILT_IN else name
    source = _source_file(address)
    module, _, attribute = address.partition(":")
    found = getattr(importlib.import_module(module), attribute, None)
    if found is None:
        raise UserError(f"method {name!r}: {source} defines no {attribute}")
    return found


def _source_file(address: str) -> Path:
    module, colon, _ = address.partition(":")
    try:
        spec = importlib.util.find_spec(module) if colon else None
    except (ImportError, ValueError):
        spec = None
    if spec is None or spec.origin is None:
        raise UserError(f"unknown method {address!r}; choose {', '.join(BUILT_IN)} or an importable module:Class")
    return Path(spec.origin)
