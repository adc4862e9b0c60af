"""What a calibration's replicates add up to."""

import functools
from dataclasses import dataclass, fields
from typing import Self

import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.occupancy.spec import OCC, Survey
from idtrail.modeling.replicates import recovery

ESTIMATE = dict.fromkeys(("process", "term"), pl.String()) | dict.fromkeys(
    ("truth", "mean", "lower", "upper"), pl.Float64()
)
FIT = {
    **dict.fromkeys(("converged", "check_flagged"), pl.Boolean()),
    **dict.fromkeys(("problem", "method"), pl.String()),
    **dict.fromkeys(("min_ess", "max_rhat", "check_p", "inference_seconds"), pl.Float64()),
    "divergences": pl.Int64(),
}
OK, UNCLEAR, LOW, COLLAPSED, UNCONVERGED = "ok", "unclear", "low", "collapsed", "unconverged"
# Shortfalls from the nominal coverage. The first and last are crywolf's, which it applies to the bare estimate.
_TOLERATED, _SERIOUS, _COLLAPSE = 0.05, 0.10, 0.15
# With more of the fits lost than this, the rest are no fair sample.
_MOST_UNCONVERGED = 0.1
_Z = 1.959964


@dataclass(frozen=True)
class OccupancyCalibration:
    """Summaries leave out the fits that failed or did not converge, and count them."""

    replicates: pl.DataFrame  # A row for each fit and scored quantity
    interval: float

    @classmethod
    def of(cls, table: pl.DataFrame, interval: float) -> Self:
        # A column that is empty in every fit comes back without a type.
        types = {name: pl.Float64() for name, dtype in table.schema.items() if dtype == pl.Null} | ESTIMATE | FIT
        return cls(table.drop("spec", "interval", "check").cast(pl.Schema(types)), interval)

    @functools.cached_property
    def varied(self) -> list[str]:
        """The settings of the survey that differ between its cells."""
        return [name for name in self._settings if self.replicates[name].n_unique() > 1]

    @functools.cached_property
    def fits(self) -> pl.DataFrame:
        """A row for each fit, with its diagnostics."""
        return self.replicates.drop(*ESTIMATE).unique([*self._settings, "model", "replicate"], maintain_order=True)

    @functools.cached_property
    def parameters(self) -> pl.DataFrame:
        """For each cell, model and quantity: coverage with its Wilson interval and verdict, bias, RMSE and width.

        `flagged` is the share of fits whose predictive check failed, if it was run.
        A model that never converged has one empty row.
        """
        cell = [*self._settings, "model"]
        counts = self.fits.group_by(cell, maintain_order=True).agg(
            replicates=pl.len(),
            unconverged=(~pl.col("converged")).sum(),
            flagged=pl.col("check_flagged").filter("converged").mean(),
        )
        scores = (
            self.replicates.filter("converged")
            .group_by(*cell, "process", "term", maintain_order=True)
            .agg(truth=pl.col("truth").mean(), **recovery(), width=(pl.col("upper") - pl.col("lower")).mean())
        )
        coverage, pull = pl.col("coverage"), _Z**2 / pl.col("fits")
        centre, reach = (coverage + pull / 2) / (1 + pull), (pull * (coverage * (1 - coverage) + pull / 4)).sqrt()
        return (
            counts.join(scores, on=cell, how="left", nulls_equal=True, maintain_order="left_right")
            .with_columns(
                coverage_lower=(centre - reach / (1 + pull)).clip(0, coverage),
                coverage_upper=(centre + reach / (1 + pull)).clip(coverage, 1),
            )
            .with_columns(verdict=self._verdict())
        )

    def scores_of(self, process: str = OCC, term: str = "x") -> pl.DataFrame:
        """The rows of `parameters` for one quantity, and those of the models that never converged."""
        is_asked = (pl.col("process") == process) & (pl.col("term") == term)
        return self.parameters.filter(is_asked.fill_null(True))

    def enough(self, along: str = "frac_verified", process: str = OCC, term: str = "x") -> pl.DataFrame:
        """For each model and other cell, how much verifying makes one quantity's intervals trustworthy.

        `enough` is the least value of `along` whose verdict is ok, with none higher that is low or collapsed.
        `verdict` is that of the highest value.
        """
        if along not in self._settings:
            raise InputError(f'A survey has no setting "{along}". Choose from: {", ".join(self._settings)}.')
        fails_later = pl.col("verdict").is_in([LOW, COLLAPSED]).cum_sum(reverse=True) > 0
        others = [name for name in self.varied if name != along]
        return (
            self.scores_of(process, term)
            .sort(along, maintain_order=True)
            .group_by(*others, "model", maintain_order=True)
            .agg(pl.col(along).filter(pl.col("verdict") == OK, ~fails_later).min().alias("enough"), pl.last("verdict"))
        )

    @property
    def _settings(self) -> list[str]:
        return [field.name for field in fields(Survey) if field.name in self.replicates.columns]

    def _verdict(self) -> pl.Expr:
        """A fault is declared only when chance cannot explain it, and health only when it rules a serious one out."""
        coverage, lower, upper = (pl.col(f"coverage{end}") - self.interval for end in ("", "_lower", "_upper"))
        return (
            pl.when(pl.col("unconverged") > _MOST_UNCONVERGED * pl.col("replicates"))
            .then(pl.lit(UNCONVERGED))
            .when(upper < -_COLLAPSE)
            .then(pl.lit(COLLAPSED))
            .when(upper < 0, coverage.round(9) < -_TOLERATED)
            .then(pl.lit(LOW))
            .when(lower >= -_SERIOUS, coverage.round(9) >= -_TOLERATED)
            .then(pl.lit(OK))
            .otherwise(pl.lit(UNCLEAR))
        )
