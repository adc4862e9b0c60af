"""The export that national iNaturalist partners get: observations, identifications and taxa as CSV files.

Only those files and the photo list are opened. Users, comments and private coordinates are never read.
The columns are those of `lib/site_data_exporter.rb` in inaturalist/inaturalist.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from idtrail.database import connect, packaged_sql
from idtrail.errors import InputError
from idtrail.ingest.inaturalist.exports import export_chunks, stored_columns
from idtrail.ingest.intake import Intake, unreadable
from idtrail.ingest.licences import licence_codes
from idtrail.store.kinds import OBSERVATIONS, PHOTO, TAXA
from idtrail.store.reading import scan
from idtrail.tabular import cells
from idtrail.tabular.source import Source
from idtrail.tabular.tables import CHUNK_ROWS, ROW, Table, open_table

PARTS = ("observations", "identifications", "taxa")
MEMORY_MB = 2_000
# Observations are given their histories about this many at a time, which bounds the memory.
SHARE_ROWS = 500_000


def prefix(path: str) -> str | None:
    """If a path is that of a site export's identifications, what the paths of all its files start with."""
    match = re.fullmatch(r"(.*[-/]|)identifications\.csv(\.gz)?", path)
    return match[1] if match else None


def find_parts(files: Iterable[Source]) -> dict[str, Source]:
    """The parts of a site export among its files, by what they hold. Empty if they are no site export."""
    pattern = rf"(?:^|-)({'|'.join(PARTS)}|observation_photos)\.csv(\.gz)?$"
    parts = {match[1]: file for file in files if (match := re.search(pattern, file.name))}
    return parts if "identifications" in parts else {}


def read_site_export(parts: dict[str, Source], intake: Intake, scratch: Path) -> None:
    intake.format = "iNaturalist site export"
    if missing := [part for part in PARTS if part not in parts]:
        raise InputError(
            f"{parts['identifications']} is part of a site export whose {missing[0]}.csv is missing. "
            "Import the whole zip, or the folder that it unpacks to."
        )
    tables = {part: open_table(source) for part, source in parts.items()}
    damaged = [pl.DataFrame(schema={"observation_id": pl.Int64})]
    staged = {
        "observations": (
            OBSERVATIONS.conform(stored_columns(rows)) for rows in export_chunks(tables["observations"], intake)
        ),
        "identifications": _identifications(tables["identifications"], intake, damaged),
        "taxa": _taxa(tables["taxa"], intake),
        "photos": _photos(tables.get("observation_photos"), intake),
    }
    with connect(scratch, MEMORY_MB) as db:
        for name, chunks in staged.items():
            folder = scratch / intake.source_id / name
            folder.mkdir(parents=True, exist_ok=True)
            for number, chunk in enumerate(chunks):
                chunk.write_parquet(folder / f"{number}.parquet", compression="lz4")
            if not any(folder.iterdir()):
                raise InputError(f"{parts[name]} has no rows.")
            db.execute(f"create view {name} as from {scan(folder.iterdir(), {})}")

        db.register("damaged", pl.concat(damaged).drop_nulls().to_arrow())
        db.execute(packaged_sql(__package__, "site_taxa"))
        intake.store(TAXA, db.sql("from used_taxa").pl())
        intake.reject(
            db.sql("""
                select row_number, identification_id as stated_id,
                    'is an identification of an observation that is not in the export' as reason
                from identifications anti join observations using (observation_id)
            """).pl()
        )
        [(observations, identifications)] = db.sql("""
            select (select count(*) from observations), count(*)
            from identifications semi join observations using (observation_id)
        """).fetchall()
        intake.rows_kept += identifications
        shares = observations // SHARE_ROWS + 1
        for share in range(shares):
            result = db.sql(packaged_sql(__package__, "site_histories"), params={"share": share, "shares": shares})
            for batch in result.to_arrow_reader(CHUNK_ROWS):
                intake.keep(OBSERVATIONS, pl.DataFrame(batch))


def _identifications(table: Table, intake: Intake, damaged: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """`damaged` gains the observations that lose an identification."""
    needed = ["id", "observation_id", "taxon_id", "user_id", "current"]
    optional = [
        "created_at",
        "taxon_change_id",
        "disagreement",
        "previous_observation_taxon_id",
        "hidden",
        "vision",
    ]
    calendar = cells.Calendar(table.source)
    for chunk in _cells(table, needed, optional):
        rows = chunk.with_columns(
            row_number=ROW,
            identification_id=cells.identifier(pl.col("$id")),
            observation_id=cells.identifier(pl.col("$observation_id")),
            identifier=intake.pseudonyms.of_user_ids(chunk.select(cells.identifier(pl.col("$user_id"))).to_series()),
            taxon_id=cells.identifier(pl.col("$taxon_id")),
            created_at=calendar.times(chunk["$created_at"].alias("created_at")),
            is_current=cells.flag(pl.col("$current")),
            is_hidden=cells.flag(pl.col("$hidden")).fill_null(False),
            is_taxon_change=pl.col("$taxon_change_id").is_not_null(),
            is_from_suggestion=cells.flag(pl.col("$vision")),
            disagreement=cells.flag(pl.col("$disagreement")),
            previous_taxon_id=cells.identifier(pl.col("$previous_observation_taxon_id")),
        )
        lacks = pl.any_horizontal(
            pl.col("identification_id", "observation_id", "identifier", "taxon_id", "is_current").is_null()
        )
        faults = {
            "is an identification without a readable id, observation, user, taxon or current flag": lacks,
            "is an identification whose created_at is no date": unreadable("$created_at", "created_at"),
        }
        damaged.append(rows.filter(pl.any_horizontal(faults.values())).select("observation_id"))
        yield intake.sift(rows, faults, pl.col("$id")).select(pl.exclude(r"^\$.*$", ROW))
    # Whose identification such a row was cannot be told, so any record's first report might be the wrong one.
    table.refuse_malformed()


def _taxa(table: Table, intake: Intake) -> Iterator[pl.DataFrame]:
    for chunk in _cells(table, ["id", "name", "ancestry"], ["rank", "rank_level", "is_active"]):
        yield chunk.select(
            taxon_id=cells.identifier(pl.col("$id")),
            name="$name",
            rank="$rank",
            rank_level=cells.number(pl.col("$rank_level")),
            is_active=cells.flag(pl.col("$is_active")).fill_null(True),
            ancestor_ids=pl.col("$ancestry")
            .fill_null("")
            .str.extract_all(r"\d+")
            .cast(pl.List(pl.Int64), strict=False),
        )
    intake.reject_malformed(table)


def _photos(table: Table | None, intake: Intake) -> Iterator[pl.DataFrame]:
    """Older exports have no photo list."""
    yield pl.DataFrame(schema={"observation_id": pl.Int64, **PHOTO})
    for chunk in (
        _cells(table, ["observation_id", "photo_id"], ["photo.medium_url", "photo.license_url"]) if table else ()
    ):
        yield chunk.select(
            observation_id=cells.identifier(pl.col("$observation_id")),
            photo_id=cells.identifier(pl.col("$photo_id")),
            url="$photo.medium_url",
            licence=licence_codes(chunk["$photo.license_url"]),
        )
    if table:
        intake.reject_malformed(table)


def _cells(table: Table, needed: list[str], optional: list[str]) -> Iterator[pl.DataFrame]:
    if missing := [name for name in needed if not table.has(name)]:
        raise InputError(f"{table.source} has no column {missing[0]}, which a site export has.")
    return table.chunks({f"${name}": table.find(name) for name in [*needed, *optional]})
