"""A finished fit, and the tables that come from it."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from idtrail.modeling.occupancy import tables
from idtrail.modeling.occupancy.sampling import Estimate
from idtrail.modeling.occupancy.sites import Sweep
from idtrail.modeling.occupancy.spec import OCC
from idtrail.modeling.outputs import draws_tree, write_fit

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class OccupancyFit:
    """Intervals are central 95% ones."""

    estimate: Estimate
    swept: Sweep
    summary: dict[str, Any]

    @functools.cached_property
    def parameters(self) -> pl.DataFrame:
        """`process`, `term`, `mean`, `sd`, `lower`, `upper`, `ess`, `rhat`: logits, in the covariates' own units."""
        return tables.parameter_table(self.estimate)

    @functools.cached_property
    def rates(self) -> pl.DataFrame:
        """`quantity`, `mean`, `sd`, `lower`, `upper`: the share of surveyed sites that are occupied, and mean rates.

        `naive_share` and `certain_share` are counted, and have no interval.
        """
        return tables.rate_table(self.estimate, self.swept)

    @functools.cached_property
    def sites(self) -> pl.DataFrame:
        """Each site's `occasions`, `detections` and `certain_detections`, and how likely it is to be occupied.

        `psi`, between `psi_lower` and `psi_upper`, goes by its covariates alone, and `occupied` by its history too.
        `priority` is highest where verifying would settle the most doubt.
        """
        return tables.site_table(self.estimate, self.swept)

    @property
    def to_verify(self) -> pl.DataFrame:
        """The surveyed sites that are not yet certain, the most doubtful first."""
        doubtful = self.sites.filter(pl.col("occasions") > 0, pl.col("priority") > 0)
        return doubtful.sort("priority", descending=True, maintain_order=True)

    @functools.cached_property
    def posterior(self) -> xr.DataTree:
        """The draws behind `parameters`, as ArviZ reads them."""
        draws, groups = (
            tables.parameter_draws(self.estimate.model, self.estimate.values),
            self.parameters.with_row_index(),
        )
        variables = [
            (str(process), {"term": rows["term"].to_list()}, draws[:, rows["index"].to_numpy()])
            for (process,), rows in groups.group_by("process", maintain_order=True)
        ]
        return draws_tree(variables, self.estimate.diagnostics.method)

    def predict(self, table: pl.DataFrame, process: str = OCC, interval: float = 0.95) -> pl.DataFrame:
        """`mean`, `lower`, `upper`: a process's probability for each row, at a typical site and recorder.

        An empty cell is at its covariate's mean.
        """
        return tables.prediction_table(self.estimate, table, process, interval)

    def write(self, directory: Path) -> None:
        """Write the files of a fit, replacing any that are there. None moves in until all are whole."""
        named = {"parameters": self.parameters, "rates": self.rates, "sites": self.sites}
        write_fit(Path(directory), named, self.posterior, self.summary)
