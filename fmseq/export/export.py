"""`fmseq export`: a model as a folder that runs without PyTorch, checked against the model itself."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import onnx
import torch

from fmseq.core.errors import UserError
from fmseq.core.files import Json, checksum, scratch_folder
from fmseq.core.settings import validate
from fmseq.data.reading.rows import Row
from fmseq.export import autoregressive, checking, ctranslate, destination, parallel, tokenizer_files
from fmseq.export.checking import Check
from fmseq.export.model_card import write_card
from fmseq.export.parallel import Graphs
from fmseq.export.quantizing import Ranges, quantized, with_product_inputs
from fmseq.inference.export_folder import CONFIG, DRAFTER, TOKENIZER, ExportConfig
from fmseq.inference.generator import Generator
from fmseq.inference.model import Model
from fmseq.inference.runtime.exported import SAMPLERS, Exported
from fmseq.inference.runtime.sampler import Arrays
from fmseq.methods.common.autoregressive import Autoregressive
from fmseq.methods.registry import BUILT_IN
from fmseq.methods.settings import TransformerDecoding
from fmseq.sampling.flow import require_euler
from fmseq.sampling.language_model import in_force
from fmseq.sampling.settings import HEADS, SOURCE, FusedDecoding, PrefixSearchDecoding

log = logging.getLogger(__name__)

CHECKED_ROWS = 200
# The most drafted tokens that one pass verifies. Each costs a CPU about a third of what a pass of one token does.
DRAFT_TOKENS = 10
# One ONNX file holds at most 2 GB.
MOST_PARAMETERS = 500_000_000

PARALLEL: dict[str, Callable[[Any], Graphs]] = {
    "fmseq": parallel.flow,
    "fmseq-fast": parallel.fast_flow,
    "ctc": parallel.ctc,
    "editor": parallel.editor,
}
AUTOREGRESSIVE: dict[str, Callable[[Any, Any, int | None], Graphs]] = {
    "transformer": autoregressive.transformer,
    "seq2seq": autoregressive.t5,
}


@dataclass(frozen=True)
class Options:
    format: Literal["onnx", "ctranslate2"] = "onnx"
    is_int8: bool = False
    decode: Json = field(default_factory=dict)
    """Changes to the default decode, which is the model's own or, for an autoregressive model, greedy search."""


def export(generator: Generator, folder: Path, options: Options, rows: Sequence[Row], origin: Path) -> Check:
    """Write and check `folder`. An earlier export there is replaced only once the new one has run."""
    destination.require_new_or_exported(folder)
    with scratch_folder(folder.resolve().parent) as scratch:
        sources = [row.source for row in rows] or checking.random_texts(generator)
        # Only in fp32 can a wrong graph be told from rounding, so an int8 export is first made in fp32.
        written = scratch / "fp32"
        written.mkdir()
        decode = write(generator, written, replace(options, is_int8=False))
        exported = Exported(written)
        checking.require_agreement(generator, decode, exported, sources)
        if options.is_int8:
            written = scratch / "int8"
            written.mkdir()
            write(generator, written, options)
            exported = Exported(written)
        check = checking.compare(generator, decode, options.decode, exported, sources, rows)
        write_card(written, generator.model.config, exported.config, generator.tokenizer.profile, check, origin)
        destination.install(written, folder)
    if choice := generator.config.choice:
        log.info("%s is %s", origin, choice)
    log.info("wrote %s: %s", folder, check)
    return check


