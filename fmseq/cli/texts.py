"""Commands that work on files of text and need no config."""

import dataclasses
import json
import logging
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from fmseq.cli import comparing, pairs, scoring
from fmseq.cli.options import Commands, add_command, positive
from fmseq.core.errors import UserError
from fmseq.core.files import Json, write_jsonl
from fmseq.core.settings import MetricName
from fmseq.core.text_files import open_bytes

if TYPE_CHECKING:
    from fmseq.data.reading.rows import Row

log = logging.getLogger(__name__)

# The decode settings that have a flag of their own, each with its type and its help.
_DECODE_FLAGS = {
    "steps": (int, "The number of sampling steps."),
    "time_difference": (float, "FMSeq's time difference."),
    "candidates": (int, "The number of outputs among which one is chosen."),
    "seed": (int, "The seed of the sampler's noise."),
    "precision": (str, "One of auto, fp32, bf16 and fp16."),
    "beam": (int, "The width of the search."),
    "select": (str, "How a candidate is chosen: mbr, score or first."),
    "iterations": (int, "The most drafts of a method that refines its text."),
    "rescore": (str, "A model folder whose log-probability chooses among the candidates."),
    "draft": (str, "Decode speculatively, with drafts from source, heads or a model folder."),
    "tolerance": (float, "Also accept a drafted token that is within so many nats of the best."),
}


def register(commands: Commands) -> None:
    parser = add_command(commands, generate)
    parser.add_argument("model", metavar="MODEL", help="A model folder, an exported folder, or a Hugging Face id.")
    parser.add_argument(
        "file",
        metavar="FILE",
        type=Path,
        nargs="?",
        help="A file with a source on each line. The default is standard input.",
    )
    _add_decode_flags(parser)
    parser.add_argument(
        "--n-best",
        type=positive,
        metavar="N",
        help="Write a JSON list of up to N texts and their scores for each line.",
    )
    parser.add_argument(
        "--json",
        action="store_true",
        help="Write a JSON object for each line, with the text, its confidences, its edits and its flags.",
    )
    parser.add_argument(
        "--json-input",
        action="store_true",
        help="Read and write JSON Lines. A line is a string, or an object with the field src.",
    )
    parser.add_argument(
        "--min-confidence", type=float, metavar="P", help="Make only the edits whose confidence is at least P."
    )
    parser.add_argument("--truncate", action="store_true", help="Cut a line that is too long, instead of refusing it.")
    parser.add_argument(
        "--threads",
        type=positive,
        metavar="N",
        help="The threads to use. The default is OMP_NUM_THREADS, or else all cores.",
    )
    parser.add_argument("--encoding", help="The input's encoding. The default is utf-8.")

    parser = add_command(commands, export)
    parser.add_argument("model", metavar="MODEL", type=Path, help="A model folder.")
    parser.add_argument("out", metavar="OUT", type=Path, help="The folder to write.")
    parser.add_argument(
        "--format", choices=["onnx", "ctranslate2"], default="onnx", help="The runtime. The default is onnx."
    )
    parser.add_argument(
        "--int8", action="store_true", help="Use 8-bit weights, which are smaller and for a large model faster."
    )
    parser.add_argument(
        "--check",
        type=Path,
        metavar="PAIRS",
        help="The pairs on which the export is checked and scored. The default is its task's validation split.",
    )
    _add_decode_flags(parser)
    pairs.add_reading(parser)

    parser = add_command(commands, mbr)
    parser.add_argument(
        "files", metavar="FILE", type=Path, nargs="+", help="A decode's candidates.jsonl, or DiffuSeq's seed files."
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="The JSON Lines file to write.")
    parser.add_argument(
        "--select", choices=["mbr", "score", "first"], default="mbr", help="How to choose. The default is mbr."
    )
    parser.add_argument(
        "--metric", choices=get_args(MetricName), default="bleu", help="MBR's metric. The default is the paper's bleu."
    )

    scoring.register(commands)
    comparing.register(commands)
    pairs.register(commands)

    parser = add_command(commands, import_checkpoint)
    parser.add_argument(
        "checkpoint", metavar="CHECKPOINT", type=Path, help="The checkpoint, with training_args.json beside it."
    )
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="The model folder to write.")
    parser.add_argument(
        "--vocabulary",
        type=Path,
        help="The vocabulary. The default is vocab.txt or tokenizer.json beside the checkpoint.",
    )
    parser.add_argument(
        "--heads", type=positive, help="The attention heads. The default is 12 at width 768, and 8 at width 512."
    )


