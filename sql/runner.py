"""Runs the SQL files in order into a new database file."""

from collections.abc import Callable
from dataclasses import replace
from importlib import resources
from pathlib import Path

import duckdb

from idtrail.database import literal, packaged_sql
from idtrail.digest import digest
from idtrail.errors import WorkspaceError
from idtrail.sql.descriptions import tables
from idtrail.store.kinds import DELETIONS, LISTINGS, OBSERVATIONS, OCCURRENCES, PHOTO_SCORES, TAXA
from idtrail.store.reading import newest, order

# Each stage lists its files in order. A name under tables/ is published. One under steps/ is a temporary
# table, or a view if it is too wide to be worth holding. A table that no other file reads need not be listed:
# it comes last in "fits" if it gathers fits' results, and otherwise last in "studies".
STAGES = {
    "records": """
        gone repeated_observations merged_observations latest_observations current_observations deleted_identifications
        observations identifications photos repeated_occurrences keyed_occurrences occurrences
        gbif_taxa known_taxa taxon_names taxonomy lifted_taxa taxa
        first_reports opinions gbif_ids imported_reports verdict_names sensitive_taxa sensitive_names
        sensitive_records name_owners records experience linked verifications verdicts
        datasets sources rejected_rows new_changes changes
        study_taxa study_members testimony
        imported_scores scores heads
    """,
    "studies": """
        record_regions study_records study_scores covariates target_taxa
        claims stances judgements pair_counts rates rates_by_report rates_by_truth doubts
    """,
    "fits": "fits",
    "status": "status",
}
VIEWS = {"latest_observations", "current_observations", "keyed_occurrences", "records", "linked"}
# DuckDB 2.0's own format opens in no 1.x client.
STORAGE_VERSION = "v1.0.0"


class Build:
    """Builds into `path`, on a connection that has the `stored_<kind>` views.

    The caller defines the inputs that are not stored facts before the stage that reads them: `studies`,
    `study_states`, `study_regions`, `site_rules`, `regions`, `sensitive_list`, `erased_records` and `this_refresh`
    for "records"; `in_outline` and `sampled` for "studies"; `published_fits`, `stale_fits` and the `results_*`
    views for "fits"; and `region_status` for "status".
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, path: Path) -> None:
        self._db = db
        # A build that is cut short is thrown away, so it needs no log.
        db.execute(f"attach {literal(path)} as db (storage_version '{STORAGE_VERSION}', recovery_mode no_wal_writes)")
        # FSST would make the file two fifths smaller, and linking a fifth slower.
        db.execute("set disabled_compression_methods = 'fsst'")
        db.execute(packaged_sql("idtrail.sql", "macros"))
        repeated = "from stored_observations semi join repeated_observations using (observation_id)"
        self._newest = {
            "gone": {f"newest_{kind.name}": newest(kind) for kind in (DELETIONS, LISTINGS, TAXA)},
            "occurrences": {
                "newest_repeated": newest(
                    replace(OCCURRENCES, key=("record_id",)), "(from keyed_occurrences where is_repeated)"
                )
            },
            "scores": {"newest_photo_scores": newest(PHOTO_SCORES)},
            "merged_observations": {
                "newest_full": newest(OBSERVATIONS, f"({repeated} where identifications is not null)"),
                "ranked_versions": f"""(
                    select *, row_number() over (partition by observation_id order by {order(OBSERVATIONS)}) as rank
                    from stored_observations
                    semi join ({repeated} where identifications is null) using (observation_id)
                )""",
            },
        }
        self._previous = "db"

    def compare_with(self, previous: Path) -> None:
        """Work out `changes` against this earlier database. Without one, every record is new."""
        self._db.execute(f"attach {literal(previous)} as previous (read_only)")
        self._previous = "previous"

    def run(self, stage: str, advance: Callable[[int], None]) -> None:
        for name in steps(stage):
            for view, sql in self._views_before(name).items():
                self._db.execute(f"create temp view {view} as from {sql}")
            if name in tables():
                self._publish(name)
            else:
                form = "view" if name in VIEWS else "table"
                self._db.execute(f"create temp {form} {name} as {packaged_sql('idtrail.sql', f'steps/{name}')}")
            advance(1)

    def close(self) -> None:
        self._db.execute("detach db")

    def _views_before(self, name: str) -> dict[str, str]:
        if name != "new_changes":
            return self._newest.get(name, {})
        return {
            f"previous_{table}": f"{self._previous}.{table} where {self._previous == 'previous'}"
            for table in ("verifications", "identifications")
        }

    def _publish(self, name: str) -> None:
        table = tables()[name]
        sql = (
            f"from published_fits join results_{table.results} using (fit_id)"
            if table.results
            else packaged_sql("idtrail.sql", f"tables/{name}")
        )
        self._db.execute(f"create or replace table db.{name} as {sql}")
        if table.checked_key:
            twice = self._db.execute(
                f"select {table.checked_key} from db.{name} group by all having count(*) > 1"
            ).fetchone()
            if twice:
                raise WorkspaceError(
                    f"Linking gave {name} two rows for {twice}, so nothing was published. This is a fault in idtrail."
                )
        comments = [f"comment on table db.{name} is {literal(table.description)}"]
        comments += [f'comment on column db.{name}."{c}" is {literal(text)}' for c, text in table.columns.items()]
        self._db.execute(f"begin; {'; '.join(comments)}; commit")


def steps(stage: str) -> list[str]:
    listed = " ".join(STAGES.values()).split()
    homes = {name: "fits" if table.results else "studies" for name, table in tables().items() if name not in listed}
    return [*STAGES[stage].split(), *(name for name, home in homes.items() if home == stage)]


def step_count(*stages: str) -> int:
    return sum(len(steps(stage)) for stage in stages)


def sql_version() -> str:
    """Changes when the SQL or its descriptions do, so that an upgrade links again."""
    package = resources.files("idtrail.sql")
    files = [file for folder in (package, package / "steps", package / "tables") for file in folder.iterdir()]
    return digest({file.name: file.read_text("utf-8") for file in files if file.name.endswith((".sql", ".toml"))})
