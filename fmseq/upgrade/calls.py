"""The folders that `fmseq.train` of 2832bcf wrote, whose key was a hash of the call."""

from pathlib import Path

from fmseq.core.errors import UserError
from fmseq.core.files import Json, fingerprint
from fmseq.inference.model_folder import CONFIG, ModelConfig
from fmseq.training.run_folder import RUN, Run, has_checkpoint
from fmseq.upgrade.old_keys import version_of

# Where that release's fmseq-fast differed from today's.
FAST_MODEL = {"layers": 2, "decoder_layers": None, "unmasking": True}
FAST_TRAIN = {"learning_rate": 0.01}


def upgrade_call(folder: Path, options: Json, pairs: object, held_out: object, planned: Run) -> None:
    """Give the model of this very call, or its checkpoint, the record of a run."""
    key = fingerprint(options, version_of(options["method"]), pairs, held_out)
    run = planned.replace(key=key)
    work = folder / f".training-{key}"
    # Any other method had another recipe, which its checkpoint does not hold.
    if options["method"] == "fmseq-fast" and has_checkpoint(work) and not (work / RUN).exists():
        model = planned.spec["model"] | FAST_MODEL | options["model"]
        train = planned.spec["train"] | FAST_TRAIN | options["train"]
        run.replace(spec=planned.spec | {"model": model, "train": train}).write(work / RUN)
    try:
        config = ModelConfig.read(folder / CONFIG)
    except (UserError, OSError):
        return
    if config.key == key and not config.run:
        spec = planned.spec | {"model": config.model, "train": config.train or planned.spec["train"]}
        config.replace(run=run.replace(spec=spec).as_json()).write(folder / CONFIG)