def generate(options: Namespace) -> None:
    """Write one line of output for each line of input."""
    import fmseq
    from fmseq.inference.generating import Place

    generator = fmseq.load(options.model, options.trust_code, options.threads)
    is_json = options.json or options.json_input
    asked = {
        "n_best": options.n_best,
        "details": is_json and not options.n_best,
        "min_confidence": options.min_confidence,
        "truncate": options.truncate,
    }
    chosen, values = generator.options_in({name: value for name, value in asked.items() if value})
    reads_json = options.json_input or (options.json and options.file and ".jsonl" in options.file.suffixes)
    batches = _input_batches(options.file, pairs.reading_of(options).encoding, bool(reads_json))
    for outputs in generator.answers(batches, chosen, values | _decode_values(options), Place("line", 1)):
        if chosen.n_best:
            lines = [_json([candidate._asdict() for candidate in row]) for row in outputs]
        elif chosen.details:
            lines = [_json(dataclasses.asdict(details)) for details in outputs]
        else:
            lines = [" ".join(output.splitlines()) for output in outputs]
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()


def _json(value: object) -> str:
    """JSON on one line, even for a reader that also ends lines at Unicode's separators."""
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def _input_batches(path: Path | None, encoding: str, reads_json: bool) -> Iterator[list[str]]:
    from fmseq.inference.streaming import line_batches

    with open_bytes(path) if path else nullcontext(sys.stdin.buffer) as file:
        yield from line_batches(file, str(path or "standard input"), encoding, reads_json)


def export(options: Namespace) -> None:
    """Write a folder that runs without PyTorch, and check that it gives the model's texts."""
    from fmseq.data.pairs import stratified_sample
    from fmseq.data.reading.rows import by_source
    from fmseq.export.export import CHECKED_ROWS, Options, export
    from fmseq.inference.generator import Generator

    generator = Generator.load(options.model, options.trust_code)
    rows = filter(None, pairs.rows_in([options.check], options)) if options.check else _validation_rows(options.model)
    checked = stratified_sample(by_source(rows), CHECKED_ROWS)
    chosen = Options(options.format, options.int8, _decode_values(options))
    export(generator, options.out, chosen, checked, options.model)


def _validation_rows(model: Path) -> list["Row"]:
    """The validation rows of the model's task, if the model lies in a results folder that `data.json` identifies."""
    from fmseq.data.pairs import read_pairs
    from fmseq.data.reading.rows import Row
    from fmseq.experiment.records import DataRecord

    data = model.resolve().parent.parent / "data"
    try:
        DataRecord.read(data / "data.json")
        return [Row(source, [target]) for source, target in read_pairs(data / "valid.jsonl")]
    except (UserError, OSError):
        return []


def _add_decode_flags(parser: ArgumentParser) -> None:
    for name, (kind, meaning) in _DECODE_FLAGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, help=meaning)
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="Any other decode setting. One that is not given is the model's own.",
    )
    parser.add_argument("--trust-code", action="store_true", help="Let the code that a model folder names run.")


def _decode_values(options: Namespace) -> Json:
    return dict(options.set) | {name: value for name in _DECODE_FLAGS if (value := getattr(options, name)) is not None}


def _setting(text: str) -> tuple[str, object]:
    from fmseq.experiment.decodes import plain

    key, _, value = text.partition("=")
    if not value:
        raise ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return key, plain(value)


def mbr(options: Namespace) -> None:
    """Choose each row's output among its candidates."""
    from fmseq.metrics.outputs import select_outputs

    write_jsonl(options.output, select_outputs(options.files, options.select, options.metric))


def import_checkpoint(options: Namespace) -> None:
    """Convert a checkpoint of the FMSeq authors' program into a model folder."""
    from fmseq.export import authors

    model = authors.import_checkpoint(options.checkpoint, options.folder, options.vocabulary, options.heads)
    log.info("wrote %s: %s parameters", options.folder, f"{model.parameters:,}")
