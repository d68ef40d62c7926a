"""Downloading one split of a corpus, from the first source that works, as JSON Lines with `src` and `trg`."""

import logging
import os
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import urlparse

from fmseq.core.errors import UserError
from fmseq.core.files import atomic, scratch_folder
from fmseq.core.locks import file_lock
from fmseq.core.text_files import open_bytes, read_lines
from fmseq.data.downloads.sources import MIRROR, Corpus, Source
from fmseq.data.downloads.transfer import cause, from_drive, from_url, retried, verify
from fmseq.data.pairs import Pair, hold_out, read_pairs, write_pairs

log = logging.getLogger(__name__)

ANKI_WORDS = 6


def fetch_split(corpus: Corpus, name: str, split: str, path: Path) -> None:
    failures = []
    for source in corpus.sources:
        log.info("%s %s: downloading %s", name, split, _address(source, split))
        try:
            with atomic(path) as scratch:
                _fetch(source, split, scratch)
                # The other forms may change under their addresses, or convert to other bytes.
                verify(scratch, corpus.checksums.get(split) if source.url or source.drive or source.tsv else None)
                _check_rows(scratch, corpus.rows.get(split))
                _check_edition(scratch, corpus.contains)
            return
        except Exception as error:
            is_converted = source.archive or source.tsv or source.sides
            place = path.parent / _file_name(_address(source, split)) if is_converted else path
            form = ', as JSON Lines with "src" and "trg",' if source.dataset else ""
            failures.append(f"Put {_address(source, split)}{form} at {place}. The download failed: {cause(error)}")
    advice = "\n  or: ".join(failures) or f"Put it at {path}. The corpus has no sources."
    raise UserError(f"cannot download the {split} split of {name}. Get it by hand, then run again.\n  {advice}")


def _address(source: Source, split: str) -> str:
    if source.drive:
        return f"{split}.jsonl of https://drive.google.com/drive/folders/{source.drive}"
    if source.dataset:
        return f"the {split} split of the Hugging Face dataset {source.dataset} ({source.name})"
    if source.sides:
        return source.sides[split].replace("{language}", "{" + ",".join(source.languages) + "}")
    return source.archive or source.tsv.get(split) or source.url.replace("{split}", split)


def _fetch(source: Source, split: str, path: Path) -> None:
    if source.url:
        from_url(_address(source, split), path)
    elif source.drive:
        from_drive(source.drive, f"{split}.jsonl", path)
    elif source.tsv:
        cells = [line.partition("\t") for line in _lines_at(source.tsv[split], path.parent)]
        write_pairs(path, ((first, second) for first, _, second in cells))
    elif source.sides:
        addresses = [source.sides[split].replace("{language}", language) for language in source.languages]
        write_pairs(path, _parallel({_file_name(address): _lines_at(address, path.parent) for address in addresses}))
    elif source.dataset:
        _from_dataset(source, split, path)
    else:
        with zipfile.ZipFile(_archive(source, path.parent)) as archive:
            if source.parallel:
                names = [name.replace("{split}", split) for name in source.parallel]
                write_pairs(path, _parallel({name: _lines(archive, name) for name in names}))
            else:
                write_pairs(path, hold_out(_anki(archive, source.anki))[split])


def _check_rows(path: Path, expected: int | None) -> None:
    """Check the row count. This also catches an error page sent by a proxy or for an exceeded quota."""
    try:
        rows = sum(1 for _ in read_pairs(path))
    except UserError as error:
        raise UserError(f"what arrived is not a file of pairs: line {str(error).removeprefix(f'{path}:')}") from None
    if not rows or expected not in (None, rows):
        raise UserError(f"{rows:,} rows arrived" + (f", not {expected:,}" if expected else ""))


def _check_edition(path: Path, expected: str) -> None:
    if not any(expected in text for pair in read_pairs(path) for text in pair):
        raise UserError(f"this is another edition of the corpus, as no pair contains {expected!r}")


def _file_name(address: str) -> str:
    return PurePosixPath(urlparse(address).path).name


def _lines_at(address: str, folder: Path) -> list[str]:
    """The lines of the file that was put into `folder` by hand, or of the mirror's, or else of a download."""
    name = _file_name(address)
    folders = [folder]
    if os.environ.get(MIRROR):
        folders.append(Path(os.environ[MIRROR], folder.name))
    with scratch_folder(folder) as scratch:
        path = next(filter(Path.is_file, (place / name for place in folders)), scratch / name)
        if not path.exists():
            from_url(address, path)
        with open_bytes(path) as file:
            return [line for _, line in read_lines(file, name)]


def _archive(source: Source, folder: Path) -> Path:
    """Download the archive once, under a lock, as the three splits' jobs share it."""
    path = folder / _file_name(source.archive)
    with file_lock(folder / ".lock"):
        if not path.exists():
            with atomic(path) as scratch:
                from_url(source.archive, scratch)
                verify(scratch, source.checksum)
                zipfile.ZipFile(scratch).close()
    return path


def _lines(archive: zipfile.ZipFile, name: str) -> Iterator[str]:
    with archive.open(name) as file:
        yield from (line for _, line in read_lines(file, name))


def _parallel(lines_by_file: dict[str, Iterable[str]]) -> Iterator[Pair]:
    sources, targets = lines_by_file.values()
    try:
        yield from zip(sources, targets, strict=True)
    except ValueError:
        raise UserError(f"{' and '.join(lines_by_file)} differ in their number of lines") from None


def _anki(archive: zipfile.ZipFile, name: str) -> Iterator[Pair]:
    """The short pairs of an Anki file, with English as the target. A line has English, a translation and a credit."""
    for line in filter(None, _lines(archive, name)):
        english, other, *_ = line.split("\t")
        if max(len(english.split()), len(other.split())) <= ANKI_WORDS:
            yield other, english


@retried
def _from_dataset(source: Source, split: str, path: Path) -> None:
    import datasets

    split = split.replace("valid", "validation")
    # Streamed, so that no second copy fills a cache in the home folder.
    rows = datasets.load_dataset(source.dataset, source.name, split=split, streaming=True)
    source_language, target_language = source.languages
    write_pairs(path, ((row["translation"][source_language], row["translation"][target_language]) for row in rows))
