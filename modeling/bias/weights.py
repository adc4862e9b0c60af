"""Reliability weights: how much an absence counts, given the number and timing of the visits behind it."""

import numpy as np

from idtrail.modeling.bias.places import Floats
from idtrail.modeling.bias.sites import Sites
from idtrail.modeling.bias.spec import MapSpec
from idtrail.modeling.bias.trees import Grower, Trees

_LEAST_DETECTABILITY = 0.05
# Penalised trees understate the effect of effort, so a second round corrects for what the first one left.
_ROUNDS = 2
_DAYS_TRIED = np.linspace(0.05, 0.95, 13)
_SITES_TRIED = 200


def absence_weights(sites: Sites, spec: MapSpec, grower: Grower) -> Floats:
    """Weights that turn the odds of a detection back into those at the best effort."""
    weights = np.ones(len(sites))
    for _ in range(_ROUNDS):
        weights = weights * _correction(sites, weights, spec, grower)
    return weights


def _correction(sites: Sites, weights: Floats, spec: MapSpec, grower: Grower) -> Floats:
    detection = fit_with_effort(sites, weights, grower, rising=bool(spec.visits or spec.per))
    best = np.quantile(sites.effort, 0.95, axis=0, method="inverted_cdf")
    if spec.day:
        tried, days = sites.values[:: -(-len(sites) // _SITES_TRIED)], np.quantile(sites.effort[:, -1], _DAYS_TRIED)
        best[-1] = max(days, key=lambda day: _at(detection, tried, np.append(best[:-1], day)).mean())
    seen = detection.predict(np.hstack([sites.values, sites.effort]))
    return reliability(seen, _at(detection, sites.values, best))


def reliability(seen: Floats, at_best: Floats) -> Floats:
    """The weight w with which seen / (w (1 - seen)) is at_best / (1 - at_best)."""
    at_best = np.clip(at_best, 1e-9, 1 - 1e-9)
    detectability = np.clip(seen / at_best, _LEAST_DETECTABILITY, 1)
    return detectability * (1 - at_best) / (1 - at_best * detectability)


def fit_with_effort(sites: Sites, absence_weight: Floats, grower: Grower, *, rising: bool = False) -> Trees:
    """A model of the covariates and then the effort. With `rising`, more visits never lower the prediction."""
    return grower.fit(
        np.hstack([sites.values, sites.effort]),
        sites.weight * sites.present,
        sites.weight * (1 - sites.present) * absence_weight,
        sites.values.shape[1] if rising else None,
    )


def _at(detection: Trees, values: Floats, effort: Floats) -> Floats:
    return detection.predict(np.hstack([values, np.tile(effort, (len(values), 1))]))
