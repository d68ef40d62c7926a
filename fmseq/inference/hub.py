"""Finding the folder that a user names: on this machine, or on the Hugging Face Hub."""

import os
import re
from pathlib import Path

from fmseq.core.errors import UserError, first_line
from fmseq.core.settings import NAME
from fmseq.inference.export_folder import is_exported, method_of
from fmseq.methods.registry import BUILT_IN

# Data only. CTranslate2's `model.bin` is its own format, not a pickle.
DOWNLOADED = ["*.json", "*.npz", "*.onnx", "*.safetensors", "model.bin"]


def locate(name: str | os.PathLike[str]) -> Path:
    """`owner/model` is a Hub id unless `owner` exists here, so that a mistyped path is not sent there."""
    path = Path(name)
    if not (isinstance(name, str) and re.fullmatch(f"{NAME}/{NAME}", name)) or Path(path.parts[0]).exists():
        return path
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(name, allow_patterns=DOWNLOADED))
    except Exception as error:  # The library has no base class for its errors.
        cause = first_line(error)
        raise UserError(f"{name}: is no folder here, and cannot be downloaded from Hugging Face: {cause}") from None
    if not is_exported(folder) and method_of(folder) not in BUILT_IN:
        raise UserError(f"{name}: holds no model of a built-in method, and no code from the Hub is run")
    return folder
