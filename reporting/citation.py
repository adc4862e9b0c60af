"""How to cite the records behind a fit or an export."""

from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version

import polars as pl

from idtrail.reporting.database import Database, rows

DERIVED_DATASET_FORM = "https://www.gbif.org/derived-dataset/register"
# A fit that borrows has drawn on all its study's records, so a second such fit of that study adds none.
_FITS_RECORDS = """
    select dataset_key,
        coalesce(max(records + borrowed_records), 0) + coalesce(sum(records) filter (borrowed_records is null), 0)
            as used
    from fit_datasets join (select fit_id, analysis from fits) using (fit_id)
    where fit_id in (select unnest($ids::varchar[]))
    group by study, analysis, dataset_key
    -- A study's analyses read mostly the same records.
    qualify row_number() over (partition by study, dataset_key order by used desc) = 1
"""


@dataclass(frozen=True)
class Citation:
    # `dataset_key`, `title` and `records`. A null key stands for the records that did not come through GBIF.
    datasets: pl.DataFrame
    dois: list[str]
    accessed: datetime | None
    is_simulated: bool

    @property
    def gbif_datasets(self) -> pl.DataFrame:
        return self.datasets.drop_nulls("dataset_key").sort("records", "dataset_key", descending=[True, False])

    @property
    def lines(self) -> list[str]:
        gbif, day = self.gbif_datasets, f", as held on {self.accessed:%Y-%m-%d}" if self.accessed else ""
        through_gbif = int(gbif["records"].sum())
        direct = int(self.datasets["records"].sum()) - through_gbif
        lines = [
            "Simulated records: none of them is real, and there is nothing to cite." * self.is_simulated,
            *(f"GBIF.org. GBIF Occurrence Download https://doi.org/{doi}" for doi in self.dois if through_gbif),
            f"Records through GBIF.org{day}: {through_gbif:,}, from {len(gbif):,} of its datasets."
            * bool(through_gbif),
            f"Records from iNaturalist's contributors (https://www.inaturalist.org) or the centre's own tables "
            f"that did not come through GBIF{day}: {direct:,}." * bool(direct),
            f"Linked and modelled with idtrail {version('idtrail')}.",
        ]
        return [line for line in lines if line]

    @property
    def credits(self) -> list[str]:
        """A line for each GBIF dataset, the largest first."""
        return [
            f"{title or 'GBIF dataset'} (https://www.gbif.org/dataset/{key}): {records:,} record{'s' * (records != 1)}."
            for key, title, records in self.gbif_datasets.iter_rows()
        ]

    @property
    def advice(self) -> str:
        if self.gbif_datasets.is_empty() or self.is_simulated:
            return ""
        why = "A download's DOI covers more records than were used" if self.dois else "Searches have no DOI"
        return f"{why}. For one of your own, give the counts by dataset to {DERIVED_DATASET_FORM}"


def cite(
    db: Database, records: str, *, is_simulated: bool, accessed: datetime | None = None, **params: object
) -> Citation:
    """From SQL for rows of `dataset_key` and `records`. Downloads stored after `accessed` are not named."""
    counts = f"select dataset_key, sum(records)::bigint as records from ({records}) group by all"
    titled = f"select dataset_key, title, used.records from ({counts}) as used left join datasets using (dataset_key)"
    datasets = rows(db, titled, **params)
    latest = "select greatest((select max(stored_at) from sources), (select max(pulled_at) from status))"
    accessed = accessed or rows(db, latest).item()
    dois = rows(
        db, "select distinct doi from sources where doi is not null and stored_at <= $at order by 1", at=accessed
    )
    return Citation(datasets, dois["doi"].to_list(), accessed, is_simulated)


def cite_fits(db: Database, fit_ids: list[str], *, is_simulated: bool) -> Citation:
    """The records behind these published fits, those borrowed from other regions included."""
    latest = "select max(fitted_at) from fits where fit_id in (select unnest($ids::varchar[]))"
    accessed = rows(db, latest, ids=fit_ids).item()
    records = f"select dataset_key, used as records from ({_FITS_RECORDS})"
    return cite(db, records, is_simulated=is_simulated, accessed=accessed, ids=fit_ids)


def cite_workspace(db: Database, *, is_simulated: bool) -> Citation:
    return cite(db, "select dataset_key, 1 as records from verifications", is_simulated=is_simulated)
