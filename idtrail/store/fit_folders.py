"""Reading a fit's folder, and redacting it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from idtrail.files import move_durably
from idtrail.store.erasure import Erasure
from idtrail.store.obscuring import Obscuring

# It is in the folder of a fit whose records are no longer quite those that it was made from.
REDACTED = "redacted.txt"
_NOTICE = "Some of this fit's records have since been erased, or have had their points obscured.\n"
SITE_RESULTS = "occupancy_sites"

type _Edited = tuple[pl.DataFrame, dict[str, pl.DataFrame]]


def read_table(folder: Path, name: str) -> pl.DataFrame:
    # As bytes, since Polars would take the path for a pattern.
    return pl.read_parquet((folder / f"{name}.parquet").read_bytes())


def read_document(folder: Path, name: str) -> dict[str, Any]:
    return msgspec.json.decode((folder / f"{name}.json").read_bytes(), type=dict[str, Any])


def redact_fit(folder: Path, draft: Path, erasure: Erasure | None, obscuring: Obscuring | None) -> bool:
    """Return whether there was anything to do. An erased record leaves an empty row, so `row` keeps its meaning."""
    before = read_table(folder, "records")
    nothing = pl.repeat(False, len(before), eager=True)
    is_erased = erasure.is_theirs(before) if erasure else nothing
    is_obscured = obscuring.covers(before) if obscuring else nothing
    edit = _without_sites if "site" in before else _without_covariates
    records, tables = edit(folder, before, is_erased, is_obscured)
    if records.equals(before):
        return False
    (folder / REDACTED).write_text(_NOTICE, encoding="utf-8")
    # The records go last, since they are what shows that there is work to do.
    for name, table in (tables | {"records": records}).items():
        with draft.open("wb") as file:
            table.write_parquet(file)
        move_durably(draft, folder / f"{name}.parquet")
    return True


def _without_covariates(folder: Path, records: pl.DataFrame, is_erased: pl.Series, is_obscured: pl.Series) -> _Edited:
    """Of a fit to single records. An obscured one still counts for the rates."""
    covariates = list(filter(None, read_document(folder, "inputs")["model"]["ecology"].split(" + ")))
    records = _blanked(_blanked(records, is_obscured, covariates), is_erased, records.columns)
    if not is_erased.any():
        return records, {}
    tables = {name: _semi(read_table(folder, name), records, "record_id") for name in ("states", "second_opinions")}
    is_erased_row = pl.col("row").is_in(is_erased.arg_true().to_list())
    return records, tables | {"predictions": read_table(folder, "predictions").filter(~is_erased_row)}


def _without_sites(folder: Path, records: pl.DataFrame, is_erased: pl.Series, is_obscured: pl.Series) -> _Edited:
    """Of a fit to visits. A site's results tell of each record there, so they go with any one of them."""
    if not (is_gone := is_erased | is_obscured).any():
        return records, {}
    touched, records = records.filter(is_gone), _blanked(records, is_gone, records.columns)
    edits: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
        "places": lambda rows: _semi(rows, records, "site"),
        "chances": lambda rows: _semi(rows, records, "record_id"),
        SITE_RESULTS: lambda rows: rows.join(touched, on="site", how="anti", maintain_order="left"),
    }
    held = [name for name in edits if (folder / f"{name}.parquet").exists()]
    return records, {name: edits[name](read_table(folder, name)) for name in held}


def _blanked(rows: pl.DataFrame, is_gone: pl.Series, columns: list[str]) -> pl.DataFrame:
    return rows.with_columns(pl.when(~is_gone).then(name).alias(name) for name in columns)


def _semi(rows: pl.DataFrame, kept: pl.DataFrame, *key: str) -> pl.DataFrame:
    return rows.join(kept, on=key, how="semi", maintain_order="left")


@dataclass(frozen=True)
class KeptSites:
    """An edit that leaves a pinned table only the results for single sites that the pinned fits still have."""

    folders: list[Path]
    reads = ("fit_id", "site")

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not {*self.reads} <= {*rows.columns}:
            return rows
        kept = [
            read_table(folder, SITE_RESULTS).select(fit_id=pl.lit(folder.name), site="site")
            for folder in self.folders
            if (folder / f"{SITE_RESULTS}.parquet").exists()
        ]
        return _semi(rows, pl.concat([rows.select(self.reads).clear(), *kept]), *self.reads)
