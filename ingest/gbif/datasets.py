"""The titles of GBIF's datasets, for citations. Nothing fails for want of one."""

import re
from pathlib import PurePosixPath
from xml.etree import ElementTree

import polars as pl

from idtrail.errors import InputError, ServiceError
from idtrail.ingest.gbif.names import registered_title
from idtrail.ingest.pulling.http import Client
from idtrail.ingest.pulling.mirror import Mirror
from idtrail.progress import log, progress
from idtrail.store.kinds import DATASETS
from idtrail.tabular.source import Source

# A target group may span thousands of datasets. This many take under two minutes at GBIF's default pace.
TITLES_PER_PULL = 200
_KEY = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_HEAD_BYTES, _LONGEST_TITLE = 1 << 20, 500
_UNTITLED = f"""
    select dataset_key from stored_occurrences anti join stored_datasets using (dataset_key)
    group by dataset_key having regexp_full_match(dataset_key, '{_KEY}')
    order by count(*) desc, dataset_key limit {TITLES_PER_PULL}
"""


def fetch_titles(client: Client, mirror: Mirror) -> None:
    """Ask the registry about the stored records' datasets, the largest first and each only once."""
    mirror.checkpoint()
    keys = mirror.query(_UNTITLED)["dataset_key"]
    with progress("GBIF's dataset titles", len(keys), "datasets") as advance:
        for key in keys:
            try:
                mirror.keep(DATASETS, _rows({key: registered_title(client, key)}))
            except ServiceError as error:
                log.info("Some datasets are cited without a title until a later pull. %s", error)
                return
            advance(1)


def titles_beside(occurrences: Source) -> pl.DataFrame:
    """Those in the folder `dataset` of a Darwin Core archive, whether it is zipped or unpacked."""
    if occurrences.member:
        folder = PurePosixPath(occurrences.member).with_name("dataset")
        files = [
            each for each in Source(occurrences.path).members() if PurePosixPath(str(each.member)).parent == folder
        ]
    else:
        files = [Source(path) for path in occurrences.path.with_name("dataset").glob("*.xml")]
    titles = {file.name[:-4]: _title_in(file) for file in files if re.fullmatch(rf"{_KEY}\.xml", file.name)}
    return _rows(titles).drop_nulls()


def _title_in(file: Source) -> str | None:
    """In EML, the dataset's title comes before those of its project and sources."""
    parser: ElementTree.XMLPullParser[ElementTree.Element] = ElementTree.XMLPullParser(["end"])
    try:
        parser.feed(file.head(_HEAD_BYTES))
        for *_, element in parser.read_events():
            if isinstance(element, ElementTree.Element) and element.tag == "title":
                return "".join(element.itertext())
    except (ElementTree.ParseError, LookupError, ValueError, InputError):
        log.debug("%s has no readable title", file.name, exc_info=True)
    return None


def _rows(titles: dict[str, str | None]) -> pl.DataFrame:
    tidy = [(key, " ".join((title or "").split())[:_LONGEST_TITLE] or None) for key, title in titles.items()]
    return pl.DataFrame(tidy, dict.fromkeys(("dataset_key", "title"), pl.String), orient="row")
