"""Plots of a calibration, of a verification curve, and of a fit's effects."""

from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from idtrail.errors import InputError
from idtrail.files import replacing
from idtrail.modeling.columns import require_column
from idtrail.modeling.formula import CheckedFormula, parse_formula
from idtrail.modeling.occupancy.occasions import as_covariate, rows_of
from idtrail.modeling.occupancy.results import OccupancyFit
from idtrail.modeling.occupancy.simulator import RATE
from idtrail.modeling.occupancy.spec import CERT, DET, FP, OCC, VER, OccupancySpec
from idtrail.modeling.occupancy.verdicts import OccupancyCalibration

_POINTS = 60
# More cells than this make a picture that nobody can read.
_MOST_CELLS, _MOST_CURVES = 60, 8
_NAMES = {OCC: "Occupancy", DET: "Detection", FP: "False positive", VER: "Verified detection", CERT: "Certainty"}
_ALONG = {"frac_verified": "Share of sites verified", "frac_confirmed": "Share of occasions checked"}


def write_coverage(study: OccupancyCalibration, path: Path) -> None:
    """A column for each of occupancy's coefficients and two rates, with coverage, bias and RMSE for each cell."""
    scores = _labelled(study.parameters, study.varied, _MOST_CELLS).filter(
        (pl.col("process") == OCC) | pl.col("term").is_in(["occupied_share", "false_positive"])
    )
    cells, models = scores["cell"].unique(maintain_order=True).to_list(), _models(study)
    panels = scores.partition_by("process", "term") or [scores]
    height = 1.6 + max(1.0, 0.13 * len(cells) * (len(models) + 1))
    figure = Figure(figsize=(3 + 2.8 * len(panels), 3 * height - 2), layout="constrained")
    grid = figure.subplots(3, len(panels), squeeze=False, sharey=True)
    for (top, middle, bottom), panel in zip(grid.T, panels, strict=True):
        for (model,), rows in panel.group_by("model"):
            number = models.index(model)
            place = [cells.index(cell) + 0.8 * ((number + 0.5) / len(models) - 0.5) for cell in rows["cell"]]
            style = {"fmt": "o", "markersize": 4, "color": f"C{number}"}
            top.errorbar(rows["coverage"], place, xerr=_coverage_errors(rows), **style)
            middle.errorbar(rows["bias"], place, xerr=2 * rows["bias_se"].fill_null(0), **style)
            bottom.errorbar(rows["rmse"], place, **style)
            process, term = rows["process"][0], rows["term"][0]
            top.set_title(term.replace("_", " ").capitalize() if process == RATE else f"Occupancy: {term}")
        top.set(xlabel=f"Coverage of {study.interval:.0%} intervals", xlim=(-0.03, 1.03))
        top.axvline(study.interval, color="grey", linewidth=0.8)
        middle.set_xlabel("Bias")
        middle.axvline(0, color="grey", linewidth=0.8)
        bottom.set(xlabel="RMSE", xlim=(0, 1.1 * max(panel["rmse"], default=0) or 1))
        for axes in (middle, bottom):
            axes.locator_params(axis="x", nbins=4)
    grid[0, 0].set_yticks(range(len(cells)), cells)
    grid[0, 0].set_ylim(max(len(cells), 1) - 0.5, -0.5)
    _save(figure, models, path)


def write_curve(study: OccupancyCalibration, along: str, path: Path) -> None:
    """Occupancy's slope against the share verified, with a column for each other cell."""
    others = [name for name in study.varied if name != along]
    scores, models = _labelled(study.scores_of().drop_nulls("coverage"), others, _MOST_CURVES), _models(study)
    panels = scores.partition_by("cell") or [scores]
    figure = Figure(figsize=(2 + 4 * len(panels), 8.5), layout="constrained")
    grid = figure.subplots(3, len(panels), squeeze=False, sharex=True, sharey="row")
    for (top, middle, bottom), panel in zip(grid.T, panels, strict=True):
        for (model,), rows in panel.sort(along).group_by("model"):
            style = {"fmt": "o-", "markersize": 4, "color": f"C{models.index(model)}"}
            top.errorbar(rows[along], rows["coverage"], yerr=_coverage_errors(rows), **style)
            middle.errorbar(rows[along], rows["bias"], yerr=2 * rows["bias_se"].fill_null(0), **style)
            bottom.errorbar(rows[along], rows["width"], **style)
            top.set_title(rows["cell"][0])
        top.axhline(study.interval, color="grey", linewidth=0.8)
        middle.axhline(0, color="grey", linewidth=0.8)
        bottom.set_xlabel(_ALONG.get(along, along))
    grid[0, 0].set(ylabel=f"Coverage of {study.interval:.0%} intervals", ylim=(-0.03, 1.03))
    grid[1, 0].set_ylabel("Bias")
    grid[2, 0].set(ylabel="Width of the interval", ylim=(0, 1.1 * max(scores["width"], default=1)))
    figure.supylabel("The slope of occupancy on x")
    _save(figure, models, path)


