"""Few-step text generation by flow matching.

`load` and `UserError` are the public Python interface. Every submodule is private and may change.
"""

import os
from typing import TYPE_CHECKING

from fmseq.errors import UserError

if TYPE_CHECKING:
    from fmseq.decoding.generator import Generator

__all__ = ["UserError", "load"]


def load(folder: str | os.PathLike[str]) -> "Generator":
    """Open a model folder, such as `results/g2p/models/fmseq`, on a GPU if there is one."""
    # Imported here so that `import fmseq` loads no torch: every cluster job parses the Snakefile again.
    from fmseq.decoding.generator import Generator

    return Generator.load(folder)
