"""A finished fit, and the tables that come from it."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from idtrail.modeling.misclassification import prediction, scoring
from idtrail.modeling.misclassification.checks import predictive_checks
from idtrail.modeling.misclassification.estimate import Estimate
from idtrail.modeling.misclassification.forecasts import forecast, second_opinions
from idtrail.modeling.misclassification.parameters import parameter_table, posterior_tree
from idtrail.modeling.outputs import write_fit

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Fit:
    """Intervals are central 95% ones. Slopes are averaged over inclusion, so they are zero when it is off."""

    estimate: Estimate
    summary: dict[str, Any]

    @functools.cached_property
    def parameters(self) -> pl.DataFrame:
        """Logits against the reference in the covariates' own units, and each inclusion probability."""
        return parameter_table(self.estimate)

    @functools.cached_property
    def posterior(self) -> xr.DataTree:
        """The draws behind `parameters`, as ArviZ reads them."""
        return posterior_tree(self.estimate)

    @functools.cached_property
    def predictions(self) -> pl.DataFrame:
        """The probability of each state for each unverified or held-out row, counted from 0."""
        return prediction.state_table(self.estimate)

    @property
    def second_opinions(self) -> pl.DataFrame:
        """The same for verified rows with thin support, judged without their verdict."""
        return second_opinions(self.estimate)

    def confusion(self, at: pl.DataFrame | None = None, interval: float = 0.95) -> pl.DataFrame:
        """P(label | state) for each row of `at`. Covariates that it lacks are at their mean."""
        return prediction.confusion_table(self.estimate, at, interval)

    def error_rates(self, interval: float = 0.95) -> pl.DataFrame:
        """The chance of a wrong report over the table's covariates: for each state, and last for them all."""
        return prediction.error_rate_table(self.estimate, interval)

    @functools.cached_property
    def forecasts(self) -> pl.DataFrame:
        """The out-of-sample predictions behind `evaluation`, record by record."""
        return forecast(self.estimate)

    @functools.cached_property
    def evaluation(self) -> pl.DataFrame:
        """Scores beside believing the report: on the held-out records, or else by leaving each out."""
        return scoring.score(self.forecasts)

    @property
    def reliability(self) -> pl.DataFrame:
        """How often doubted reports were wrong, on the same records."""
        return scoring.reliability(self.forecasts)

    @functools.cached_property
    def checks(self) -> pl.DataFrame:
        """Posterior predictive checks. `p` near 0 or 1 marks a count that the model cannot reproduce."""
        return predictive_checks(self.estimate)

    def write(self, directory: Path) -> None:
        """Write the files of a fit, replacing any that are there. None moves in until all are whole."""
        tables = {"parameters": self.parameters, "predictions": self.predictions, "evaluation": self.evaluation}
        write_fit(directory, tables, self.posterior, self.summary)
