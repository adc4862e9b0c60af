"""Each state's occupancy in a region, allowing for misses and for false reports."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from time import process_time
from typing import Any, Self

import polars as pl

from idtrail import modeling
from idtrail.errors import FitError, TooFewRecordsError
from idtrail.modeling import occupancy
from idtrail.steps.analyses.job import Fitted, as_files, digests, stacked
from idtrail.steps.analyses.visits import VisitJob, Visits, occasions
from idtrail.store.fit_folders import read_document
from idtrail.workspace import Workspace

# With fewer, the estimate would be mostly the priors'.
FEWEST_SITES, FEWEST_WITH_REPORTS = 20, 5
_VISIT = "effort + is_checkable"


@dataclass(frozen=True)
class OccupancyJob(VisitJob):
    min_visits: int
    seed: int

    @classmethod
    def plan(cls, workspace: Workspace, study: str, region: str) -> tuple[Self, dict[str, object]]:
        settings, visits = workspace.settings.studies[study], Visits.of(workspace, study, region)
        options = {"min_visits": settings.sites.min_visits, "seed": settings.seed}
        description = {"data": digests(**visits.tables), "states": visits.states, "options": options}
        return cls(visits, **options), description | {"engine": modeling.engine_version()}

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        return cls(Visits.from_folder(folder), **read_document(folder, "inputs")["options"])

    def objection(self, figures: Mapping[str, Any]) -> str | None:
        """A state that does not converge is published as such, and holds back no other."""
        return None if figures["min_ess"] else str(figures["failure"])

    def safer(self) -> None:
        """Each state has had its own second try."""

    def outside_news(self, folder: Path) -> str | None:
        return self.visits.news(folder)

    def __call__(self) -> Fitted:
        compile_seconds = occupancy.compile_occupancy()
        started, rows, failures, tables, files = process_time(), [], [], [], {}
        for number, (state, records, visits) in enumerate(self.visits.by_state(), 1):
            histories, left_out = occasions(records, visits, self.visits.sites, state, self.min_visits)
            row = {
                "state": state,
                "visits": len(histories),
                "sites": histories.n_unique(["site", "season"]),
                **left_out,
            }
            try:
                fit = self._fit(histories)
            except FitError as error:
                rows.append(row | {"problem": str(error)})
                failures += [] if isinstance(error, TooFewRecordsError) else [f"{state}: {error}"]
                continue
            rows.append(row | _estimates(fit))
            sites = self._sites(fit, records.filter(verified=state))
            parts = {"occupancy_parameters": fit.parameters, "occupancy_sites": sites}
            tables.append({name: table.with_columns(state=pl.lit(state)) for name, table in parts.items()})
            fit.posterior.attrs["state"] = state
            files[f"posterior_{number}.nc"] = bytes(fit.posterior.to_netcdf(engine="h5netcdf"))
        estimates = pl.DataFrame(rows, infer_schema_length=None)
        if not (tables or failures):
            raise TooFewRecordsError(f"No state can be fitted. {rows[0]['state']}: {rows[0]['problem']}")
        results = stacked("occupancy", [{"occupancy": estimates, "datasets": self.visits.datasets}, *tables])
        figures = {
            "model": "three-state",
            "records": len(self.records),
            "converged": not failures,
            "failure": " ".join(failures),
            "min_ess": results["occupancy"]["min_ess"].min(),
            "seed": self.seed,
            "engine_version": modeling.engine_version(),
            "compile_seconds": compile_seconds,
            "inference_seconds": process_time() - started,
        }
        return Fitted(figures, files | as_files("occupancy", results, **self.visits.tables))

    def _fit(self, histories: pl.DataFrame) -> occupancy.OccupancyFit:
        sites, reported = (
            each.n_unique(["site", "season"]) for each in (histories, histories.filter(pl.col("detected") > 0))
        )
        if sites < FEWEST_SITES or reported < FEWEST_WITH_REPORTS:
            raise TooFewRecordsError(
                f"A fit needs {FEWEST_SITES} sites with repeat visits and reports at {FEWEST_WITH_REPORTS} of them, "
                f"and there are {sites:,} and {reported:,}. Larger sites would give more."
            )
        spec = occupancy.OccupancySpec(
            occ=" + ".join([*self.visits.covariates, "years"]),
            det=_VISIT,
            fp=_VISIT,
            cert="is_checkable",
            season="season",
            seed=self.seed,
        )
        fit = occupancy.fit_occupancy(histories, spec)
        # Sites that differ in their rates bias a model that takes them to be alike.
        if fit.summary["check_flagged"] and fit.summary["check_p"] < 0.5:
            spec = replace(spec, random_det=True, random_fp=True)
            fit = occupancy.fit_occupancy(histories, spec)
        if not fit.summary["converged"]:
            safer = replace(spec, seed=spec.seed + 1, draws=2 * spec.draws)
            fit = occupancy.fit_occupancy(histories, safer, force_nuts=True)
        if not fit.summary["converged"]:
            raise FitError(fit.summary["problem"])
        return fit

    def _sites(self, fit: occupancy.OccupancyFit, verified: pl.DataFrame) -> pl.DataFrame:
        """A verified record proves its site occupied, even on a visit that was no occasion."""
        proven = verified.select("site", "season", is_certain=True).unique()
        sites = fit.sites.join(proven, on=["site", "season"], how="left").join(self.visits.sites, on="site")
        occupied = pl.when("is_certain").then(1.0).otherwise("occupied")
        return sites.sort("site", "season").with_columns(
            pl.col("is_certain").fill_null(False),
            visits="occasions",
            expected="psi",
            expected_lower="psi_lower",
            expected_upper="psi_upper",
            occupied=occupied,
            priority=occupied * (1 - occupied),
        )


def _estimates(fit: occupancy.OccupancyFit) -> dict[str, Any]:
    rates = fit.rates.rows_by_key("quantity", named=True, unique=True)
    return {
        **{name: rates["occupied_share"][name] for name in ("mean", "lower", "upper")},
        **{name: rates[name]["mean"] for name in ("naive_share", "certain_share", "detection", "false_positive")},
        **{name: fit.summary[name] for name in ("check_p", "min_ess")},
        "has_site_effects": fit.summary["spec"]["random_fp"],
        "warnings": " ".join(fit.summary["warnings"]) or None,
    }
