"""How biased a region's sampling is, and each state's map with and without the corrections."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from time import process_time
from typing import Any, Self

import polars as pl

from idtrail import modeling
from idtrail.errors import TooFewRecordsError
from idtrail.modeling import bias
from idtrail.settings.studies import MAIN
from idtrail.steps.analyses.job import Fitted, as_files, digests, stacked
from idtrail.steps.analyses.places import known_outline, squares_around, with_covariates
from idtrail.steps.analyses.visits import VisitJob, Visits
from idtrail.steps.querying import query
from idtrail.store.fit_folders import read_document, read_table
from idtrail.store.results import RESULTS
from idtrail.workspace import Workspace

_REFERENCE_POINTS = 10_000
# With fewer, a map would show little but where those few sites lie.
FEWEST_PRESENCES = 10
_VERIFIED = "select record_id from study_records where study = ? and region = ? and verified_state is not null"


@dataclass(frozen=True)
class BiasJob(VisitJob):
    # Each unverified record's chance of each state, from the region's misclassification fit.
    chances: pl.DataFrame
    reference: pl.DataFrame
    grid: pl.DataFrame
    extent: str
    designs: list[str]
    seed: int
    # That fit's id.
    chances_from: str | None = None

    @classmethod
    def plan(cls, workspace: Workspace, study: str, region: str) -> tuple[Self, dict[str, object]]:
        settings, visits = workspace.settings.studies[study], Visits.of(workspace, study, region)
        outline = known = known_outline(workspace, region)
        if outline is None and len(visits.sites):
            outline = squares_around(visits.sites, workspace.settings.privacy.grid_degrees)

        def spread(count: int) -> pl.DataFrame:
            from idtrail.ingest.geography.grids import points_within

            if outline is None or not count:
                return visits.sites.drop("site").clear()
            return with_covariates(workspace, study, points_within(outline, count), is_exact=True).drop_nulls()

        chances = pl.DataFrame(schema=RESULTS[MAIN]["states"])
        if fit := workspace.manifest().good_fits().get((study, region, MAIN)):
            # A record that has been verified since the fit is no longer in doubt.
            verified = query(_VERIFIED, workspace, [study, region])
            doubtful = visits.records.filter(pl.col("verified").is_null()).join(verified, on="record_id", how="anti")
            chances = read_table(workspace.fits / str(fit.fit_id), "states").join(
                doubtful, on="record_id", how="semi", maintain_order="left"
            )
        options: dict[str, Any] = {
            "extent": "squares" if known is None else "outline",
            "designs": [bias.PRESENCE_ONLY, *[bias.PRESENCE_ABSENCE] * settings.bias_absences],
            "seed": settings.seed,
        }
        job = cls(
            visits,
            chances,
            spread(_REFERENCE_POINTS),
            spread(settings.grid_cells),
            **options,
            chances_from=fit.fit_id if fit else None,
        )
        data = digests(**job._inputs) | {"misclassification": job.chances_from}
        description = {"data": data, "states": visits.states, "options": options, "grid_cells": settings.grid_cells}
        return job, description | {"engine": modeling.engine_version()}

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        chances, reference, grid = (read_table(folder, name) for name in ("chances", "reference", "cells"))
        return cls(Visits.from_folder(folder), chances, reference, grid, **read_document(folder, "inputs")["options"])

    def objection(self, figures: Mapping[str, Any]) -> None:
        return None

    def safer(self) -> None:
        return None

    def outside_news(self, folder: Path) -> str | None:
        is_same = read_document(folder, "inputs")["data"]["misclassification"] == self.chances_from
        return self.visits.news(folder) if is_same else "the misclassification fit changed"

    def __call__(self) -> Fitted:
        started, covariates = process_time(), self.visits.covariates
        sites = self.visits.sites.join(self.records.filter(~pl.col("is_sensitive")), on="site", how="semi")
        if sites.drop_nulls().is_empty() or self.reference.is_empty():
            raise TooFewRecordsError("No site that is not sensitive, or no part of the region, has every covariate.")
        sites = sites.sort("site")
        measured = bias.measure_bias(sites, self.reference, covariates, seed=self.seed)
        sweep = bias.sweep_distances(sites, self.reference, covariates, seed=self.seed)
        indices = pl.concat([pl.DataFrame([measured.summary]), measured.table], how="diagonal_relaxed")
        parts = [
            {
                "bias_indices": indices.with_columns(bias_index="index", extent=pl.lit(self.extent)),
                "bias_curves": measured.curves,
                "thinning_distances": sweep.table.with_columns(bias_index="index"),
                "datasets": self.visits.datasets,
            }
        ]
        for state, design, table in self._tables():
            labels = {"state": pl.lit(state), "design": pl.lit(design)}
            parts.append(
                {name: rows.with_columns(**labels) for name, rows in self._model(table, design, sweep.km).items()}
            )
        figures = {
            "model": "boosted trees",
            "records": len(self.records),
            "seed": self.seed,
            "engine_version": modeling.engine_version(),
            "inference_seconds": process_time() - started,
        }
        return Fitted(figures, as_files("bias", stacked("bias", parts), **self._inputs))

    @property
    def _inputs(self) -> dict[str, pl.DataFrame]:
        return self.visits.tables | {"chances": self.chances, "reference": self.reference, "cells": self.grid}

    def _tables(self) -> Iterator[tuple[str, str, pl.DataFrame]]:
        """For each state and design, rows with their chance of holding a true record of it.

        Presence-only rows are each taxon at each site, and those with absences each site in each season.
        """
        for state, records, visits in self.visits.by_state():
            judged = records.join(self.chances.filter(state=state), on="record_id", how="left", maintain_order="left")
            chance = pl.col("probability").fill_null(pl.col("reported").eq_missing(state).cast(pl.Float64))
            judged = judged.select("site", "season", "taxon", chance).filter(pl.col("probability") > 0)
            for design in self.designs:
                if design == bias.PRESENCE_ONLY:
                    rows = records.select(key := ["site", "taxon"]).unique()
                else:
                    known = visits.filter(~pl.col("is_unknown"))
                    rows = known.group_by(key := ["site", "season"]).agg(pl.col("day").median(), visits=pl.len())
                found = judged.group_by(key).agg(present=1 - (1 - pl.col("probability")).product())
                table = rows.join(found, on=key, how="left", nulls_equal=True).join(self.visits.sites, on="site")
                yield state, design, table.with_columns(pl.col("present").fill_null(0)).sort(key)

    def _model(self, table: pl.DataFrame, design: str, km: float) -> dict[str, pl.DataFrame]:
        has_absences = design == bias.PRESENCE_ABSENCE
        spec = bias.MapSpec(
            covariates=self.visits.covariates,
            design=design,
            visits="visits" if has_absences else None,
            day="day" if has_absences else None,
            km=km,
            seed=self.seed,
        )
        try:
            if (found := table.filter(pl.col("present") > 0.5)["site"].n_unique()) < FEWEST_PRESENCES:
                raise TooFewRecordsError(f"A map needs it at {FEWEST_PRESENCES} sites, and it is at {found}.")
            fitted = bias.model_distribution(table, spec, self.reference)
        except TooFewRecordsError as error:
            return {"map_scores": pl.DataFrame({"problem": [str(error)]})}
        importance = [fitted.importance, fitted.effort_importance] if has_absences else [fitted.importance]
        predicted = fitted.predict(self.grid)
        maps = [
            self.grid.with_columns(
                variant=pl.lit(variant),
                value=predicted[variant],
                difference=predicted[variant] - predicted["none"],
                is_extrapolated=predicted["is_novel"],
            )
            for variant in fitted.summary["variants"]
        ]
        return {
            "map_scores": fitted.scores.with_columns(is_recommended=pl.col("variant") == fitted.summary["recommended"]),
            "map_importance": pl.concat(importance),
            "bias_maps": pl.concat(maps),
        }