# A level's name is text, even with two dollar signs in it.
@matplotlib.rc_context({"text.parse_math": False})
def write_effects(fit: OccupancyFit, column: str, path: Path) -> None:
    """Each process that follows a covariate, along it. Other numbers are at their median, and categories their mode."""
    model = fit.estimate.model
    formulas = {key: each for key, each in following(model.spec, column).items() if key in model.predictors}
    figure = Figure(figsize=(1 + 4 * max(len(formulas), 1), 3.6), layout="constrained")
    for number, (process, formula) in enumerate(formulas.items()):
        occasions = model.occasions
        table = occasions.site_covariates if process == OCC else rows_of(occasions.covariates, model.uses[process])
        table = pl.DataFrame([as_covariate(table[name], name, formula) for name in formula.columns])
        levels = require_column(table, column, "the plot").drop_nulls().unique().sort()
        if levels.dtype.is_numeric() and len(levels) > _POINTS:
            levels = pl.Series(levels.name, np.linspace(levels[0], levels[-1], _POINTS))
        typical = table.select(pl.col(pl.Float64).median(), pl.col(pl.String).drop_nulls().mode().min())
        at = typical[[0] * len(levels)].with_columns(levels)
        axes = figure.add_subplot(1, len(formulas), number + 1, xlabel=levels.name, title=_NAMES[process])
        _draw_effect(axes, levels, fit.predict(at, process))
    with replacing(path) as partial:
        figure.savefig(partial, dpi=130)


def following(spec: OccupancySpec, column: str) -> dict[str, CheckedFormula]:
    """The formulas that hold a covariate. Along any other, a flat line would read as a finding of no trend."""
    formulas = {process: parse_formula(text, needs_intercept=False) for process, text in spec.formulas.items()}
    found = {process: each for process, each in formulas.items() if column.lower() in map(str.lower, each.columns)}
    if not found:
        raise InputError(f'No formula of this model holds "{column}". Plot one of its covariates.')
    return found


def _draw_effect(axes: Axes, levels: pl.Series, predicted: pl.DataFrame) -> None:
    if levels.dtype == pl.String:
        axes.vlines(levels.to_list(), predicted["lower"], predicted["upper"])
        axes.plot(levels.to_list(), predicted["mean"], "o")
        axes.margins(x=0.2)
    else:
        axes.fill_between(levels, predicted["lower"], predicted["upper"], alpha=0.2)
        axes.plot(levels, predicted["mean"])
    axes.set(ylabel="Probability, with 95% interval", ylim=(0, None))


def _labelled(scores: pl.DataFrame, settings: list[str], most: int) -> pl.DataFrame:
    """The rows of the first cells, each with a label."""
    labels = [", ".join(f"{name} {row[name]}" for name in settings) for row in scores.iter_rows(named=True)]
    return scores.with_columns(cell=pl.Series(labels, dtype=pl.String)).filter(
        pl.col("cell").is_in(list(dict.fromkeys(labels))[:most])
    )


def _models(study: OccupancyCalibration) -> list[str]:
    return study.fits["model"].unique(maintain_order=True).to_list()


def _coverage_errors(rows: pl.DataFrame) -> list[pl.Series]:
    return [rows["coverage"] - rows["coverage_lower"], rows["coverage_upper"] - rows["coverage"]]


def _save(figure: Figure, models: list[str], path: Path) -> None:
    handles = [Line2D([], [], color=f"C{number}", marker="o", label=model) for number, model in enumerate(models)]
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(models), 4), frameon=False)
    figure.suptitle("Simulated surveys, with 95% Monte Carlo intervals")
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)
