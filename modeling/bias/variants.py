"""One training set, and the model that each correction makes of it."""

import functools
from dataclasses import dataclass

import numpy as np

from idtrail.modeling.bias.places import Flags, Floats
from idtrail.modeling.bias.sites import Sites
from idtrail.modeling.bias.spec import BOTH, NONE, THINNED, WEIGHTED, MapSpec
from idtrail.modeling.bias.thinning import thin_places
from idtrail.modeling.bias.trees import Grower, Trees
from idtrail.modeling.bias.weights import absence_weights


@dataclass(frozen=True)
class Training:
    """Thinning and weights are worked out from these sites alone. `background` is random points' covariates."""

    sites: Sites
    background: Floats
    km: float
    spec: MapSpec
    grower: Grower

    def fit(self, variant: str) -> Trees:
        sites = self.sites
        presence = sites.weight * sites.present
        if not self.spec.is_presence_only:
            kept = self.is_kept if variant in (THINNED, BOTH) else 1
            absence = sites.weight * (1 - sites.present) * (self.reliability if variant in (WEIGHTED, BOTH) else 1)
            return self.grower.fit(sites.values, presence * kept, absence * kept)
        if variant in (NONE, THINNED):
            presence = presence * self._is_kept_presence() if variant == THINNED else presence
            nowhere, everywhere = np.zeros(len(self.background)), np.ones(len(self.background))
            values = np.vstack([sites.values, self.background])
            return self._balanced(values, np.append(presence, nowhere), np.append(0 * presence, everywhere))
        # Effort brings records of the species and of the others alike, so it cancels from their ratio.
        own, others = sites.records.T * sites.weight * (self.is_kept if variant == BOTH else 1)
        return self._balanced(sites.values, own, others)

    @functools.cached_property
    def reliability(self) -> Floats:
        return absence_weights(self.sites, self.spec, self.grower)

    @functools.cached_property
    def is_kept(self) -> Flags:
        """Places are thinned without a look at what was found there, and a kept place keeps all its rows."""
        first, site = self.sites.places.sites()
        return thin_places(self.sites.places[first], self.km, self.spec.seed)[site]

    def _is_kept_presence(self) -> Flags:
        """The likelier presence goes first."""
        rows, keep = np.flatnonzero(self.sites.present), np.zeros(len(self.sites), dtype=bool)
        ranks = np.round(10 * (1 - self.sites.present[rows])).astype(np.int64)
        keep[rows] = thin_places(self.sites.places[rows], self.km, self.spec.seed, ranks=ranks)
        return keep

    def _balanced(self, values: Floats, presence: Floats, background: Floats) -> Trees:
        """The background weighs as much as the presences, so the penalties count in presences whatever its size."""
        return self.grower.fit(values, presence, background * presence.sum() / (background.sum() or 1))
