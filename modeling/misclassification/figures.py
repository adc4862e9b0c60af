"""Plots after the paper's Figures 1 and 2."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from idtrail.errors import InputError
from idtrail.files import replacing
from idtrail.modeling.columns import as_numbers, require_column
from idtrail.modeling.formula import formula_columns
from idtrail.modeling.misclassification.calibration import CELL, RATES, Calibration, replicate_problem
from idtrail.modeling.misclassification.fitting import fit_misclassification
from idtrail.modeling.misclassification.results import Fit
from idtrail.modeling.spec import SCORE, ModelSpec

_POINTS = 30


def write_figures(study: Calibration, folder: Path) -> None:
    """`rates.png` has the held-out rates and inclusion probabilities, and `bias.png` the ecological biases.

    `correctness.png` is `write_correctness` for the first fit.
    """
    fits = study.fits.filter("converged")
    rates = {f"{rate.capitalize()} (sampled)": fits.with_columns(value=f"sampled_{rate}") for rate in RATES}
    rates["P(z is included)"] = fits.with_columns(value="inclusion")
    errors = study.replicates.filter("converged", process="ecology").with_columns(
        value=pl.col("mean") - pl.col("truth")
    )
    biases = {f"Error of {term}": rows for (term,), rows in errors.group_by("term", maintain_order=True)}
    for name, panels in (("rates", rates), ("bias", biases)):
        if fits.height:
            with replacing(folder / f"{name}.png") as partial:
                _box_plots(panels, fits).savefig(partial, dpi=130)
    for job in fits.head(1).select("replicate", *CELL, "records", "priors", "seed").to_dicts():
        write_correctness(fit_misclassification(*replicate_problem(**job)[:2]), "z", folder / "correctness.png")


def write_correctness(fit: Fit, column: str, path: Path) -> None:
    """Each state's chance of a right report along one covariate, over that covariate's distribution."""
    values = plotted_values(fit.estimate.model.table, fit.estimate.model.spec, column)
    if not fit.estimate.model.records.matches.any():
        raise InputError("No label is spelt as a state is, so no report is right and there is nothing to plot.")
    levels = values.unique().sort()
    at = pl.DataFrame({"at": levels.gather(np.linspace(0, len(levels) - 1, _POINTS).round().astype(np.int64)).unique()})
    right = fit.confusion(at.sort("at").rename({"at": column})).filter(pl.col("state") == pl.col("label"))
    figure = Figure(figsize=(7, 6), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    for (state,), rows in right.group_by("state", maintain_order=True):
        top.plot(rows[column], rows["mean"], label=state)
        top.fill_between(rows[column], rows["lower"], rows["upper"], alpha=0.2)
    top.set_ylabel("P(right report), with 95% interval")
    top.legend(frameon=False)
    bottom.hist(values.to_numpy(), bins=min(len(levels), _POINTS), color="grey")
    bottom.set(xlabel=column, ylabel="Rows")
    with replacing(path) as partial:
        figure.savefig(partial, dpi=130)


def plotted_values(table: pl.DataFrame, spec: ModelSpec, column: str) -> pl.Series:
    """Along a covariate that the mistakes do not follow, flat lines would read as a finding of no trend."""
    if column.lower() not in map(str.lower, formula_columns(spec.classification)) or spec.model == SCORE:
        raise InputError(f'The mistakes of this model do not follow "{column}". Plot a classification covariate.')
    values = as_numbers(require_column(table, column, "the plot"), "Plot a number.").drop_nulls()
    if values.n_unique() < 2:
        raise InputError(f'Column "{column}" does not vary, so there is nothing to plot. Choose another.')
    return values


def _box_plots(panels: Mapping[str, pl.DataFrame], fits: pl.DataFrame) -> Figure:
    """A row for each panel and a column for each boost, with a box for each regime and model."""
    regimes, boosts, models = (
        fits[name].unique(maintain_order=True).to_list() for name in ("regime", "boost", "model")
    )
    figure = Figure(figsize=(1 + 5 * len(boosts), 1 + 2.3 * len(panels)), layout="constrained")
    grid = figure.subplots(len(panels), len(boosts), squeeze=False, sharex=True)
    width = 0.8 / len(models)
    for row, (title, table) in zip(grid, panels.items(), strict=True):
        row[0].set_ylabel(title)
        for (boost, regime, model), rows in table.drop_nulls("value").group_by("boost", "regime", "model"):
            row[boosts.index(boost)].boxplot(
                rows["value"].to_numpy(),
                positions=[regimes.index(regime) - 0.4 + width * (models.index(model) + 0.5)],
                widths=0.85 * width,
                patch_artist=True,
                manage_ticks=False,
                boxprops={"facecolor": f"C{models.index(model)}"},
                medianprops={"color": "black"},
                flierprops={"markersize": 2},
            )
    for top, bottom, boost in zip(grid[0], grid[-1], boosts, strict=True):
        top.set_title(f"Boost {boost:g}")
        bottom.set_xticks(range(len(regimes)), regimes)
    handles = [Patch(facecolor=f"C{index}", label=model) for index, model in enumerate(models)]
    figure.legend(handles=handles, loc="outside lower center", ncols=3 * len(boosts), frameon=False)
    figure.suptitle("Simulated records")
    return figure
