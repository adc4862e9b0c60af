"""Boosted trees, fitted to rows that each count so much as a presence and so much as an absence."""

from collections.abc import Sequence
from dataclasses import dataclass

import lightgbm
import numpy as np

from idtrail.modeling.bias.places import Floats

TREES = 150
SETTINGS = {
    "objective": "cross_entropy",
    "learning_rate": 0.05,
    "max_depth": 4,
    "num_leaves": 8,
    "extra_trees": True,
    "feature_fraction_bynode": 0.5,
    "lambda_l2": 3,
    "min_data_in_leaf": 3,
    "max_bin": 63,
    "min_data_in_bin": 1,
    "max_cat_to_onehot": 1001,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}


@dataclass(frozen=True)
class Trees:
    """`prevalence` is the presences' share of the weight, at which a calibrated model's TSS is greatest."""

    booster: lightgbm.Booster | None
    prevalence: float
    threads: int

    def predict(self, values: Floats) -> Floats:
        if self.booster is None or not len(values):
            return np.full(len(values), self.prevalence)
        return np.asarray(self.booster.predict(values, num_threads=self.threads))


@dataclass(frozen=True)
class Grower:
    """`is_categorical` covers the covariates. Columns past those are numbers."""

    is_categorical: Sequence[bool]
    seed: int
    threads: int

    def fit(self, values: Floats, presence: Floats, absence: Floats, rising: int | None = None) -> Trees:
        """The prediction may only rise along column `rising`."""
        counted = presence + absence > 0
        values, presence, weight = values[counted], presence[counted], (presence + absence)[counted]
        prevalence = float(presence.sum() / weight.sum()) if len(weight) else 0.0
        if not 0 < prevalence < 1 or not np.ptp(values, axis=0).any():
            return Trees(None, prevalence, self.threads)
        settings = SETTINGS | {"seed": self.seed % 2**31, "num_threads": self.threads}
        if rising is not None:
            settings["monotone_constraints"] = [int(at == rising) for at in range(values.shape[1])]
        classes = np.flatnonzero(self.is_categorical).tolist()
        rows = lightgbm.Dataset(values, presence / weight, weight=weight, categorical_feature=classes, params=settings)
        booster = lightgbm.Booster(settings, rows)
        for _ in range(TREES):
            booster.update()
        return Trees(booster.free_dataset(), prevalence, self.threads)
