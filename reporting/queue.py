"""The records most worth an expert's time: those whose present name is likeliest to be wrong."""

import polars as pl

from idtrail.errors import InputError
from idtrail.reporting.database import Database, ask, define, link, rows
from idtrail.reporting.privacy import unmet_names

MOST_RECORDS = 10_000


def review_queue(
    db: Database,
    *,
    size: int,
    audit_share: float,
    seed: int,
    region: str | None = None,
    study: str | None = None,
    taxon: str | None = None,
) -> pl.DataFrame:
    """Most doubted first. The audit's records are spread among them, so that an hour cut short still has its share."""
    if not 1 <= size <= MOST_RECORDS:
        raise InputError(f"A queue of {size:,} records was asked for. Give from 1 to {MOST_RECORDS:,}.")
    if not 0 <= audit_share <= 1:
        raise InputError(f"The audit's share is {audit_share}. Give a number from 0 to 1.")
    if taxon is not None and unmet_names(db, [taxon := " ".join(taxon.split())]):
        raise InputError(f'No stored taxon is called "{taxon}". Give the scientific name of a species or a group.')
    define(db, "ranked_doubts")
    counts = {"size": size, "audited": round(size * audit_share), "seed": str(seed)}
    queue = explain(db, ask(db, "queue_candidates", region=region, study=study, taxon=taxon, **counts))
    # The audit goes in an order that has nothing to do with doubt.
    turn = pl.when("is_audit").then(pl.col("record_id").hash(seed)).otherwise(pl.int_range(pl.len(), dtype=pl.UInt64))
    return (
        queue.with_columns(turn=turn)
        .sort(((pl.col("turn").rank() - 0.5) / pl.len()).over("is_audit"), "is_audit")
        .drop("turn")
    )


def explain(db: Database, chosen: pl.DataFrame) -> pl.DataFrame:
    """Rows with a `record_id` among the `ranked_doubts`, each with its link, names, probability and reason."""
    db.register("chosen", chosen)
    db.register("explained", ask(db, "queue_rows"))
    return rows(db, f"select * exclude (observation_id, gbif_id), {link('explained')} as link from explained")
