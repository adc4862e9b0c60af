"""The titles of GBIF's datasets, as a download carries them."""

import re
from pathlib import PurePosixPath
from xml.etree import ElementTree

import polars as pl

from idtrail.errors import InputError
from idtrail.progress import log
from idtrail.tabular.source import Source

DATASET_KEY = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_HEAD_BYTES, _LONGEST_TITLE = 1 << 20, 500


def titles_beside(occurrences: Source) -> pl.DataFrame:
    """Those in the folder `dataset` of a Darwin Core archive, whether it is zipped or unpacked."""
    if occurrences.member:
        folder = PurePosixPath(occurrences.member).with_name("dataset")
        files = [
            each for each in Source(occurrences.path).members() if PurePosixPath(str(each.member)).parent == folder
        ]
    else:
        files = [Source(path) for path in occurrences.path.with_name("dataset").glob("*.xml")]
    titles = {file.name[:-4]: _title_in(file) for file in files if re.fullmatch(rf"{DATASET_KEY}\.xml", file.name)}
    return title_rows(titles).drop_nulls()


def _title_in(file: Source) -> str | None:
    """In EML, the dataset's title comes before those of its project and sources."""
    parser: ElementTree.XMLPullParser[ElementTree.Element] = ElementTree.XMLPullParser(["end"])
    try:
        parser.feed(file.head(_HEAD_BYTES))
        for *_, element in parser.read_events():
            if isinstance(element, ElementTree.Element) and element.tag == "title":
                return "".join(element.itertext())
    except ElementTree.ParseError, LookupError, ValueError, InputError:
        log.debug("%s has no readable title", file.name, exc_info=True)
    return None


def title_rows(titles: dict[str, str | None]) -> pl.DataFrame:
    tidy = [(key, " ".join((title or "").split())[:_LONGEST_TITLE] or None) for key, title in titles.items()]
    return pl.DataFrame(tidy, dict.fromkeys(("dataset_key", "title"), pl.String), orient="row")
