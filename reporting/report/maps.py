"""A region's grid as small pictures: shares as reported and as corrected, and where people have looked."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from idtrail.reporting.report.canvas import RISING, Canvas, Picture


@dataclass(frozen=True)
class StateMaps:
    state: str
    naive: Picture | None
    corrected: Picture
    difference: Picture | None
    largest_change: float | None
    usual_margin: float


@dataclass(frozen=True)
class Maps:
    states: list[StateMaps]
    effort: Picture
    # West, south, east and north.
    bounds: tuple[float, ...]
    extrapolated_share: float
    is_coarsened: bool


def draw_maps(grid: pl.DataFrame) -> Maps | None:
    """From a region's rows of `public_grid`."""
    if grid.is_empty():
        return None
    by_state = grid.sort("state", "latitude", "longitude", "is_coarsened").partition_by("state")
    cells = by_state[0]
    canvas, records = Canvas.of(cells), cells["records"].to_numpy()
    effort = canvas.picture(np.sqrt(records), np.sqrt(max(records.max(), 1)))
    return Maps(
        states=[_state_maps(each, canvas) for each in by_state],
        effort=Picture(effort.address, RISING, 0, int(records.max())),
        bounds=canvas.bounds,
        extrapolated_share=float(cells["is_extrapolated"].fill_null(False).to_numpy().mean()),
        is_coarsened=cells["is_coarsened"].any(),
    )


def _state_maps(cells: pl.DataFrame, canvas: Canvas) -> StateMaps:
    corrected, naive, lower, upper = (cells[name].to_numpy() for name in ("mean", "naive_mean", "lower", "upper"))
    highest = np.ceil(20 * np.nanmax([corrected, naive])) / 20 or 0.05
    picture, margin = canvas.picture(corrected, highest), float(np.median(upper - lower) / 2)
    if np.isnan(naive).any():
        return StateMaps(cells["state"][0], None, picture, None, None, margin)
    change = corrected - naive
    largest = float(change[np.abs(change).argmax()])
    return StateMaps(cells["state"][0], canvas.picture(naive, highest), picture, canvas.change(change), largest, margin)
