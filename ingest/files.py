"""Importing a file, an archive or a folder: what it holds is told from its content."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import polars as pl
import xxhash

from idtrail.errors import InputError
from idtrail.ingest import reports
from idtrail.ingest.gbif import files as gbif
from idtrail.ingest.inaturalist import exports, site_export
from idtrail.ingest.inaturalist.json_files import fetch_time, read_json
from idtrail.ingest.intake import Intake
from idtrail.ingest.json_stream import is_json
from idtrail.progress import progress
from idtrail.store.kinds import Kind
from idtrail.store.pseudonyms import Pseudonyms
from idtrail.store.transaction import Transaction
from idtrail.tabular.source import ZIP, Source, is_clutter
from idtrail.tabular.tables import is_workbook, open_table

type ImportAs = Literal["reports"] | None

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# What downloads and exports carry beside their data.
_NOTES = ("readme.txt", "readme.md", "citation.txt", "citations.txt", "rights.txt", "license.txt")
_KNOWN = "iNaturalist API JSON, an iNaturalist website or site export, or a GBIF download"


def source_id(path: Path, import_as: ImportAs) -> str:
    """A checksum of everything that decides what importing `path` would store."""
    digest = xxhash.xxh3_64()
    for file in _files_in(path) if path.is_dir() else [Source(path)]:
        try:
            with file.path.open("rb") as stream:
                while block := stream.read(1 << 20):
                    digest.update(block)
        except OSError as error:
            raise InputError(f"{file.path} cannot be read: {error.strerror}.") from error
        digest.update(str(reports.saved_at(file.path) if import_as else fetch_time(file)).encode())
    return digest.hexdigest()


def read_path(path: Path, import_as: ImportAs, source_id: str, transaction: Transaction) -> Intake:
    """Stage what a path holds, with the account of its rows."""

    def store(kind: Kind, rows: pl.DataFrame) -> None:
        transaction.add(kind, rows.with_columns(is_imported=True) if "is_imported" in kind.columns else rows)

    pseudonyms = Pseudonyms(transaction.workspace.pseudonym_key())
    with progress(f"Reading {path.name}", unit="rows") as advance:
        intake = Intake(path.resolve().name, source_id, pseudonyms, store, advance)
        if path.is_dir():
            _read_bundle(path, list(_files_in(path)), import_as, intake, transaction.scratch)
        else:
            _read_file(Source(path), import_as, intake, transaction.scratch)
    if intake.rejected and not intake.rows_kept:
        [(reason, _)] = intake.rejected.most_common(1)
        raise InputError(f"{path} has no usable row. The commonest fault is that a row {reason}.")
    intake.close()
    return intake


def _read_file(file: Source, import_as: ImportAs, intake: Intake, scratch: Path) -> None:
    head = file.head(4096)
    if head.startswith(ZIP) and not file.member and not is_workbook(file):
        _read_bundle(file.path, file.members(), import_as, intake, scratch)
    elif head.startswith(_TIFF):
        raise InputError(f"{file} is a raster. Rasters are not imported: name it under [covariates] in idtrail.toml.")
    elif is_json(head):
        if import_as:
            raise InputError(f"{file} is JSON, not a table of {import_as}. Import it without --as.")
        read_json(file, intake)
    else:
        table = open_table(file)
        if import_as == "reports":
            reports.read_reports(table, intake)
        elif gbif.is_occurrences(table):
            gbif.read_occurrences(table, intake)
        elif exports.is_export(table):
            exports.read_export(table, intake)
        elif reports.is_reports(table):
            raise InputError(f"{file} looks like a table of reported names. Import it with --as reports.")
        else:
            starts = ", ".join(table.columns[:6])[:120]
            raise InputError(f"{file} is not {_KNOWN}. Its header starts: {starts!r}.")


def _read_bundle(path: Path, files: list[Source], import_as: ImportAs, intake: Intake, scratch: Path) -> None:
    """An archive or a folder: one download or export in several files, or else any number of separate files."""
    intake.doi = gbif.find_doi(files) or intake.doi
    if cores := [file for file in files if file.name == "occurrence.txt"]:
        files = cores
    elif not import_as and (parts := site_export.find_parts(files)):
        site_export.read_site_export(parts, intake, scratch)
        return
    data = [file for file in files if file.name.lower() not in _NOTES]
    if not data:
        raise InputError(f"{path} holds no data files.")
    for file in data:
        _read_file(file, import_as, intake, scratch)


def _files_in(folder: Path) -> Iterator[Source]:
    for file in sorted(folder.rglob("*")):
        if file.is_file() and file.stat().st_size and not is_clutter(file.relative_to(folder).as_posix()):
            yield Source(file)
