"""A species' distribution with and without each correction, all judged on the same held-out blocks."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling.bias.blocks import block_folds
from idtrail.modeling.bias.covariates import find_covariates
from idtrail.modeling.bias.index import Gauge
from idtrail.modeling.bias.lookup import with_grid_covariates
from idtrail.modeling.bias.places import Floats, Ints
from idtrail.modeling.bias.reference import Reference, read_reference
from idtrail.modeling.bias.results import Distribution, Fold
from idtrail.modeling.bias.sites import FEWEST_OF_A_KIND, Sites, read_sites
from idtrail.modeling.bias.spec import BOTH, MOST_FOLDS, NONE, TARGET_GROUP, THINNED, VARIANTS, WEIGHTED, MapSpec
from idtrail.modeling.bias.sweep import sweep_places
from idtrail.modeling.bias.thinning import group_codes
from idtrail.modeling.bias.trees import Grower
from idtrail.modeling.bias.variants import Training
from idtrail.progress import progress

__all__ = ["Distribution", "model_distribution"]

_BACKGROUND_POINTS = 10_000
# With no study area to sweep against, sites are thinned to this share of their extent.
_UNSWEPT_SHARE = 0.02


def model_distribution(table: pl.DataFrame, spec: MapSpec, grid: pl.DataFrame | None = None) -> Distribution:
    """Fit boosted trees in each variant, under spatial block cross-validation and then to all the rows.

    `grid` is the study area, as cells or random points with the same covariates. It gives the random background of
    presence-only records, the reference that picks the thinning distance, and the cells of `maps`.
    A covariate that the table lacks is taken from the cell that each row lies in.
    """
    table = with_grid_covariates(table, grid, [*spec.covariates, *spec.categorical], spec.coordinates, spec.units)
    covariates = find_covariates([table] if grid is None else [table, grid], spec.covariates, spec.categorical)
    sites, left_out = read_sites(table, spec, covariates)
    if spec.km or spec.block_km:
        sites.places.require_units(spec.units)
    sites = replace(sites, weight=sites.weight / sites.weight.mean())
    if not np.ptp(sites.values, axis=0).any():
        raise TooFewRecordsError("No covariate varies between the sites. Widen the area, or use finer covariates.")
    area = None if grid is None else read_reference(grid, covariates, spec.coordinates, spec.units)
    # Doubts about one species' own records add up to no target group: their ratio would map who names it rightly.
    has_absences = bool((sites.present < 0.5).sum() >= FEWEST_OF_A_KIND) or not spec.is_presence_only
    variants = _variants(spec, has_absences, area)
    fold, block_km = _folds(table, sites, spec)

    sweep, km = None, spec.km if {THINNED, BOTH} & set(variants) else 0.0
    if km is None and area is not None:
        sweep = sweep_places(sites.values, sites.places, Gauge(covariates, area), spec.seed)
        km = sweep.km
    elif km is None:
        km = float(f"{_UNSWEPT_SHARE * sites.places.extent_km():.1g}")

    background, background_fold = np.empty((0, len(covariates.names))), np.empty(0, dtype=np.int64)
    if area is not None and spec.is_presence_only and {NONE, THINNED} & set(variants):
        reach = (block_km or sites.places.extent_km() / 10) / 2 if has_absences else np.inf
        background, background_fold = _background(area, sites, fold, reach, spec.seed)
    grower = Grower(covariates.is_categorical, spec.seed, spec.threads, spec.is_presence_only)
    whole = Training(sites, background, km, spec, grower)
    folds = []
    with progress("Fitting trees", int(fold.max()) + 2, "folds") as advance:
        for number in range(fold.max() + 1):
            rest = replace(whole, sites=sites[fold != number], background=background[background_fold != number])
            against = background[(background_fold == number) & (not has_absences)]
            folds.append(Fold(sites[fold == number], against, rest, {name: rest.fit(name) for name in variants}))
            advance(1)
        models = {name: whole.fit(name) for name in variants}
    if not any(each.can_be_scored for each in folds):
        raise TooFewRecordsError("No fold holds both presences and absences. Use fewer folds or larger blocks.")
    summary = {
        "design": spec.design,
        "variants": list(variants),
        "recommended": next(name for name in (TARGET_GROUP, WEIGHTED, NONE, BOTH, THINNED) if name in variants),
        "scored_against": ("target group" if has_absences else "background") if spec.is_presence_only else "absences",
        "rows": table.height,
        "left_out": left_out,
        "sites": len(sites),
        "presences": float(sites.present.sum()),
        "coordinates": list(sites.places.columns),
        "units": sites.places.units,
        "km": km,
        "block_km": block_km,
        "folds": len(folds),
        "seed": spec.seed,
    }
    return Distribution(covariates, whole, models, folds, grid, sweep, summary)


def _variants(spec: MapSpec, has_absences: bool, area: Reference | None) -> tuple[str, ...]:
    """Those asked for, or else all that the tables allow, in the design's order."""
    lacks: dict[str, InputError | TooFewRecordsError] = {}
    if spec.is_presence_only:
        if area is None:
            error = InputError("A random background is drawn from the study area. Give a grid of it.")
            lacks |= dict.fromkeys((NONE, THINNED), error)
        if not has_absences:
            message = "Hardly any site has other species alone. Add the whole target group, or use a random background."
            lacks |= dict.fromkeys((TARGET_GROUP, BOTH), TooFewRecordsError(message))
    elif not spec.has_effort:
        error = InputError("Absences are weighted by their effort. Name the column of visits, of days, or both.")
        lacks |= dict.fromkeys((WEIGHTED, BOTH), error)
    offered = VARIANTS[str(spec.design)]
    asked = spec.variants or [name for name in offered if name not in lacks] or [TARGET_GROUP]
    for name in asked:
        if name in lacks:
            raise lacks[name]
    return tuple(name for name in offered if name in asked)


def _folds(table: pl.DataFrame, sites: Sites, spec: MapSpec) -> tuple[Ints, float | None]:
    if spec.fold is None:
        return block_folds(sites, spec.folds, spec.block_km, spec.seed)
    names, fold = np.unique(group_codes(table, spec.fold)[sites.row], return_inverse=True)
    if not 2 <= len(names) <= MOST_FOLDS:
        raise InputError(f'Column "{spec.fold}" names {len(names):,} folds. Give from 2 to {MOST_FOLDS}.')
    return fold, None


def _background(area: Reference, sites: Sites, fold: Ints, reach: float, seed: int) -> tuple[Floats, Ints]:
    """Random points, each held out with the nearest site if that is within `reach` km."""
    chances = area.areas * ~np.isnan(area.values).any(axis=1)
    if not chances.any():
        raise TooFewRecordsError("No row of the study area has all the covariates. Leave out the patchy ones.")
    rows = np.flatnonzero(chances)
    if len(rows) > _BACKGROUND_POINTS or np.ptp(chances[rows]):
        size = min(_BACKGROUND_POINTS, 4 * len(rows))
        rows = np.random.default_rng(seed).choice(len(chances), size, p=chances / chances.sum())
    held = np.full(len(rows), -1) if np.isfinite(reach) else np.arange(len(rows)) % (fold.max() + 1)
    if area.places is not None and area.places.units == sites.places.units:
        known = area.places.is_known[rows]
        nearest = KDTree(sites.places.points()).query(area.places[rows[known]].points(), distance_upper_bound=reach)[1]
        held[known] = np.append(fold, -1)[nearest]
    return area.values[rows], held
