"""A centre's own table of what records were reported as and what they were verified as."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from idtrail.errors import InputError
from idtrail.ingest.intake import Intake, unreadable
from idtrail.store.kind import TIME
from idtrail.store.kinds import REPORTS
from idtrail.tabular import cells
from idtrail.tabular.tables import Table

SPELLINGS = {
    "gbif_id": ["gbif_id", "gbif_key", "gbif"],
    "observation_id": ["observation_id", "inaturalist_id", "inat_id", "inaturalist_observation_id"],
    "reported_name": ["reported", "reported_name", "reported_species", "reported_as"],
    "verified_name": [
        "verified",
        "verified_name",
        "verified_species",
        "verified_as",
        "accepted",
        "accepted_name",
    ],
}
NO_NAME = ["", "-", "?", "none", "pending", "unknown", "unverified", "not verified", "unchecked", "not checked"]
# After a genus, an author is told from a capitalised epithet by a year or a full stop. A hybrid keeps its whole name.
_AUTHOR = (
    r"^(\S+ [a-z-]+(?: [a-z.-]+){0,2}?) \(?\p{Lu}(?:[^x×]|\Sx)*$"
    r"|^(\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)??) \(?(?:\p{Lu}\p{Ll}*\.|\p{Lu}\p{Ll}+(?: & \S+)?,? \d{4})\)?$"
)


def is_reports(table: Table) -> bool:
    return any(map(table.has, SPELLINGS["reported_name"]))


def read_reports(table: Table, intake: Intake) -> None:
    intake.format = "reports"
    positions = {f"${name}": table.find(*spellings) for name, spellings in SPELLINGS.items()}
    missing = [SPELLINGS[name][0] for name in ("reported_name", "verified_name") if positions[f"${name}"] is None]
    if positions["$gbif_id"] is None and positions["$observation_id"] is None:
        missing.insert(0, "gbif_id or observation_id")
    if missing:
        raise InputError(
            f"{table.source} is not a table of reports: it has no column {', and no '.join(missing)}. "
            f"Its columns are: {', '.join(table.columns[:12])}{', ...' if len(table.columns) > 12 else ''}."
        )
    chunks = list(table.chunks(positions))
    intake.reject_malformed(table)
    if not chunks:
        return
    rows = pl.concat(chunks).with_columns(
        gbif_id=_id(pl.col("$gbif_id")),
        observation_id=_id(pl.col("$observation_id")),
        reported_name=_name(pl.col("$reported_name")),
        verified_name=_name(pl.col("$verified_name")),
    )
    names = pl.struct("reported_name", "verified_name")
    faults = {
        "has no id": pl.col("$gbif_id").is_null() & pl.col("$observation_id").is_null(),
        "has an id that is not a whole number with all its digits": unreadable("$gbif_id", "gbif_id")
        | unreadable("$observation_id", "observation_id"),
        "has neither a reported nor a verified name": pl.all_horizontal(
            pl.col("reported_name", "verified_name").is_null()
        ),
    }
    stated_id = pl.coalesce("$gbif_id", "$observation_id")
    rows = intake.sift(rows, faults, stated_id)
    rows = intake.sift(
        rows,
        {"has the id of another row, with other names": names.n_unique().over(REPORTS.key) > 1},
        stated_id,
    )
    intake.keep(REPORTS, rows.select(*SPELLINGS, updated_at=pl.lit(saved_at(table.source.path), TIME)))


def saved_at(path: Path) -> datetime:
    """A table of reports has no times of its own. Of two that disagree, the one saved last wins."""
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def _id(cell: pl.Expr) -> pl.Expr:
    """An id, or the address of the record's page."""
    return cells.identifier(cell.str.replace(r"^https?://\S+/(\d+)/?$", "${1}"))


def _name(cell: pl.Expr) -> pl.Expr:
    """A name as the services spell it: no author or rank marker, and only the genus capitalised."""
    bare = (
        cell.str.normalize("NFKC")
        .str.replace_all(r"[\s_]+", " ")
        .str.replace(_AUTHOR, "${1}${2}")
        .str.to_lowercase()
        .str.replace(r" (?:subsp|ssp|var|f)\.? ", " ")
        # An uncertain species names only its genus.
        .str.replace(r"^(\S+) (?:spp?\.?|(?:cf|aff)\.? .*|\S+ ?(?:/| or ).*|\S+ ?\?)$", "${1}")
    )
    spelt = pl.when(bare == "other").then(bare).otherwise(bare.str.head(1).str.to_uppercase() + bare.str.slice(1))
    return pl.when(~bare.is_in(NO_NAME)).then(spelt)
