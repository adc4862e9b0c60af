"""Plots of the two distributions, of importance, and of the maps and their differences."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from idtrail.modeling.bias.index import Bias
from idtrail.modeling.bias.places import Floats, Ints, Places, locate_if_placed
from idtrail.modeling.bias.spec import DEGREES

if TYPE_CHECKING:
    from idtrail.modeling.bias.results import Distribution

_MOST_PANELS, _MOST_LABELS, _MOST_PIXELS = 36, 15, 400
_SIDES = {"reference": ("Study area", "grey"), "sample": ("Sampled sites", "C1")}


def plot_bias(bias: Bias) -> Figure:
    """A panel for each covariate, the most biased first."""
    rows = bias.table.sort("index", descending=True).head(_MOST_PANELS).to_dicts()
    across = min(4, len(rows))
    down = math.ceil(len(rows) / across)
    figure = Figure(figsize=(0.8 + 3.2 * across, 0.6 + 2.5 * down), layout="constrained")
    for at, row in enumerate(rows):
        panel, curves = figure.add_subplot(down, across, at + 1), bias.curves.filter(covariate=row["covariate"])
        is_classes, slots = curves["value"].is_null().all(), np.arange(curves.height)
        for shift, (side, (label, colour)) in zip((-0.2, 0.2), _SIDES.items(), strict=True):
            if is_classes:
                panel.bar(slots + shift, curves[side], 0.4, label=label, color=colour)
            else:
                panel.plot(curves["value"], curves[side], label=label, color=colour)
        if not is_classes:
            panel.fill_between(curves["value"], curves["reference"], curves["sample"], color="C1", alpha=0.15)
            panel.locator_params(axis="x", nbins=4)
        elif curves.height <= _MOST_LABELS:
            panel.set_xticks(slots, curves["class"].str.head(12), rotation=45, ha="right", parse_math=False)
        panel.set_title(f"Index {row['index']:.2f} (chance {row['chance']:.2f})", fontsize=10)
        panel.set_xlabel(row["covariate"], parse_math=False)
        panel.set_ylabel("Share" if is_classes else "Share at or below")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def plot_importance(result: Distribution) -> Figure:
    table = result.importance.filter(pl.col("importance").mean().over("covariate").rank("dense", descending=True) <= 30)
    table = table.sort(pl.col("importance").mean().over("covariate"), "covariate", maintain_order=True)
    names, variants = table["covariate"].unique(maintain_order=True), result.summary["variants"]
    figure = Figure(figsize=(7, 1.6 + 0.45 * len(names)), layout="constrained")
    panel = figure.subplots()
    for at, variant in enumerate(variants):
        rows, slots = table.filter(variant=variant), np.arange(len(names)) + 0.15 * ((len(variants) - 1) / 2 - at)
        panel.errorbar(rows["importance"], slots, xerr=rows["importance_se"].fill_null(0), fmt="o", ms=4, label=variant)
    panel.axvline(0, color="grey", linewidth=0.8)
    panel.set_yticks(range(len(names)), names, parse_math=False)
    panel.set_xlabel("Fall in held-out AUC when shuffled, with its standard error")
    figure.legend(loc="outside lower center", ncols=len(variants), frameon=False)
    return figure


def plot_maps(result: Distribution) -> Figure | None:
    """Each variant above its difference from the first. None if the grid has no coordinates."""
    spec, (first, *others) = result.training.spec, result.summary["variants"]
    places = None if result.grid is None else locate_if_placed(result.grid, spec.coordinates, spec.units)
    if places is None or not places.is_known.any():
        return None
    maps, canvas = result.maps.filter(places.is_known), _Canvas(places[places.is_known])
    across = max(2, 1 + len(others))
    figure = Figure(
        figsize=(1.2 + 3.4 * across, (0.6 + 3.3 * canvas.height) * (1 + bool(others))), layout="constrained"
    )
    panels = figure.subplots(1 + bool(others), across, squeeze=False).ravel()
    for panel, name in zip(panels, [first, *others], strict=False):
        image = canvas.draw(panel, maps[name], name, cmap="viridis", vmin=0, vmax=1)
    label = "Relative suitability" if spec.is_presence_only else "Probability"
    figure.colorbar(image, ax=panels[:across], label=label, shrink=0.8)
    canvas.draw(
        panels[-across if others else 1],
        maps["is_novel"],
        "Beyond the sites' values",
        cmap="Oranges",
        vmin=-0.3,
        vmax=1.3,
    )
    differences = [maps[f"{name}_minus_{first}"] for name in others]
    reach = max((np.nanmax(np.abs(each.to_numpy()), initial=0.01) for each in differences), default=0)
    for panel, name, difference in zip(panels[across + 1 :], others, differences, strict=True):
        image = canvas.draw(panel, difference, f"{name} minus {first}", cmap="coolwarm", vmin=-reach, vmax=reach)
    if others:
        figure.colorbar(image, ax=panels[across:], label="Difference", shrink=0.8)
    return figure


class _Canvas:
    """Cells averaged into pixels, so that a million draw as quickly as a thousand."""

    def __init__(self, places: Places) -> None:
        x, y = places.x, places.y
        if places.units == DEGREES and np.ptp(x % 360) < np.ptp(x) - 1:
            x = x % 360
        squeeze = max(0.1, math.cos(math.radians(y.mean()))) if places.units == DEGREES else 1
        self.height = float(np.clip((np.ptp(y) or 1) / (squeeze * np.ptp(x) or 1), 0.3, 2))
        (column, across), (row, down) = _pixels(x), _pixels(y)
        self._pixel, self._shape = row * across + column, (down, across)

    def draw(self, panel: Any, values: pl.Series, title: str, **style: Any) -> Any:
        known, size = values.is_not_null().to_numpy(), math.prod(self._shape)
        sums = np.bincount(self._pixel[known], values.drop_nulls().to_numpy(), size)
        means = np.ma.divide(sums, np.bincount(self._pixel[known], minlength=size)).reshape(self._shape)
        panel.set(title=title, xticks=[], yticks=[], box_aspect=self.height)
        return panel.imshow(means, origin="lower", aspect="auto", interpolation="nearest", **style)


def _pixels(values: Floats) -> tuple[Ints, int]:
    """A pixel for each row or column of a grid. Scattered points get pixels large enough to hold a few."""
    gaps = np.diff(np.unique(values))
    steps = round(np.ptp(values) / np.median(gaps)) if len(gaps) else 0
    steps = (
        steps if steps < min(_MOST_PIXELS, 3 * len(values) ** 0.5) else min(_MOST_PIXELS, int(len(values) ** 0.5 / 1.5))
    )
    return np.round((values - values.min()) / (np.ptp(values) or 1) * steps).astype(np.int64), steps + 1
