"""Values at places, as small pictures."""

import base64
import io
from dataclasses import dataclass
from typing import Self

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
_DOT_PIXELS = 3


@dataclass(frozen=True)
class Picture:
    address: str
    colours: tuple[str, ...]
    low: float
    high: float


@dataclass(frozen=True)
class Canvas:
    # Each pixel's nearest place, or one past the last where none is near.
    shown: NDArray[np.intp]
    # West, south, east and north.
    bounds: tuple[float, ...]

    @classmethod
    def of(cls, places: pl.DataFrame, *, as_dots: bool = False) -> Self:
        """Each `longitude` and `latitude` is a dot, or a cell that reaches its neighbours, in rows or not."""
        longitude, y = places["longitude"].to_numpy(), places["latitude"].to_numpy()
        # A region across the date line is drawn in one piece.
        longitude = min(longitude, longitude % 360, key=lambda each: round(float(np.ptp(each)), 6))
        x = longitude * np.cos(np.radians(y.mean()))
        tree, extent = KDTree(np.column_stack([x, y])), max(np.ptp(x), np.ptp(y))
        spacing = float(np.median(tree.query(tree.data, k=[min(5, len(x))])[0]))
        radius = min(0.72 * spacing, _DOT_PIXELS * extent / _PIXELS if as_dots else np.inf) or 0.1
        pixel = (extent + 2 * radius) / _PIXELS
        across = np.arange(x.min() - radius, x.max() + radius, pixel)
        down = np.arange(y.max() + radius, y.min() - radius, -pixel)
        shown = tree.query(np.dstack(np.meshgrid(across, down)), distance_upper_bound=max(radius, pixel))[1]
        west, east = ((each + 180) % 360 - 180 for each in (longitude.min(), longitude.max()))
        return cls(np.asarray(shown), (west, y.min(), east, y.max()))

    def picture(self, values: Floats, high: float = 1) -> Picture:
        return _picture(self.shown, values, RISING, 0, high)

    def change(self, values: Floats) -> Picture:
        reach = max(np.ceil(100 * np.abs(values).max()) / 100, _LEAST_SCALE)
        return _picture(self.shown, values, DIVERGING, -reach, reach)


def _picture(shown: NDArray[np.intp], values: Floats, colours: tuple[str, ...], low: float, high: float) -> Picture:
    shades = np.append(np.rint((values - low) / (high - low) * _SHADES).clip(0, _SHADES), _SHADES + 1)
    stops = np.array([list(bytes.fromhex(colour[1:])) for colour in colours])
    places = np.linspace(0, len(colours) - 1, _SHADES + 1)
    palette = np.column_stack([np.interp(places, np.arange(len(colours)), channel) for channel in stops.T])
    image = Image.fromarray(shades.astype(np.uint8)[shown])
    image.putpalette([*palette.round().astype(int).ravel().tolist(), 0, 0, 0])
    image.save(content := io.BytesIO(), "PNG", transparency=_SHADES + 1, optimize=True)
    return Picture(f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}", colours, low, high)
