"""The command that scores outputs: fmseq's, DiffuSeq's, or any system's as plain text beside a file of pairs."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from fmseq.cli.options import Commands, add_command, print_values
from fmseq.cli.pairs import add_reading, rows_in
from fmseq.core.errors import UserError
from fmseq.core.settings import Units

if TYPE_CHECKING:
    from fmseq.metrics.outputs import Output

log = logging.getLogger(__name__)

OUTPUTS = "A decode's folder, its selected.jsonl, a file in DiffuSeq's format, or with --pairs a file of lines."


def register(commands: Commands) -> None:
    parser = add_command(commands, score)
    parser.add_argument("file", metavar="FILE", type=Path, help=OUTPUTS)
    parser.add_argument(
        "--bertscore",
        nargs="?",
        const="microsoft/deberta-xlarge-mnli",
        metavar="MODEL",
        help="Add BERTScore, by this model or else by the paper's microsoft/deberta-xlarge-mnli.",
    )
    add_shared(parser)


def add_shared(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print the figures as JSON.")
    parser.add_argument(
        "--metrics", choices=get_args(Units), help="What counts as a word. By default, the pairs decide."
    )
    parser.add_argument(
        "--normalizer",
        choices=["none", "bert"],
        default="none",
        help="With bert, all texts are prepared as in the paper.",
    )
    parser.add_argument(
        "--pairs", metavar="FILE", type=Path, nargs="+", help="The pairs that a plain file of outputs answers."
    )
    add_reading(parser)


def score(options: Namespace) -> None:
    """Print the metrics of a file of outputs."""
    from fmseq.metrics import scores

    outputs = outputs_in(options.file, options)
    metrics = scores.score(outputs, options.metrics).metrics
    if options.bertscore:
        from fmseq.metrics.bertscore import bertscore

        metrics |= bertscore(outputs, options.bertscore).metrics
    print_values(metrics, options.json)
    for warning in scores.warnings_about(outputs):
        log.warning("%s", warning)


def outputs_in(path: Path, options: Namespace) -> list["Output"]:
    from fmseq.data.reading.markup import format_of, open_with_head, refuse_markup
    from fmseq.metrics.normalizers import normalizer
    from fmseq.metrics.outputs import Output, read_outputs

    path = path / "selected.jsonl" if path.is_dir() else path
    if path.is_file():
        with open_with_head(path, "utf-8") as (_, head):
            refuse_markup(path, head)
    if options.pairs and format_of(path) not in (".json", ".jsonl"):
        outputs = _plain_outputs(path, options)
    elif format_of(path) == ".txt":
        raise UserError(f"{path}: plain outputs need their sources and references; name them with --pairs FILE")
    else:
        outputs = read_outputs(path)
    clean = normalizer(options.normalizer)
    return [
        Output(clean(row.source), [*map(clean, row.references)], clean(row.text), [*map(clean, row.candidates)])
        for row in outputs
    ]


def _plain_outputs(path: Path, options: Namespace) -> list["Output"]:
    from fmseq.data.reading.plain_outputs import rows_with_outputs
    from fmseq.metrics.outputs import Output

    lines = list(rows_in(options.pairs, options))
    return [Output(*row, text) for row, text in rows_with_outputs(path, lines, options.pairs[0])]