@torch.no_grad()
def write(generator: Generator, folder: Path, options: Options) -> Json:
    """Fill an empty folder, and return the decode that gives the same texts from `generator`."""
    model = generator.model
    method = model.method.cpu().eval()
    name = model.config.method
    if not (name in PARALLEL | AUTOREGRESSIVE or method.can("exported")):
        raise UserError(
            f"the method {name} cannot be exported. These can: {', '.join([*PARALLEL, *AUTOREGRESSIVE])}, and one of "
            "your own that defines `exported`"
        )
    if model.tokenizer.features or model.parameters > MOST_PARAMETERS:
        raise UserError(f"only a model that reads text, with at most {MOST_PARAMETERS:,} parameters, can be exported")
    decode = _default_decode(generator.model, options)
    settings = generator.decoding(decode)
    require_euler(settings)
    draft = getattr(settings, "draft", None)
    max_new_tokens = getattr(settings, "max_new_tokens", None)
    if settings.rescore or getattr(settings, "search", "beam") != "beam" or settings.precision != "fp32":
        raise UserError("an exported folder cannot `rescore`, has no `search` but beam, and takes no `precision`")
    if isinstance(settings, FusedDecoding) and settings.lm_weight and options.format == "ctranslate2":
        raise UserError("lm_weight: CTranslate2 cannot use the language model; export for ONNX Runtime")
    if draft and options.format == "ctranslate2":
        raise UserError("CTranslate2 checks no drafts; leave out --draft, or export for ONNX Runtime")

    model.tokenizer.save(folder, TOKENIZER)
    if options.format == "ctranslate2":
        tokens = tokenizer_files.tokens(model.tokenizer)
        graphs = Graphs({}, ctranslate.write(method, tokens, folder, options.is_int8, max_new_tokens))
    elif name in AUTOREGRESSIVE:
        heads = generator.draft_heads().cpu() if getattr(settings, "uses_heads", False) else None
        graphs = AUTOREGRESSIVE[name](method, heads, max_new_tokens)
    else:
        graphs = PARALLEL.get(name, parallel.one_pass)(method)
    settings_class = SAMPLERS[graphs.shapes.sampler].Decoding
    default = settings.model_dump(include=set(settings_class.model_fields) - {"precision", "rows"})
    if draft not in (None, SOURCE, HEADS):
        (folder / DRAFTER).mkdir()
        write(generator.helper(draft), folder / DRAFTER, Options("onnx", options.is_int8))
        default["draft"] = DRAFTER
    # The n-grams spell out parts of the training targets, so they are shipped only if the decode uses them.
    lm_weight = settings.lm_weight if isinstance(settings, PrefixSearchDecoding | FusedDecoding) else 0
    searches = in_force(method.language_model, lm_weight, 0)
    config = ExportConfig(
        method=name,
        precision="int8" if options.is_int8 else "fp32",
        source_limit=method.source_limit,
        shapes=graphs.shapes,
        decode=validate(settings_class, default, "decode settings").model_dump(),
        search=method.language_model.save(folder) if searches and method.language_model else None,
        metric=model.config.metric,
        metric_set=model.config.metric_set,
    )
    parts = graphs.by_name
    if options.is_int8 and parts:
        ranges = _ranges(generator, parts, folder, config) if name in BUILT_IN and not method.pretrained_part() else {}
        parts = {part: quantized(graph, ranges.get(part, {})) for part, graph in parts.items()}
    _save(parts, folder, config)
    tokenizer_files.write(model.tokenizer, folder)
    return decode


def _default_decode(model: Model, options: Options) -> Json:
    """A model that was chosen among several keeps the decode with which it won, where its runtime can run that."""
    method = model.method
    changes = options.decode
    decode: Json = {"precision": "fp32"}
    is_as_chosen = model.config.choice and options.format == "onnx" and not changes.get("draft")
    if isinstance(method, Autoregressive) and not is_as_chosen:
        decode |= {"beam": 1, "length_penalty": 0}
        if changes.get("draft"):
            decode["draft_tokens"] = DRAFT_TOKENS
        if issubclass(method.Decoding, TransformerDecoding):
            decode |= {"search": "beam", "lm_weight": 0}
    return decode | changes


def _save(graphs: dict[str, onnx.ModelProto], folder: Path, config: ExportConfig) -> None:
    for part, graph in graphs.items():
        (folder / f"{part}.onnx").write_bytes(graph.SerializeToString())
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.name != CONFIG)
    config.replace(checksums={path.name: checksum(path) for path in files}).write(folder / CONFIG)


def _ranges(
    generator: Generator, graphs: dict[str, onnx.ModelProto], folder: Path, config: ExportConfig
) -> dict[str, Ranges]:
    """Calibrate int8: the ranges of each graph's values while the folder decodes random texts."""
    _save({part: with_product_inputs(graph) for part, graph in graphs.items()}, folder, config)
    exported = Exported(folder)
    ranges: dict[str, dict[str, tuple[float, float]]] = {part: {} for part in graphs}

    def watch(part: str, outputs: Arrays) -> None:
        for name, values in outputs.items():
            least, greatest = ranges[part].get(name, (0, 0))
            ranges[part][name] = min(least, float(values.min(initial=0))), max(greatest, float(values.max(initial=0)))

    for part, session in exported.sampler.graphs.items():
        session.watch = partial(watch, part)
    exported.outputs(checking.random_texts(generator), exported.decoding({}))
    return dict(ranges)
