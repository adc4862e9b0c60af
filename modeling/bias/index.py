"""The bias index: how far the sampled sites' covariates lie from the study area's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from idtrail.errors import TooFewRecordsError
from idtrail.modeling.bias.covariates import Covariates, find_covariates
from idtrail.modeling.bias.lookup import with_grid_covariates
from idtrail.modeling.bias.places import Floats, Ints, Places, locate, usual_columns
from idtrail.modeling.bias.reference import Reference, read_reference
from idtrail.modeling.bias.spec import as_names, check_seed

_QUANTILES = (np.arange(200) + 0.5) / 200
_DRAWS = 200
# The index of a random sample falls with the root of its size, so larger ones need not be drawn.
_LARGEST_DRAW = 500
_CURVE_LEVELS = np.linspace(0, 1, 41)
_CURVES = {
    "covariate": pl.String,
    "value": pl.Float64,
    "class": pl.String,
    "sample": pl.Float64,
    "reference": pl.Float64,
}


@dataclass(frozen=True)
class Bias:
    """`table` has a row for each covariate, and `summary` their mean `index`, its `chance` level and the counts.

    `curves` has the shares of the sample and of the reference at or below each `value`, or in each `class`.
    """

    table: pl.DataFrame
    curves: pl.DataFrame
    summary: dict[str, Any]


def measure_bias(
    sample: pl.DataFrame,
    reference: pl.DataFrame,
    covariates: str | Sequence[str],
    *,
    categorical: str | Sequence[str] = (),
    seed: int = 0,
    coordinates: tuple[str, str] | None = None,
    units: str | None = None,
) -> Bias:
    """Compare where people looked with the study area, given as a grid or as random points.

    Pass all the effort, not one species' records: those also differ by its niche. If `sample` has coordinates,
    each site counts once. The index is 0 for no bias and about 1 at most. `gap` is positive where the sites' values
    are the higher, and `chance` is the index that one random sample in twenty exceeds.
    """
    check_seed(seed)
    sample = with_grid_covariates(sample, reference, as_names(covariates) + as_names(categorical), coordinates, units)
    found = find_covariates([sample, reference], covariates, categorical)
    places = locate(sample, coordinates, units) if coordinates or usual_columns(sample) else None
    values = found.read(sample, "the sample")
    if places is not None:
        values = site_values(values, places)[0]
    gauge = Gauge(found, read_reference(reference, found, coordinates, units))
    bins = gauge.bins(values)
    indices, (chances, chance) = gauge.indices(bins), gauge.chance(bins, seed)
    rows, curves = [], []
    for at, name in enumerate(found.names):
        details, curve = _compare(values[:, at], gauge, at)
        curves.append(pl.DataFrame({"covariate": name, "value": None, "class": None} | curve, schema=_CURVES))
        rows.append({"covariate": name, "index": indices[at], "chance": chances[at], **details})
    table = pl.DataFrame(rows, schema_overrides={"ks": pl.Float64, "gap": pl.Float64})
    summary = {
        "index": float(indices.mean()),
        "chance": chance,
        "rows": sample.height,
        "sites": len(values),
        "rows_without_coordinates": 0 if places is None else int((~places.is_known).sum()),
        "reference_rows": reference.height,
        "reference_is_grid": gauge.reference.is_grid,
    }
    return Bias(table.with_columns(is_biased=pl.col("index") > pl.col("chance")), pl.concat(curves), summary)


def site_values(values: Floats, places: Places) -> tuple[Floats, Places]:
    """Each distinct place once, with the first value that it has of each covariate."""
    values, places = values[places.is_known], places[places.is_known]
    first, site = places.sites()
    found = values[first]
    for at in np.flatnonzero(np.isnan(found).any(axis=0)):
        rows = np.flatnonzero(~np.isnan(values[:, at]))
        sites, firsts = np.unique(site[rows], return_index=True)
        found[sites, at] = values[rows[firsts], at]
    return found, places[first]


class Gauge:
    """Scores samples against one reference. Values are binned once, by its quantiles or by class."""

    def __init__(self, covariates: Covariates, reference: Reference) -> None:
        self.covariates, self.reference = covariates, reference
        self.edges: list[Floats] = []
        for name, column in zip(covariates.names, reference.values.T, strict=True):
            known = ~np.isnan(column)
            self.edges.append(
                np.arange(len(covariates.classes[name]), dtype=float)
                if name in covariates.classes
                else np.quantile(column[known], _QUANTILES, method="inverted_cdf", weights=reference.areas[known])
            )
        self._bins = self.bins(reference.values)
        self.shares = [self.shares_of(self._bins[:, at], at, reference.areas) for at in range(len(self.edges))]

    def bins(self, values: Floats) -> Ints:
        """-1 where a value is missing."""
        bins = [np.searchsorted(edges, column) for edges, column in zip(self.edges, values.T, strict=True)]
        return np.where(np.isnan(values), -1, np.column_stack(bins))

    def shares_of(self, bins: Ints, at: int, weights: Floats | None = None) -> Floats:
        counts = np.bincount(bins + 1, weights, minlength=len(self.edges[at]) + 2)[1:]
        if not counts.any():
            raise TooFewRecordsError(f'No site has coordinates and a value of "{self.covariates.names[at]}".')
        return np.asarray(counts / counts.sum())

    def indices(self, bins: Ints) -> Floats:
        return np.array([self._index(self.shares_of(column, at), at) for at, column in enumerate(bins.T)])

    def chance(self, bins: Ints, seed: int) -> tuple[Floats, float]:
        """The 95th percentile among random samples as large, of each covariate's index and of their mean."""
        sizes = (bins >= 0).sum(axis=0).astype(float)
        if not self.reference.is_grid:
            # Random points have sampling error of their own.
            sizes = 1 / (1 / sizes + 1 / (self._bins >= 0).sum(axis=0))
        areas, size = self.reference.areas, int(np.clip(sizes.max().round(), 1, _LARGEST_DRAW))
        rng = np.random.default_rng(seed)
        rows = rng.choice(len(areas), (_DRAWS, size), p=areas / areas.sum())
        draws = np.empty((_DRAWS, len(sizes)))
        for at, shares in enumerate(self.shares):
            width = len(shares) + 1
            flat = (self._bins[rows, at] + 1 + width * np.arange(_DRAWS)[:, None]).ravel()
            counts = np.bincount(flat, minlength=_DRAWS * width).reshape(_DRAWS, width)[:, 1:]
            drawn = counts.sum(axis=1)
            draws[:, at] = self._index(counts / np.maximum(drawn, 1)[:, None], at) * np.sqrt(drawn / sizes[at])
        return np.quantile(draws, 0.95, axis=0), float(np.quantile(draws.mean(axis=1), 0.95))

    def _index(self, shares: Floats, at: int) -> Floats:
        gaps = shares - self.shares[at]
        if self.covariates.is_categorical[at]:
            return np.asarray(np.abs(gaps).sum(axis=-1) / 2)
        return np.asarray(2 * np.abs(gaps.cumsum(axis=-1)[..., :-1]).mean(axis=-1))


