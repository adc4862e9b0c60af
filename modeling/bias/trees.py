"""Boosted trees, fitted to rows that each count so much as a presence and so much as an absence."""

from collections.abc import Sequence
from dataclasses import dataclass

import lightgbm
import numpy as np
from threadpoolctl import ThreadpoolController

from idtrail.modeling.bias.places import Floats
from idtrail.modeling.bias.smooth import Smooth, fit_smooth

# benchmarks/bias/design.py compares these with their neighbours. Random split points give smoother responses.
TREES = 150
# Presence-only records say less, and get smaller trees, averaged with a smooth model that has this share.
RELATIVE_SETTINGS, SMOOTH_SHARE = {"num_leaves": 4}, 0.5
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
_ROWS_AT_ONCE = 100_000
_BLAS = ThreadpoolController()


@dataclass(frozen=True)
class Trees:
    """`prevalence` is the presences' share of the weight, at which a calibrated model's TSS is greatest."""

    booster: lightgbm.Booster | None
    prevalence: float
    threads: int
    smooth: Smooth | None = None

    def predict(self, values: Floats) -> Floats:
        if self.booster is None or not len(values):
            return np.full(len(values), self.prevalence)
        predicted = np.asarray(self.booster.predict(values, num_threads=self.threads))
        if self.smooth is None:
            return predicted
        with _BLAS.limit(limits=1, user_api="blas"):
            parts = np.array_split(values, -(-len(values) // _ROWS_AT_ONCE))
            smooth = np.concatenate([self.smooth.predict(part) for part in parts])
        return np.asarray((1 - SMOOTH_SHARE) * predicted + SMOOTH_SHARE * smooth)


@dataclass(frozen=True)
class Grower:
    """`is_categorical` covers the covariates. Columns past those are numbers. `is_relative` is for presence-only."""

    is_categorical: Sequence[bool]
    seed: int
    threads: int
    is_relative: bool = False

    def fit(self, values: Floats, presence: Floats, absence: Floats, rising: int | None = None) -> Trees:
        """The prediction may only rise along column `rising`."""
        counted = presence + absence > 0
        values, presence, weight = values[counted], presence[counted], (presence + absence)[counted]
        prevalence = float(presence.sum() / weight.sum()) if len(weight) else 0.0
        if not 0 < prevalence < 1 or not np.ptp(values, axis=0).any():
            return Trees(None, prevalence, self.threads)
        settings = SETTINGS | {"seed": self.seed % 2**31, "num_threads": self.threads}
        smooth = None
        if self.is_relative:
            settings |= RELATIVE_SETTINGS
            with _BLAS.limit(limits=1, user_api="blas"):
                smooth = fit_smooth(values, presence, weight, self.is_categorical)
        if rising is not None:
            settings["monotone_constraints"] = [int(at == rising) for at in range(values.shape[1])]
        classes = np.flatnonzero(self.is_categorical).tolist()
        rows = lightgbm.Dataset(values, presence / weight, weight=weight, categorical_feature=classes, params=settings)
        booster = lightgbm.Booster(settings, rows)
        for _ in range(TREES):
            booster.update()
        return Trees(booster.free_dataset(), prevalence, self.threads, smooth)
