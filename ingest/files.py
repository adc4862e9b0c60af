"""Importing a file, an archive or a folder: what it holds is told from its content."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Literal

import polars as pl
import xxhash

from idtrail.digest import digest
from idtrail.errors import InputError
from idtrail.ingest.gbif import files as gbif
from idtrail.ingest.inaturalist import exports, site_export
from idtrail.ingest.inaturalist.json_files import fetch_time, read_json
from idtrail.ingest.intake import ERASED, Intake
from idtrail.ingest.json_stream import is_json
from idtrail.ingest.own_tables import reports, score_layouts, verdicts
from idtrail.ingest.own_tables.columns import saved_at
from idtrail.ingest.own_tables.scores import Classifier, read_scores
from idtrail.progress import progress
from idtrail.store.erasure import Erasure
from idtrail.store.kind import Kind
from idtrail.store.kinds import TOMBSTONES
from idtrail.store.pseudonyms import Pseudonyms
from idtrail.store.tombstones import Tombstones
from idtrail.store.transaction import Transaction
from idtrail.tabular.sheets import is_workbook
from idtrail.tabular.source import ZIP, Source, is_clutter
from idtrail.tabular.tables import open_table

type ImportAs = Literal["reports", "scores", "verdicts"] | None

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# What downloads and exports carry beside their data.
_NOTES = ("readme.txt", "readme.md", "citation.txt", "citations.txt", "rights.txt", "license.txt")
_KNOWN = "iNaturalist API JSON, an iNaturalist website or site export, or a GBIF download"


@dataclass(frozen=True)
class Unit:
    """What gets a row in `sources`: one data file, or the files of one site export."""

    files: list[Source]
    doi: str | None = None

    @property
    def path(self) -> Path:
        return self.files[0].path


def find_units(path: Path) -> list[Unit]:
    if path.is_dir():
        files = [file for file in sorted(path.rglob("*")) if file.is_file() and file.stat().st_size]
        units = list(_among([Source(file) for file in files if not is_clutter(file.relative_to(path).as_posix())]))
    elif Source(path).head(4) == ZIP and not is_workbook(Source(path)):
        units = list(_among(Source(path).members()))
    else:
        return [Unit([Source(path)])]
    if not units:
        raise InputError(f"{path} holds no data files.")
    return units


def source_id(unit: Unit, import_as: ImportAs, classifier: Classifier) -> str:
    """A checksum of everything that decides what importing it would store."""
    return digest(
        [
            (_checksum(file.path, file.path.stat().st_ctime_ns), file.member)
            + ((saved_at(file.path),) if import_as else (fetch_time(file),))
            + ((classifier.fingerprint,) if import_as == "scores" else ())
            for file in unit.files
        ]
    )


def read_unit(
    unit: Unit,
    import_as: ImportAs,
    classifier: Classifier,
    source_id: str,
    transaction: Transaction,
    tombstones: Tombstones,
    published: verdicts.Published,
) -> Intake:
    """Stage what it holds, with the account of its rows."""

    def store(kind: Kind, rows: pl.DataFrame) -> None:
        transaction.add(kind, rows.with_columns(is_imported=True) if "is_imported" in kind.columns else rows)

    erasure = Erasure(tombstones) if tombstones else None
    pseudonyms = Pseudonyms(transaction.workspace.pseudonym_key())
    with progress(f"Reading {unit.path.name}", unit="rows") as advance:
        intake = Intake(unit.path.name, source_id, pseudonyms, store, advance, doi=unit.doi, erasure=erasure)
        if parts := site_export.find_parts(unit.files):
            site_export.read_site_export(parts, intake, transaction.scratch)
        else:
            _read_file(unit.files[0], import_as, classifier, published, intake)
    if intake.rejected and not intake.rows_kept and ERASED not in intake.rejected:
        [(reason, _)] = intake.rejected.most_common(1)
        raise InputError(f"{unit.files[0]} has no usable row. The commonest fault is that a row {reason}.")
    intake.close()
    transaction.add(TOMBSTONES, tombstones.take_new())
    return intake


def _among(files: list[Source]) -> Iterator[Unit]:
    """The data among the files of a folder or an archive. A download's other files go with it."""
    place = {file: PurePosixPath(file.member or file.path.as_posix()) for file in files}
    dois = {place[file].parent: doi for file in files if (doi := gbif.find_doi(file))}
    archives = {place[file].parent for file in files if file.name == "occurrence.txt"}
    prefixes = [prefix for file in files if (prefix := site_export.prefix(str(place[file]))) is not None]
    for prefix in prefixes:
        yield Unit([file for file in files if str(place[file]).startswith(prefix) and ".csv" in file.name])
    for file, path in place.items():
        is_extension = path.suffix in (".txt", ".xml") and not archives.isdisjoint(path.parents)
        is_in_export = ".csv" in file.name and str(path).startswith(tuple(prefixes))
        if file.name != "occurrence.txt" and (is_extension or is_in_export or file.name.lower() in _NOTES):
            continue
        for unit in [Unit([file])] if file.member else find_units(file.path):
            yield Unit(unit.files, unit.doi or next((dois[each] for each in path.parents if each in dois), None))


def _read_file(
    file: Source, import_as: ImportAs, classifier: Classifier, published: verdicts.Published, intake: Intake
) -> None:
    head = file.head(4096)
    if head.startswith(_TIFF):
        raise InputError(f"{file} is a raster. Rasters are not imported: name it under [covariates] in idtrail.toml.")
    if is_json(head):
        if import_as:
            raise InputError(f"{file} is JSON, not a table of {import_as}. Import it without --as.")
        read_json(file, intake)
        return
    table = open_table(file)
    if import_as == "reports":
        reports.read_reports(table, intake)
    elif import_as == "scores":
        read_scores(table, classifier, intake)
    elif import_as == "verdicts":
        verdicts.read_verdicts(table, published, intake)
    elif gbif.is_occurrences(table):
        gbif.read_occurrences(table, intake)
    elif exports.is_export(table):
        exports.read_export(table, intake)
    elif verdicts.is_verdicts(table):
        raise InputError(f"{file} looks like an expert's verdicts. Import it with --as verdicts.")
    elif reports.is_reports(table):
        raise InputError(f"{file} looks like a table of reported names. Import it with --as reports.")
    elif score_layouts.is_scores(table):
        raise InputError(f"{file} looks like a classifier's scores. Import it with --as scores.")
    else:
        starts = ", ".join(table.columns[:6])[:120]
        raise InputError(f"{file} is not {_KNOWN}. Its header starts: {starts!r}.")


@lru_cache(1)
def _checksum(path: Path, changed_ns: int) -> str:
    """The members of an archive share its checksum, which is worked out once."""
    checksum = xxhash.xxh3_64()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest()
