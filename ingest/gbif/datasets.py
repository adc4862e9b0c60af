"""Asking GBIF's registry for datasets' titles, for citations. Nothing fails for want of one."""

from idtrail.errors import ServiceError
from idtrail.ingest.gbif.names import registered_title
from idtrail.ingest.gbif.titles import DATASET_KEY, title_rows
from idtrail.ingest.pulling.http import Client
from idtrail.ingest.pulling.mirror import Mirror
from idtrail.progress import log, progress
from idtrail.store.kinds import DATASETS

# A target group may span thousands of datasets. This many take under two minutes at GBIF's default pace.
TITLES_PER_PULL = 200
_UNTITLED = f"""
    select dataset_key from stored_occurrences anti join stored_datasets using (dataset_key)
    group by dataset_key having regexp_full_match(dataset_key, '{DATASET_KEY}')
    order by count(*) desc, dataset_key limit {TITLES_PER_PULL}
"""


def fetch_titles(client: Client, mirror: Mirror) -> None:
    """Ask the registry about the stored records' datasets, the largest first and each only once."""
    mirror.checkpoint()
    keys = mirror.query(_UNTITLED)["dataset_key"]
    with progress("GBIF's dataset titles", len(keys), "datasets") as advance:
        for key in keys:
            try:
                mirror.keep(DATASETS, title_rows({key: registered_title(client, key)}))
            except ServiceError as error:
                log.info("Some datasets are cited without a title until a later pull. %s", error)
                return
            advance(1)
