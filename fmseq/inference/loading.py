"""Opening a folder with the generator that suits it. Each is imported only then, as an export needs no torch."""

import os

from fmseq.core.errors import UserError
from fmseq.inference import hub
from fmseq.inference.export_folder import is_exported
from fmseq.inference.generating import TextGenerator


def load(folder: str | os.PathLike[str], trust_code: bool, threads: int | None = None) -> TextGenerator:
    if threads is not None and (type(threads) is not int or threads < 1):
        raise UserError(f"threads: expected a whole number above 0 (got {threads!r})")
    path = hub.locate(folder)
    if is_exported(path):
        from fmseq.inference.runtime.exported import Exported

        return Exported(path, threads)
    import torch

    from fmseq.inference.generator import Generator

    if threads:
        torch.set_num_threads(threads)
    return Generator.load(path, trust_code)
