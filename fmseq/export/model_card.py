"""An exported folder's README, in the form of a Hugging Face model card, and what installs its runtime."""

from importlib.metadata import version
from pathlib import Path

import jinja2
import yaml

from fmseq.core.files import HOME, read_jsonl
from fmseq.data.profile import TextProfile
from fmseq.export.checking import Check
from fmseq.export.runtime_wheel import DEPENDENCIES, write_wheel
from fmseq.inference.export_folder import ExportConfig
from fmseq.inference.model_folder import METRICS_LOG, ModelConfig
from fmseq.nn.settings import StackSettings

CARD = "README.md"
REQUIREMENTS_FILE = "requirements.txt"


def write_card(
    folder: Path, model: ModelConfig, exported: ExportConfig, profile: TextProfile | None, check: Check, origin: Path
) -> None:
    """`origin` is the model's folder, whose log has its scores in training."""
    runtime = "ctranslate2" if exported.shapes.sampler == "ctranslate2" else "onnxruntime"
    pinned = [f"{name}=={version(name)}\n" for name in sorted([*DEPENDENCIES, runtime])]  # As in the export's check.
    (folder / REQUIREMENTS_FILE).write_text("".join(pinned))
    lines = [line for _, line in read_jsonl(origin / METRICS_LOG)] if (origin / METRICS_LOG).is_file() else []
    updates = model.updates if model.kept_step is None else model.kept_step
    kept = [line for line in lines if line.get("step") == updates]
    scores = {
        key.removeprefix("valid_"): value for line in kept for key, value in line.items() if key.startswith("valid_")
    }
    unused = {"architecture", *(StackSettings.model_fields if model.model.get("architecture") else [])}
    sizes = {key: value for key, value in model.model.items() if key not in unused}
    settings = yaml.safe_dump(
        {"model": sizes, "train": model.train, "decode": exported.decode}, default_flow_style=None
    )
    template = jinja2.Template((HOME / "workflow" / "model_card.md.j2").read_text(encoding="utf-8"), trim_blocks=True)
    text = template.render(
        model=model,
        exported=exported,
        runtime=runtime,
        check=check,
        scores=scores,
        settings=settings,
        updates=updates,
        wheel=write_wheel(folder, runtime).name,
        splits=bool(profile and profile.in_order),
    )
    (folder / CARD).write_text(text + "\n", encoding="utf-8")