def _compare(column: Floats, gauge: Gauge, at: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """One covariate's further figures, and its curves."""
    sample = np.sort(column[~np.isnan(column)])
    details = {"ks": None, "gap": None, "sites": len(sample)}
    if classes := gauge.covariates.classes.get(gauge.covariates.names[at]):
        shares = gauge.shares_of(sample.astype(np.int64), at)
        return details, {"class": classes, "sample": shares[:-1], "reference": gauge.shares[at][:-1]}
    area = gauge.reference.values[:, at]
    order = np.argsort(area)[: (~np.isnan(area)).sum()]
    area, below = area[order], np.append(0, gauge.reference.areas[order].cumsum())

    def curves(values: Floats) -> dict[str, Floats]:
        return {
            "value": values,
            "sample": np.searchsorted(sample, values, "right") / len(sample),
            "reference": below[np.searchsorted(area, values, "right")] / below[-1],
        }

    everywhere, at_edges = curves(np.concatenate([sample, area])), curves(gauge.edges[at])
    ks = np.abs(everywhere["sample"] - everywhere["reference"]).max()
    gap = 2 * (at_edges["reference"] - at_edges["sample"]).mean()
    shown = np.unique([np.quantile(values, _CURVE_LEVELS, method="inverted_cdf") for values in (sample, area)])
    return details | {"ks": ks, "gap": gap}, curves(shown)
