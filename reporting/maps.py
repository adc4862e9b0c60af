"""A region's grid as small pictures: shares as reported and as corrected, and where people have looked."""

import base64
import io
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import KDTree

type Floats = NDArray[np.float64]

RISING = ("#f3f6d8", "#a9d8b6", "#41a7c2", "#2a5ea8", "#17204f")
DIVERGING = ("#b3541e", "#f0b77a", "#f1f1ee", "#8fbbd9", "#1f5b96")
# Pixels along the longer side, and shades of a scale. Both keep a picture to a few kilobytes.
_PIXELS, _SHADES = 180, 24
# A difference below this is drawn pale, however small the largest is.
_LEAST_SCALE = 0.02


@dataclass(frozen=True)
class Picture:
    address: str
    colours: tuple[str, ...]
    low: float
    high: float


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
    longitude, latitude = cells["longitude"].to_numpy(), cells["latitude"].to_numpy()
    # A region across the date line is drawn in one piece.
    longitude = min(longitude, longitude % 360, key=lambda each: round(float(np.ptp(each)), 6))
    shown = _cell_of_each_pixel(longitude * np.cos(np.radians(latitude.mean())), latitude)
    records = cells["records"].to_numpy()
    effort = _picture(shown, np.sqrt(records), RISING, 0, np.sqrt(max(records.max(), 1)))
    west, east = ((each + 180) % 360 - 180 for each in (longitude.min(), longitude.max()))
    return Maps(
        states=[_state_maps(each, shown) for each in by_state],
        effort=Picture(effort.address, RISING, 0, int(records.max())),
        bounds=(west, latitude.min(), east, latitude.max()),
        extrapolated_share=float(cells["is_extrapolated"].fill_null(False).to_numpy().mean()),
        is_coarsened=cells["is_coarsened"].any(),
    )


def _state_maps(cells: pl.DataFrame, shown: NDArray[np.intp]) -> StateMaps:
    corrected, naive, lower, upper = (cells[name].to_numpy() for name in ("mean", "naive_mean", "lower", "upper"))
    highest = np.ceil(20 * np.nanmax([corrected, naive])) / 20 or 0.05
    picture, margin = _picture(shown, corrected, RISING, 0, highest), float(np.median(upper - lower) / 2)
    if np.isnan(naive).any():
        return StateMaps(cells["state"][0], None, picture, None, None, margin)
    change = corrected - naive
    largest = float(change[np.abs(change).argmax()])
    reach = max(np.ceil(100 * abs(largest)) / 100, _LEAST_SCALE)
    difference = _picture(shown, change, DIVERGING, -reach, reach)
    return StateMaps(
        cells["state"][0], _picture(shown, naive, RISING, 0, highest), picture, difference, largest, margin
    )


def _cell_of_each_pixel(x: Floats, y: Floats) -> NDArray[np.intp]:
    """The nearest cell, or one past the last where none is near. The cells need not lie in rows."""
    tree = KDTree(np.column_stack([x, y]))
    radius = 0.65 * float(np.median(tree.query(tree.data, k=[min(5, len(x))])[0])) or 0.1
    pixel = (max(np.ptp(x), np.ptp(y)) + 2 * radius) / _PIXELS
    across, down = (
        np.arange(x.min() - radius, x.max() + radius, pixel),
        np.arange(y.max() + radius, y.min() - radius, -pixel),
    )
    return np.asarray(tree.query(np.dstack(np.meshgrid(across, down)), distance_upper_bound=max(radius, pixel))[1])


def _picture(shown: NDArray[np.intp], values: Floats, colours: tuple[str, ...], low: float, high: float) -> Picture:
    shades = np.append(np.rint((values - low) / (high - low) * _SHADES).clip(0, _SHADES), _SHADES + 1)
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    places = np.linspace(0, len(colours) - 1, _SHADES + 1)
    palette = np.column_stack([np.interp(places, np.arange(len(colours)), channel) for channel in stops.T])
    image = Image.fromarray(shades.astype(np.uint8)[shown])
    image.putpalette([*palette.round().astype(int).ravel().tolist(), 0, 0, 0])
    image.save(content := io.BytesIO(), "PNG", transparency=_SHADES + 1, optimize=True)
    return Picture(f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}", colours, low, high)
