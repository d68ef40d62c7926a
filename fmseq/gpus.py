"""Sharing a machine's GPUs, so that no two jobs use the same one."""

import logging
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fmseq.errors import UserError

log = logging.getLogger(__name__)

VISIBLE = "CUDA_VISIBLE_DEVICES"


@contextmanager
def claim(count: int) -> Iterator[None]:
    """Wait for `count` GPUs that no other job holds, and hide the rest. CUDA must not have started yet.

    With too few GPUs nothing is claimed; `require` says what is wrong.
    """
    gpus = _visible()
    if len(gpus) < count:
        yield
        return
    folder = Path(tempfile.gettempdir(), f"fmseq-gpus-{os.getuid()}")
    folder.mkdir(exist_ok=True)
    waiting = False
    while True:
        # All or none: two jobs that each kept a part would wait for ever.
        with ExitStack() as held:
            ours: list[str] = []
            for name, identity in gpus.items():
                with suppress(Timeout):
                    if len(ours) < count:
                        held.enter_context(FileLock(folder / identity.replace("/", "-"), timeout=0))
                        ours.append(name)
            if len(ours) == count:
                os.environ[VISIBLE] = ",".join(ours)
                yield
                return
        if not waiting:
            log.info("waiting for %d of the %d GPUs to be free", count, len(gpus))
        waiting = True
        time.sleep(1)


def require(count: int, allow_cpu: bool) -> None:
    """A job that asked for GPUs must not crawl along on CPUs unnoticed."""
    if not count:
        return
    import torch

    usable = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if usable >= count:
        return
    if usable:
        raise UserError(f"this job asked for {count} GPUs a node, but can see only {usable}")
    if torch.version.cuda is None:
        cause = f"torch {torch.__version__} was built without CUDA"
    elif not _visible():
        cause = f"nvidia-smi lists none that {VISIBLE} ({os.environ.get(VISIBLE, 'not set')}) admits"
    else:
        cause = f"CUDA does not start; the driver may be too old for CUDA {torch.version.cuda}, which torch needs"
    if not allow_cpu:
        raise UserError(
            f"this job asked for {count} GPU(s) a node, but cannot use any: {cause}. "
            "To run on CPUs all the same, set `runtime: {allow_cpu: true}` in the config."
        )
    log.warning("running on CPUs, because %s", cause)


def _visible() -> dict[str, str]:
    """Each GPU's name for CUDA, and its UUID: under SLURM, every job may call its own GPU 0."""
    query = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, check=True).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        return {}
    uuids = dict(line.split(", ") for line in listed.splitlines())
    names = os.environ.get(VISIBLE, ",".join(uuids.values())).replace(" ", "").split(",")
    return {name: uuids.get(name, name) for name in names if name in uuids or name.startswith(("GPU-", "MIG-"))}
