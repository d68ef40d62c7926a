"""The pairs that a Python caller gives: a file, a dataset or a list."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fmseq.core.errors import UserError
from fmseq.core.files import Json
from fmseq.data import splitting
from fmseq.data.reading import read_rows
from fmseq.data.reading.fields import rows_of
from fmseq.data.reading.rows import Notes, Row, by_source, without_bad_rows
from fmseq.data.settings import Reading

log = logging.getLogger(__name__)

Pairs = str | os.PathLike[str] | Iterable[Any]


def given_splits(pairs: Pairs, valid: Pairs | None, reading: Reading) -> tuple[list[Row], list[Row]]:
    """The training and validation rows. Without `valid`, sources are held out by hash, as in the workflow."""
    rows = _read(pairs, "pairs", reading)
    if valid is not None:
        return rows, by_source(_read(valid, "valid", reading))
    if not (held := splitting.held_out((row.source for row in rows), ["valid"])):
        raise UserError(
            f"pairs: has fewer than {splitting.FEWEST_TO_SPLIT} different sources; give more, or give `valid`"
        )
    sides = [[row for row in rows if (splitting.hash_of(row.source) in held) == side] for side in (False, True)]
    return sides[0], by_source(sides[1])


def _read(pairs: Pairs, name: str, reading: Reading) -> list[Row]:
    notes = Notes()
    if isinstance(pairs, str | os.PathLike):
        if not Path(pairs).is_file():
            raise UserError(f"{name}: there is no file {pairs}")
        rows = list(read_rows([Path(pairs)], reading, notes))
    else:
        places = ((f"{name}: item {index}", item) for index, item in enumerate(pairs))
        entries = rows_of(((place, _as_object(place, item)) for place, item in places), name, reading, notes)
        rows = list(filter(None, without_bad_rows(entries, reading, notes)))
    for note in notes:
        log.warning("%s", note)
    if not rows:
        raise UserError(f"{name}: has no pairs")
    return rows


def _as_object(place: str, item: object) -> Json:
    if isinstance(item, Mapping):
        return dict(item)
    if not (isinstance(item, tuple | list) and len(item) == 2):
        raise UserError(f"{place}: expected (source, target), or a dict as a row of a dataset is")
    return {"src": item[0], "trg": item[1]}
