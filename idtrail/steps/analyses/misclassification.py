"""A study's misclassification model in one region."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import polars as pl

from idtrail import modeling
from idtrail.steps.analyses.fit_inputs import borrowed_counts, fit_inputs
from idtrail.steps.analyses.gates import gain_over_counts, objection
from idtrail.steps.analyses.job import Fitted, as_files
from idtrail.store.fit_folders import read_document, read_table
from idtrail.store.results import RESULTS
from idtrail.workspace import Workspace

# In standard deviations of what the other regions tell this one.
MAX_BORROWED_SHIFT = 0.25


@dataclass(frozen=True)
class FitJob:
    spec: modeling.ModelSpec
    records: pl.DataFrame
    borrowed: pl.DataFrame | None
    grid: pl.DataFrame
    experience_cap: int
    datasets: pl.DataFrame
    is_retry: bool = False
    cross_validates: bool = False

    @classmethod
    def plan(cls, workspace: Workspace, study: str, region: str) -> tuple[Self, dict[str, object]]:
        inputs = fit_inputs(workspace, study, region)
        job = cls(
            inputs.spec,
            inputs.records,
            borrowed_counts(workspace, study, region, inputs.spec),
            inputs.grid,
            inputs.experience_cap,
            inputs.datasets,
            cross_validates=inputs.cross_validates,
        )
        return job, inputs.description

    @classmethod
    def from_folder(cls, folder: Path) -> Self:
        inputs = read_document(folder, "inputs")
        return cls(
            modeling.ModelSpec(**read_document(folder, "summary")["spec"]),
            read_table(folder, "records").drop_nulls("record_id"),
            read_table(folder, "borrowed") if (folder / "borrowed.parquet").exists() else None,
            read_table(folder, "cells") if (folder / "cells.parquet").exists() else pl.DataFrame(),
            inputs["experience_cap"],
            read_table(folder, "datasets"),
            inputs["is_retry"],
            inputs["cross_validates"],
        )

    def objection(self, figures: Mapping[str, Any]) -> str | None:
        return objection(figures)

    def outside_news(self, folder: Path) -> str | None:
        if self.borrowed is None or (lent := read_table(folder, "borrowed")).equals(self.borrowed):
            return None
        shift = modeling.borrowed_shift(lent, self.borrowed, self.spec)
        return f"other regions' evidence moved by {shift:.2f} standard deviations" * (shift > MAX_BORROWED_SHIFT)

    def safer(self) -> Self:
        """The same with NUTS, another seed and twice the draws."""
        return replace(self, spec=replace(self.spec, seed=self.spec.seed + 1, draws=2 * self.spec.draws), is_retry=True)

    def __call__(self) -> Fitted:
        fit = modeling.fit_misclassification(self.records, self.spec, borrowed=self.borrowed, force_nuts=self.is_retry)
        with tempfile.TemporaryDirectory() as folder:
            fit.write(Path(folder))
            files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
        cells = self.grid if len(self.grid) else None
        files |= as_files(
            "misclassification", self._results(fit), records=self.records, borrowed=self.borrowed, cells=cells
        )
        _, *rate = fit.error_rates().row(-1)
        rates = dict(zip(("error_rate", "error_rate_lower", "error_rate_upper"), rate, strict=True))
        return Fitted(fit.summary | rates | gain_over_counts(fit.evaluation), files)

    def _of_records(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(record_id=self.records["record_id"].gather(table["row"]))

    def _results(self, fit: modeling.Fit) -> dict[str, pl.DataFrame]:
        most = min(self.experience_cap, cast("int", self.records["experience"].max() or 1))
        results = {
            "confusion": fit.confusion(pl.DataFrame({"experience": range(1, most + 1)})),
            "states": self._of_records(fit.predictions),
            "second_opinions": self._of_records(fit.second_opinions),
            "datasets": self.datasets,
            "grid": pl.DataFrame(schema=RESULTS["misclassification"]["grid"]),
        }
        if self.cross_validates:
            folds = self.records["fold"].alias("by observer")
            refits = modeling.cross_validate(self.records, self.spec, folds, borrowed=self.borrowed)
            results["evaluation"] = modeling.score(fit.forecasts, refits)
        if len(self.grid):
            shares = modeling.predict_shares(fit, self.grid)
            results["grid"] = shares.hstack(self.grid.select("longitude", "latitude")[shares["row"]])
        return results
