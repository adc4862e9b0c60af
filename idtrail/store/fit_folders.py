"""Reading a fit's folder, and redacting it."""

from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from idtrail.files import move_durably
from idtrail.store.erasure import Erasure
from idtrail.store.obscuring import Obscuring

# It is in the folder of a fit whose records are no longer quite those that it was made from.
REDACTED = "redacted.txt"
_NOTICE = "Some of this fit's records have since been erased, or have lost an obscured point's covariates.\n"


def read_table(folder: Path, name: str) -> pl.DataFrame:
    # As bytes, since Polars would take the path for a pattern.
    return pl.read_parquet((folder / f"{name}.parquet").read_bytes())


def read_document(folder: Path, name: str) -> dict[str, Any]:
    return msgspec.json.decode((folder / f"{name}.json").read_bytes(), type=dict[str, Any])


def redact_fit(folder: Path, draft: Path, erasure: Erasure | None, obscuring: Obscuring | None) -> bool:
    """Return whether there was anything to do. An erased record leaves an empty row, so `row` keeps its meaning."""
    records = before = read_table(folder, "records")
    tables: dict[str, pl.DataFrame] = {}
    if obscuring:
        covariates = filter(None, read_document(folder, "inputs")["model"]["ecology"].split(" + "))
        is_kept = ~obscuring.covers(records)
        records = records.with_columns(pl.when(is_kept).then(name).alias(name) for name in covariates)
    if erasure and (is_theirs := erasure.is_theirs(records)).any():
        records = records.select(pl.when(~is_theirs).then(name).alias(name) for name in records.columns)
        tables = {name: erasure(read_table(folder, name)) for name in ("states", "second_opinions")}
        is_erased_row = pl.col("row").is_in(is_theirs.arg_true().to_list())
        tables["predictions"] = read_table(folder, "predictions").filter(~is_erased_row)
    if records.equals(before):
        return False
    (folder / REDACTED).write_text(_NOTICE, encoding="utf-8")
    # The records go last, since they are what shows that there is work to do.
    for name, table in (tables | {"records": records}).items():
        with draft.open("wb") as file:
            table.write_parquet(file)
        move_durably(draft, folder / f"{name}.parquet")
    return True
