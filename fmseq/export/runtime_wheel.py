"""The wheel in an exported folder: the part of this package that runs an export, and only its dependencies.

It is built from the installed source, so a service gets the very code with which its export was checked.
"""

import base64
import hashlib
import importlib.metadata
import re
import zipfile
from pathlib import Path

from fmseq.core.code_hash import PACKAGE

# All that `fmseq generate` imports for an exported folder, beside ONNX Runtime or CTranslate2.
DEPENDENCIES = ["huggingface-hub", "numpy", "pydantic", "rapidfuzz", "regex", "sentencepiece", "tokenizers", "xopen"]
SOURCES = [
    "*.py",
    *(f"{package}/**/*.py" for package in ("cli", "core", "data", "inference", "metrics", "sampling")),
    *(f"{package}/__init__.py" for package in ("methods", "nn", "training")),
    *("methods/registry.py", "methods/settings.py", "nn/settings.py", "training/launch.py"),
]
_NAMES = {"onnxruntime": "fmseq_runtime", "ctranslate2": "fmseq_runtime_ctranslate2"}


def write_wheel(folder: Path, runtime: str) -> Path:
    """The same source always gives the same bytes."""
    distribution = f"{_NAMES[runtime]}-{importlib.metadata.version('fmseq')}"
    info = f"{distribution}.dist-info"
    paths = sorted(path for pattern in SOURCES for path in PACKAGE.glob(pattern))
    files = {f"fmseq/{path.relative_to(PACKAGE).as_posix()}": path.read_bytes() for path in paths}
    files[f"{info}/METADATA"] = _metadata(runtime).encode()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: fmseq\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/entry_points.txt"] = b"[console_scripts]\nfmseq = fmseq.cli:main\n"
    for licence in (file for file in importlib.metadata.files("fmseq") or [] if file.name == "LICENSE"):
        files[f"{info}/licenses/LICENSE"] = licence.read_binary()
    lines = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*lines, f"{info}/RECORD,,\n"]).encode()

    path = folder / f"{distribution}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def _metadata(runtime: str) -> str:
    """The whole package's own requirements give the versions."""
    whole = importlib.metadata.metadata("fmseq")
    requirements = {re.split(r"[^\w.-]", line)[0]: line for line in whole.get_all("Requires-Dist") or []}
    fields = [
        ("Metadata-Version", "2.1"),
        ("Name", _NAMES[runtime].replace("_", "-")),
        ("Version", whole["Version"]),
        ("Summary", "Runs a model that fmseq has exported"),
        ("License", whole["License-Expression"]),
        ("Requires-Python", whole["Requires-Python"]),
        *(("Requires-Dist", requirements[name]) for name in [*DEPENDENCIES, runtime]),
    ]
    return "".join(f"{key}: {value}\n" for key, value in fields)


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
