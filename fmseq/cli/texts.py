"""Commands that work on files of text and need no config."""

import itertools
import logging
import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from fmseq.cli.options import Commands, add_command, positive, print_values
from fmseq.files import json_line, open_bytes, read_lines, write_jsonl

log = logging.getLogger(__name__)

LINES_AT_ONCE = 1024
_DECODE_FLAGS = {"steps": int, "time_difference": float, "candidates": int, "seed": int, "precision": str, "beam": int}


def register(commands: Commands) -> None:
    parser = add_command(commands, generate)
    parser.add_argument("model", metavar="MODEL", type=Path, help="a model folder, as results/g2p/models/fmseq")
    parser.add_argument("file", metavar="FILE", type=Path, nargs="?", help="UTF-8 text; standard input by default")
    for name, kind in _DECODE_FLAGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, help="default: as in the model's config.json")

    parser = add_command(commands, mbr)
    parser.add_argument(
        "files", metavar="FILE", type=Path, nargs="+", help="candidates.jsonl, or DiffuSeq's seed files"
    )
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--select", choices=["mbr", "score", "first"], default="mbr")

    parser = add_command(commands, score)
    parser.add_argument("file", metavar="FILE", type=Path, help="selected.jsonl, or a file in DiffuSeq's format")
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--bertscore", nargs="?", const="microsoft/deberta-xlarge-mnli", metavar="MODEL", help="default: %(const)s"
    )

    parser = add_command(commands, pairs)
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("--source", default="src", help="the source's field (default: src)")
    parser.add_argument("--target", default="trg", help="the target's field (default: trg)")

    parser = add_command(commands, import_checkpoint)
    parser.add_argument("checkpoint", metavar="CHECKPOINT", type=Path, help="with training_args.json beside it")
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="the model folder to write")
    parser.add_argument("--vocabulary", type=Path, help="default: vocab.txt or tokenizer.json beside the checkpoint")
    parser.add_argument("--heads", type=positive, help="default: 12 at width 768, 8 at width 512")


def generate(options: Namespace) -> None:
    """Write one line of output for each line of input."""
    from fmseq.decoding.generator import Generator

    generator = Generator.load(options.model)
    settings = {name: value for name in _DECODE_FLAGS if (value := getattr(options, name)) is not None}
    generator.model.decoding(settings)  # A bad setting is refused before any input is waited for.
    with open_bytes(options.file) if options.file else nullcontext(sys.stdin.buffer) as file:
        lines = (line for _, line in read_lines(file, str(options.file or "standard input")))
        while chunk := list(itertools.islice(lines, 1 if file.isatty() else LINES_AT_ONCE)):
            for output in generator.generate(chunk, **settings):
                print(" ".join(output.splitlines()))
            sys.stdout.flush()


def mbr(options: Namespace) -> None:
    """Choose each row's output among its candidates."""
    from fmseq.metrics.outputs import select_outputs

    write_jsonl(options.output, select_outputs(options.files, options.select))


def score(options: Namespace) -> None:
    """Print the metrics of a file of outputs."""
    from fmseq.metrics import scores
    from fmseq.metrics.outputs import read_outputs

    outputs = read_outputs(options.file)
    metrics = scores.score(outputs)["metrics"]
    if options.bertscore:
        from fmseq.evaluation.bertscore import bertscore

        metrics |= bertscore(outputs, options.bertscore)["metrics"]
    print_values(metrics, options.json)
    if warning := scores.empty_warning(metrics["empty_rate"]):
        log.warning("%s", warning)


def pairs(options: Namespace) -> None:
    """Print a JSON Lines file's pairs as the pipeline reads them."""
    from fmseq.data.pairs import read_pairs

    for source, target in read_pairs(options.file, options.source, options.target):
        sys.stdout.write(json_line({"src": source, "trg": target}))


def import_checkpoint(options: Namespace) -> None:
    """Convert a checkpoint of the FMSeq authors' program into a model folder."""
    from fmseq import importing

    model = importing.import_checkpoint(options.checkpoint, options.folder, options.vocabulary, options.heads)
    log.info("wrote %s: %s parameters", options.folder, f"{model.parameters:,}")
