"""A published table as a file to pass on, with an account of every row that it lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from idtrail.database import literal
from idtrail.errors import InputError
from idtrail.files import replacing
from idtrail.reporting.citation import Citation, cite, cite_fits, cite_workspace
from idtrail.reporting.database import Database, define, rows
from idtrail.reporting.policy import Policy
from idtrail.reporting.privacy import PublicTable, public_table, whole_table
from idtrail.reporting.public_grid import public_grid
from idtrail.settings.section import suggest
from idtrail.store.kinds import LICENCES
from idtrail.tabular.writing import check_ending, write_table

RESERVED = "all rights reserved"
# A large table is sorted on disk, and passes to the file in batches. Each thread needs memory of its own to sort.
_THREADS, _MEMORY_MB, _BATCH_ROWS = 2, 400, 30_000
_NAMED = ("reported_name", "accepted_name", "actual_name", "present_name", "alternative_name", "name", "state", "label")
_ADDED = {
    "link": "The record's page, which credits its observer.",
    "records": "Records that are nearest to the cell: the recording effort.",
    "is_coarsened": "Whether the cell is a coarse one that stands in for those around sensitive records.",
    **dict.fromkeys("xy", "In the coordinate system that was asked for."),
}


@dataclass(frozen=True)
class Selection:
    """Which rows are wanted. No licences means any, and also none."""

    study: str | None = None
    region: str | None = None
    licences: Sequence[str] = ()
    photo_licences: Sequence[str] = ()


@dataclass(frozen=True)
class Exported:
    path: Path
    rows: int
    coarsened: int
    # Rows left out, by reason.
    removed: dict[str, int] = field(default_factory=dict)
    # For whoever made the export, and so not in its notes.
    warnings: list[str] = field(default_factory=list)

    @property
    def lines(self) -> list[str]:
        removed = [f"Left out as {reason}: {count:,}." for reason, count in self.removed.items()]
        coarsened = [f"Sensitive, and given only by coarse place and year: {self.coarsened:,}."] * bool(self.coarsened)
        return [f"Rows written: {self.rows:,}.", *coarsened, *removed]


def export_table(
    db: Database,
    table: str,
    path: Path,
    policy: Policy,
    wanted: Selection,
    *,
    crs: str | None,
    is_internal: bool,
    scratch: Path,
) -> Exported:
    """Write the file, and beside it `FILE.about.txt` with its account, citation and columns."""
    check_ending(path)
    db.execute(f"set threads = {_THREADS}; set memory_limit = '{_MEMORY_MB}MB'")
    db.execute(f"set temp_directory = {literal(scratch / 'spill')}")
    meanings = _meanings(db, table := table.lower())
    view = whole_table(db, table) if is_internal else _public(db, table, policy)
    reason = f"case {' '.join(f'when {test} then {why}' for test, why in _filters(table, view, wanted))} end"
    kept = f"from {view.source} where {reason} is null"
    counts = rows(
        db,
        f"select {reason} as reason, count(*) as n, count_if({view.is_coarsened})::bigint "
        f"from {view.source} group by 1 order by 1",
    )
    [(_, written, coarsened)] = counts.filter(pl.col("reason").is_null()).rows() or [(None, 0, 0)]
    removed = dict(counts.drop_nulls("reason").select("reason", "n").iter_rows())
    exported = Exported(path, written, coarsened, removed, [] if written else _why_empty(db, table, wanted, removed))
    check_ending(path, written)

    citation = _citation(db, table, view, kept, policy)
    marking = "Internal. It has exact points and pseudonyms of people. Do not send it outside."
    notes = [
        (table, meanings.pop("")),
        ("Marking", marking if is_internal else "For outside use. It names no people, and no exact sensitive point."),
        *(("Rows", line) for line in exported.lines),
        *(("Cite", line) for line in [*citation.lines, citation.advice] if line),
        *(
            (f"GBIF dataset {key}", f"{count:,} records" + f" of {title}" * bool(title))
            for key, title, count in citation.gbif_datasets.iter_rows()
        ),
        *((name, (_ADDED | meanings)[name]) for name in [*view.columns, *"xy" * bool(crs)]),
    ]
    columns = {
        name: f"coalesce({sql}, '{RESERVED}')" if name == "licence" else sql for name, sql in view.columns.items()
    }
    selected = ", ".join(f'{sql} as "{name}"' for name, sql in columns.items())
    # Sorted by what is shown, since a row's place among the ids would give its own away.
    result = db.sql(f"select {selected} {kept} order by all").pl(_BATCH_ROWS, lazy=True)
    write_table(_with_local_names(result, policy.local_names), path, name=table, crs=crs, notes=notes)
    with replacing(path.with_name(f"{path.name}.about.txt")) as partial:
        partial.write_text("".join(f"{topic}: {text}\n" for topic, text in notes), encoding="utf-8")
    return exported


def _meanings(db: Database, table: str) -> dict[str, str]:
    """Each column's comment, and under the empty name the table's."""
    tables = dict(
        rows(db, "select table_name, comment from duckdb_tables() where not temporary order by 1").iter_rows()
    )
    if table not in tables:
        raise InputError(f'There is no table "{table}" ({suggest(table, tables)})')
    columns = rows(db, "select column_name, comment from duckdb_columns() where table_name = $name", name=table)
    return {name: text.replace(" Null means all rights reserved.", "") for name, text in columns.iter_rows()} | {
        "": tables[table]
    }


def _public(db: Database, table: str, policy: Policy) -> PublicTable:
    if table == "grid_shares":
        db.register("public_grid", public_grid(db, policy.reach_km, policy.grid_degrees))
        return replace(whole_table(db, "public_grid"), is_coarsened="t.is_coarsened")
    if table == "occupancy_sites":
        define(db, "public_occupancy_sites")
        public = "select (fit_id, state, site, season) from public_occupancy_sites"
        return replace(whole_table(db, table), is_withheld=f"(t.fit_id, t.state, t.site, t.season) not in ({public})")
    return public_table(db, table, policy.grid_degrees)


def _filters(table: str, view: PublicTable, wanted: Selection) -> list[tuple[str, str]]:
    """SQL for each test that removes a row, and for its reason."""
    filters: list[tuple[str, str]] = []
    for column, members in (("study", "study_records"), ("region", "record_regions")):
        if (name := getattr(wanted, column)) is None:
            continue
        if column in view.columns:
            test = f"t.{column} is distinct from {literal(name)}"
        elif view.is_of_records:
            inside = f"v.record_id in (select record_id from {members} where {column} = {literal(name)})"
            test = f"({inside}) is not true"
        else:
            raise InputError(f"The table {table} is not divided by {column}.")
        # Which sensitive records a small region holds, or even how many, would narrow their place down.
        hidden = [view.is_withheld, view.is_coarsened if view.is_of_records else "false"]
        if column == "region" and set(hidden) != {"false"}:
            filters.insert(0, (" or ".join([test, *hidden]), "'not in the region, or sensitive'"))
        else:
            filters.insert(0, (test, literal(f"not in the {column}")))
    if wanted.licences and not view.is_of_records:
        raise InputError(f"The rows of {table} are not single records, and have no licence to filter by.")
    if wanted.photo_licences and table != "photos":
        raise InputError("Only the table photos has the photos' licences.")
    for whose, column, codes in (
        ("record", "v.licence", wanted.licences),
        ("photo", "t.licence", wanted.photo_licences),
    ):
        if codes:
            own = "t.licence" if whose == "record" and table in ("observations", "occurrences") else column
            allowed = ", ".join(literal(_licence(code)) for code in codes)
            filters.append(
                (
                    f"coalesce({own}, '') not in ({allowed})",
                    f"'having the {whose} licence ' || coalesce({own}, '{RESERVED}')",
                )
            )
    return [*filters, (view.is_withheld, "'sensitive, or of a record that has gone'")]


def _why_empty(db: Database, table: str, wanted: Selection, removed: Mapping[str, int]) -> list[str]:
    placed = "select count(*) from record_regions where region = $region"
    if wanted.region not in (None, "all") and not rows(db, placed, region=wanted.region).item():
        return [
            f"No record lies in {wanted.region}. JSON that is imported from iNaturalist names no country, "
            "so such a region needs its `place` in idtrail.toml too, or `polygons` if the JSON has no place_ids."
        ]
    if table == "photos" and not removed:
        return ["No photo is known. They come with iNaturalist's API records and site exports, and not with GBIF's."]
    if table == "grid_shares" and not removed:
        return ["There is no map. It takes a study with a covariate, and a published fit: see `idtrail status`."]
    if "fit_id" in whole_table(db, table).columns and not removed:
        return ["No published fit has such results. `idtrail status` says how each region stands."]
    return []


def _licence(spelling: str) -> str:
    code = "-".join(spelling.lower().replace("_", " ").replace("-", " ").split())
    if code not in LICENCES:
        raise InputError(f'"{spelling}" is not a licence. Choose from: {", ".join(LICENCES)}.')
    return code


def _citation(db: Database, table: str, view: PublicTable, kept: str, policy: Policy) -> Citation:
    if view.is_of_records:
        distinct = "distinct" * (table != "verifications")
        records = f"select {distinct} v.record_id, v.dataset_key, 1 as records {kept} and v.record_id is not null"
        return cite(db, records, is_simulated=policy.is_simulated)
    if "fit_id" in view.columns:
        fit_ids = rows(db, f"select distinct fit_id {kept} and fit_id is not null")["fit_id"].to_list()
        return cite_fits(db, fit_ids, is_simulated=policy.is_simulated)
    return cite_workspace(db, is_simulated=policy.is_simulated)


def _with_local_names(table: pl.LazyFrame, names: Mapping[str, str]) -> pl.LazyFrame:
    """Each column of scientific names, followed by the same in the centre's language."""
    columns: list[pl.Expr] = []
    for name in table.collect_schema():
        columns.append(pl.col(name))
        if names and name in _NAMED:
            columns.append(
                pl.col(name).replace_strict(names, default=None, return_dtype=pl.String).alias(f"{name}_local")
            )
    return table.select(columns)
