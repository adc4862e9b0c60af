"""The numbers behind the report's heat maps and curves. The templates draw them."""

import math
from dataclasses import dataclass

import polars as pl

# The plotting area of a trend, in the units of its picture.
LEFT, RIGHT, TOP, BOTTOM = 42, 212, 8, 108
# A mistake of this share gets the deepest shade. Most are far rarer, so shades follow the square root.
_DEEPEST = 0.4


@dataclass(frozen=True)
class Cell:
    value: float
    share: float
    is_mistake: bool

    @property
    def shade(self) -> float:
        return round(min(self.share / _DEEPEST, 1) ** 0.5, 2) if self.is_mistake else round(self.share, 2)


@dataclass(frozen=True)
class HeatMap:
    columns: list[str]
    rows: dict[str, list[Cell]]


@dataclass(frozen=True)
class Trend:
    state: str
    first: float
    last: float
    most_experience: int
    # Points of an SVG polyline and polygon, and each tick's height by its value.
    line: str
    band: str
    ticks: dict[float, float]


@dataclass(frozen=True)
class Distributions:
    lowest: float
    highest: float
    # Points of two SVG polylines.
    sample: str
    reference: str


def distributions(curves: pl.DataFrame) -> Distributions:
    """The cumulative shares of the `sample` and of the `reference`, against `value`."""
    lowest, highest = curves["value"][0], curves["value"][-1]

    def points(column: str) -> str:
        return " ".join(
            f"{LEFT + (x - lowest) / (highest - lowest or 1) * (RIGHT - LEFT):.0f},{BOTTOM - y * (BOTTOM - TOP):.0f}"
            for x, y in curves.select("value", column).iter_rows()
        )

    return Distributions(lowest, highest, points("sample"), points("reference"))


def heat_map(values: pl.DataFrame, rows: list[str], columns: list[str]) -> HeatMap | None:
    """From `row`, `column` and `value`. Shares are of each row's total. Rows and columns with nothing are left out."""
    summed = values.group_by("row", "column").agg(pl.col("value").sum())
    found = {(row, column): value for row, column, value in summed.iter_rows()}
    columns = [column for column in columns if column in summed["column"]]
    table = {}
    for row in rows:
        if total := sum(found.get((row, column), 0) for column in columns):
            table[row] = [
                Cell(
                    value := found.get((row, column), 0),
                    value / total,
                    row != column and "coarser" not in (row, column),
                )
                for column in columns
            ]
    return HeatMap(columns, table) if table else None


def trends(right: pl.DataFrame, states: list[str]) -> list[Trend]:
    """The chance of a right report against `experience`, with its band. All states share one scale."""
    if right["experience"].n_unique() < 2:
        return []
    most, lowest = right.select(pl.col("experience").max(), pl.col("lower").min()).row(0)
    step = next(each for each in (0.01, 0.02, 0.05, 0.1, 0.25) if 4 * each >= 1 - lowest)
    steps = max(1, math.ceil((1 - lowest) / step))

    def height(chance: float) -> float:
        return round(TOP + (1 - chance) / (steps * step) * (BOTTOM - TOP), 1)

    def points(own: pl.DataFrame, column: str) -> str:
        pairs = own.select("experience", column).iter_rows()
        return " ".join(f"{LEFT + (x - 1) / (most - 1) * (RIGHT - LEFT):.0f},{height(y)}" for x, y in pairs)

    ticks = {1 - n * step: height(1 - n * step) for n in range(steps + 1)}
    return [
        Trend(
            state,
            own["mean"][0],
            own["mean"][-1],
            most,
            points(own, "mean"),
            f"{points(own, 'upper')} {points(own.reverse(), 'lower')}",
            ticks,
        )
        for state in states
        if len(own := right.filter(state=state))
    ]
