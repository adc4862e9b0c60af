"""What the SQL needs besides stored facts: the settings as tables, and the work that takes geometry or rasters."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import msgspec
import polars as pl

from idtrail.database import literal
from idtrail.errors import SettingsError
from idtrail.ingest.geography.layers import locate
from idtrail.ingest.own_tables.name_lists import read_name_list
from idtrail.store import questions
from idtrail.store.kinds import LOOKUPS
from idtrail.store.manifest import Attempt
from idtrail.store.reading import empty, newest, scan
from idtrail.store.results import RESULTS
from idtrail.workspace import Workspace


def input_files(workspace: Workspace) -> dict[str, Path]:
    """The rasters, polygons and lists that linking reads. One that should be there and is not is an error."""
    settings = workspace.settings
    files: dict[str, Path] = {}
    for study in settings.studies.values():
        files |= {f"covariates.{name}": locate(workspace, name).path for name in study.covariates}
    named = {f"regions.{name}": region.polygons for name, region in settings.regions.items()}
    for key, file in (named | {"privacy.sensitive_file": settings.privacy.sensitive_file}).items():
        if file:
            files[key] = workspace.root / file
            if not files[key].is_file():
                raise SettingsError(f"{key}: there is no file {files[key]}.")
    return files


def sensitive_list(workspace: Workspace) -> list[str]:
    privacy = workspace.settings.privacy
    listed = read_name_list(workspace.root / privacy.sensitive_file) if privacy.sensitive_file else []
    return sorted({*privacy.sensitive, *listed})


class LinkInputs:
    def __init__(self, workspace: Workspace, db: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self._workspace, self._db, self._scratch = workspace, db, scratch
        self._settings = workspace.settings
        self._regions = self._settings.regions
        answers = db.execute(f"select question, answer from {newest(LOOKUPS)}").fetchall()
        self._answers: dict[str, Any] = {question: msgspec.json.decode(answer) for question, answer in answers}

    def define(self, name: str, rows: Any, /, **schema: Any) -> None:
        path = self._scratch / f"{name}.parquet"
        table = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(list(rows), schema, orient="row")
        with path.open("wb") as file:
            table.write_parquet(file, compression="lz4")
        self._db.execute(f"create temp table {name} as from {scan([path], {})}")

    def define_settings(self) -> None:
        studies = self._settings.studies.items()
        self.define("sensitive_list", [(name,) for name in sensitive_list(self._workspace)], name=pl.String)
        self.define(
            "studies",
            [(name, *(s.years or (None, None)), s.experience_cap, s.min_age_days) for name, s in studies],
            study=pl.String,
            first_year=pl.Int32,
            last_year=pl.Int32,
            experience_cap=pl.Int64,
            min_age_days=pl.Float64,
        )
        self.define(
            "study_states",
            [
                (
                    name,
                    state,
                    s.inaturalist_ids.get(state) or self._answers.get(questions.inaturalist_taxon(state)),
                )
                for name, s in studies
                for state in s.states
            ],
            study=pl.String,
            state=pl.String,
            taxon_id=pl.Int64,
        )
        self.define(
            "study_regions",
            [(name, r) for name, s in studies for r in s.regions],
            study=pl.String,
            region=pl.String,
        )
        self.define(
            "site_rules",
            [(name, s.target_group, s.sites.km, *s.sites.months) for name, s in studies if s.occupancy or s.bias],
            study=pl.String,
            target_group=pl.String,
            km=pl.Float64,
            first_month=pl.Int32,
            last_month=pl.Int32,
        )
        self.define(
            "regions",
            [
                (
                    name,
                    r.country,
                    r.place or self._answers.get(questions.country_place(r.country or "")),
                    bool(r.polygons),
                )
                for name, r in self._regions.items()
            ],
            region=pl.String,
            country=pl.String,
            place_id=pl.Int64,
            is_drawn=pl.Boolean,
        )

    def define_geography(self) -> None:
        """Which outlines each record lies in, and the covariates at each study record's point."""
        inside = [pl.DataFrame(schema={"record_id": pl.String, "region": pl.String}), *self._inside()]
        sampled = [pl.DataFrame(schema=_SAMPLED)]
        if self._settings.studies:
            points = self._db.sql("""
                select record_id, longitude, latitude, coordinate_uncertainty_m, list(study) as studies
                from study_members where latitude is not null and longitude is not null group by all
            """).pl()
            if len(points):
                sampled += self._sample(points)
        self.define("in_outline", pl.concat(inside))
        self.define("sampled", pl.concat(sampled))

    def define_fits(self, published: dict[Attempt, str | None]) -> None:
        """`published` has the reason why each fit is stale."""
        rows = [(fit.fit_id, fit.study, fit.region) for fit in published]
        self.define("published_fits", rows, fit_id=pl.String, study=pl.String, region=pl.String)
        reasons = [(fit.fit_id, reason) for fit, reason in published.items()]
        self.define("stale_fits", reasons, fit_id=pl.String, stale_reason=pl.String)
        for name, columns in {name: each for tables in RESULTS.values() for name, each in tables.items()}.items():
            parts = [f"from {empty({'fit_id': pl.String} | columns)}"]
            for fit_id in (fit.fit_id for fit in published if name in RESULTS[fit.analysis]):
                file = scan([self._workspace.fits / str(fit_id) / f"{name}.parquet"], columns)
                parts.append(f"select {literal(str(fit_id))}, {', '.join(columns)} from {file}")
            self._db.execute(f"create temp view results_{name} as {' union all '.join(parts)}")

    def _inside(self) -> Iterator[pl.DataFrame]:
        for name, region in self._regions.items():
            stored = not region.country and self._answers.get(questions.place_outline(region.place or 0))
            if region.polygons or stored:
                import shapely

                from idtrail.ingest.geography.regions import is_inside, read_outline

                outline = (
                    read_outline(name, region, self._workspace.root)
                    if region.polygons
                    else shapely.from_wkt(str(stored))
                )
                west, south, east, north = shapely.bounds(outline).tolist()
                points = self._db.sql(_POINTS_IN_BOX, params=[west, east, south, north]).pl()
                yield points.filter(is_inside(outline, points)).select("record_id", region=pl.lit(name))

    def _sample(self, points: pl.DataFrame) -> Iterator[pl.DataFrame]:
        for name, covariate in self._settings.covariates.items():
            users = [study for study, settings in self._settings.studies.items() if name in settings.covariates]
            # A layer that has not been downloaded yet is sampled after the first pull.
            if users and (layer := locate(self._workspace, name)).path.exists():
                from idtrail.ingest.geography.rasters import sample_raster

                at = points.filter(pl.col("studies").list.eval(pl.element().is_in(users)).list.any())
                values = sample_raster(layer.path, f"covariates.{name}: {layer.url or layer.path}", covariate, at)
                layer.check(name, values["value"].median())
                yield at.hstack(values).with_columns(covariate=pl.lit(name)).select(list(_SAMPLED))


_POINTS_IN_BOX = """
    select record_id, longitude, latitude from db.verifications
    where longitude between ? and ? and latitude between ? and ?
"""
_SAMPLED: dict[str, Any] = {
    "record_id": pl.String,
    "covariate": pl.String,
    **dict.fromkeys(("value", "distance_m", "cell_size_m", "coordinate_uncertainty_m"), pl.Float64),
}
