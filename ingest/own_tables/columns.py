"""What a centre's own tables share: how they name a record and a taxon, and which of two is the newer."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from idtrail.ingest.intake import unreadable
from idtrail.tabular import cells

ID_SPELLINGS = {
    "gbif_id": ["gbif_id", "gbif_key", "gbif"],
    "observation_id": ["observation_id", "inaturalist_id", "inat_id", "inaturalist_observation_id"],
}
# Faults of the ids, which were read from the cells `$gbif_id` and `$observation_id`.
ID_FAULTS = {
    "has no id": pl.col("$gbif_id").is_null() & pl.col("$observation_id").is_null(),
    "has an id that is not a whole number with all its digits": unreadable("$gbif_id", "gbif_id")
    | unreadable("$observation_id", "observation_id"),
}
STATED_ID = pl.coalesce("$gbif_id", "$observation_id")
NO_NAME = ["", "-", "?", "none", "pending", "unknown", "unverified", "not verified", "unchecked", "not checked"]
# After a genus, an author is told from a capitalised epithet by a year or a full stop. A hybrid keeps its whole name.
_AUTHOR = (
    r"^(\S+ [a-z-]+(?: [a-z.-]+){0,2}?) \(?\p{Lu}(?:[^x×]|\Sx)*$"
    r"|^(\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)??) \(?(?:\p{Lu}\p{Ll}*\.|\p{Lu}\p{Ll}+(?: & \S+)?,? \d{4})\)?$"
)


def saved_at(path: Path) -> datetime:
    """Such a table has no times of its own. Of two that disagree, the one saved last wins."""
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def ids() -> list[pl.Expr]:
    """Each id, from a cell that holds it or the address of the record's page."""
    return [
        cells.identifier(pl.col(f"${name}").str.replace(r"^https?://\S+/(\d+)/?$", "${1}")).alias(name)
        for name in ID_SPELLINGS
    ]


def taxon_name(cell: pl.Expr) -> pl.Expr:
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


def listed(columns: list[str]) -> str:
    return f"Its columns are: {', '.join(columns[:12])}{', ...' if len(columns) > 12 else ''}."
