"""Reading files of candidates and of selected outputs, in fmseq's format or as DiffuSeq's seed files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from fmseq.core.errors import UserError
from fmseq.core.files import Json, read_jsonl
from fmseq.core.settings import MetricName, Selection
from fmseq.core.text_files import checked_text, text_field
from fmseq.metrics.mbr import select
from fmseq.metrics.units import Units, units_for

_SPECIAL_TOKENS = re.compile(r"\[(CLS|SEP|PAD)\]")


class TextCandidate(TypedDict):
    """A candidate as `candidates.jsonl` has it."""

    text: str
    score: float | None
    passes: int
    sequential: int
    trace: NotRequired[list[str]]
    checked: NotRequired[tuple[int, int]]
    """Under speculative decoding, the number of tokens and the number of the target model's passes."""
    truncated: NotRequired[bool]
    """Whether the output reached its limit of tokens."""
    source_truncated: NotRequired[bool]


@dataclass(frozen=True)
class Output:
    """A system's answer to one row, beside what it is scored against."""

    source: str
    references: list[str]
    text: str
    candidates: Sequence[str] = ()


def select_outputs(
    paths: Sequence[Path], how: Selection, metric: MetricName = "bleu", units: Units | None = None
) -> list[Json]:
    """Pool the files' candidates row by row, in the order given, and add each row's `output`."""
    pooled = read_rows(paths[0])
    for path in paths[1:]:
        rows = read_rows(path)
        if len(rows) != len(pooled):
            raise UserError(f"{path} has {len(rows)} rows, but {paths[0]} has {len(pooled)}")
        for (first_place, first), (place, row) in zip(pooled, rows, strict=True):
            if row["src"] != first["src"]:
                raise UserError(f"{place}: the source differs from that at {first_place}; rows must be in one order")
            first["candidates"] += row["candidates"]
    units = units or units_for((row["src"], _candidate_texts(row)) for _, row in pooled)
    for place, row in pooled:
        scores = [candidate.get("score") for candidate in row["candidates"]]
        if how == "score" and len(scores) > 1 and None in scores:
            raise UserError(f"{place}: a candidate has no score to select by")
        row["output"] = select(_candidate_texts(row), scores, how, metric, units)
    return [row for _, row in pooled]


def read_outputs(path: Path) -> list[Output]:
    outputs = []
    for place, row in read_rows(path):
        text = output_of(row, place)
        if not row["references"]:
            raise UserError(f"{place}: no reference to score against")
        outputs.append(Output(row["src"], row["references"], text, _candidate_texts(row)))
    return outputs


def output_of(row: Json, place: str) -> str:
    """A row's selected output, or else its only candidate."""
    if "output" in row:
        return text_field(row, "output", place)
    if len(row["candidates"]) > 1:
        raise UserError(f"{place}: several candidates and no output; choose one with `fmseq mbr` first")
    return _candidate_texts(row)[0]


def _candidate_texts(row: Json) -> list[str]:
    return [candidate["text"] for candidate in row["candidates"]]


def read_rows(path: Path) -> list[tuple[str, Json]]:
    """Return each row's place and values, with `id`, `src`, `references` and `candidates` filled in."""
    rows = []
    for index, (place, row) in enumerate(read_jsonl(path)):
        is_diffuseq = "recover" in row or ("source" in row and "src" not in row)
        row = _from_diffuseq(row, place) if is_diffuseq else _checked(row, place)
        rows.append((place, {"id": index} | row))
    if not rows:
        raise UserError(f"{path}: has no rows")
    return rows


def _from_diffuseq(row: Json, place: str) -> Json:
    source, reference, text = (
        " ".join(_SPECIAL_TOKENS.sub("", text_field(row, name, place)).split())
        for name in ("source", "reference", "recover")
    )
    return {"src": source, "references": [reference], "candidates": [{"text": text, "score": None, "passes": None}]}


def _checked(row: Json, place: str) -> Json:
    text_field(row, "src", place)
    references = row.setdefault("references", [])
    if not isinstance(references, list):
        raise UserError(f"{place}: 'references' must be a list of texts")
    for reference in references:
        checked_text(reference, "references", place)
    if "candidates" not in row and "output" in row:
        row["candidates"] = [{"text": text_field(row, "output", place), "score": None, "passes": None}]
    candidates = row.get("candidates")
    if not (isinstance(candidates, list) and candidates and all(isinstance(item, dict) for item in candidates)):
        raise UserError(f"{place}: expected 'output', or 'candidates' as a list of objects with a 'text'")
    for candidate in candidates:
        text_field(candidate, "text", place)
        if not isinstance(candidate.get("score"), int | float | None):
            raise UserError(f"{place}: a candidate's 'score' must be a number")
    return row
