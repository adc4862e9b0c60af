"""A centre's own table of what records were reported as and what they were verified as."""

import polars as pl

from idtrail.errors import InputError
from idtrail.ingest.intake import Intake
from idtrail.ingest.own_tables.columns import ID_FAULTS, ID_SPELLINGS, STATED_ID, ids, listed, saved_at, taxon_name
from idtrail.store.kind import TIME
from idtrail.store.kinds import REPORTS
from idtrail.tabular.tables import Table

SPELLINGS = {
    **ID_SPELLINGS,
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
            + listed(table.columns)
        )
    rows = table.whole(positions)
    intake.reject_malformed(table)
    rows = rows.with_columns(
        *ids(),
        reported_name=taxon_name(pl.col("$reported_name")),
        verified_name=taxon_name(pl.col("$verified_name")),
    )
    names = pl.struct("reported_name", "verified_name")
    faults = {
        **ID_FAULTS,
        "has neither a reported nor a verified name": pl.all_horizontal(
            pl.col("reported_name", "verified_name").is_null()
        ),
    }
    rows = intake.sift(rows, faults, STATED_ID)
    rows = intake.sift(
        rows,
        {"has the id of another row, with other names": names.n_unique().over(REPORTS.key) > 1},
        STATED_ID,
    )
    intake.keep(REPORTS, rows.select(*SPELLINGS, updated_at=pl.lit(saved_at(table.source.path), TIME)))
