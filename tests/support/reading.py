"""Reading a file as `import` does, without the second or so that storing and linking take."""

from collections import defaultdict

import polars as pl

from idtrail.ingest import files
from idtrail.ingest.intake import Intake
from idtrail.ingest.own_tables.scores import Classifier
from idtrail.store.pseudonyms import Pseudonyms


def read(path, import_as=None):
    """What would be stored, by kind, and the account of the rows."""
    stored = defaultdict(list)
    intake = Intake(
        "", "", Pseudonyms(b"key"), lambda kind, rows: stored[kind.name].append(kind.conform(rows)), lambda _: None
    )
    for unit in files.find_units(path):
        files._read_file(unit.files[0], import_as, Classifier("simulated"), _published, intake)
    return {name: pl.concat(frames) for name, frames in stored.items()}, intake


def _published(sql, _):
    if "from taxa" in sql:
        return pl.DataFrame({"name": ["Larus canus", "Larus fuscus"]})
    return pl.DataFrame({"record_id": ["inat:1", "inat:2"], "observation_id": [1, 2], "gbif_id": [1, 2]})
