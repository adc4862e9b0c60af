"""Heads: calibrated classifiers of a record's mean embedding, one for each fold of observers.

Nothing of a fold reaches its own head: not through the means, the shrinkage, the calibration or the shares.
A head sees only photos, so a score does not carry the record's report.
"""

import io
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from idtrail.ingest.vision.discriminant import Array, Discriminants, fit_discriminants

type Codes = NDArray[np.int64]

UNVERIFIED = -1
# A state with fewer verified records is not learnt. Calibration needs this many, of learnt states.
MIN_STATE_RECORDS, MIN_CALIBRATION_RECORDS = 5, 20
# Of a fold's verified records, shared equally by the states. More would not move a mean.
MAX_FOLD_RECORDS = 5_000
# A verified record stands for at most this many with the same report.
MAX_WEIGHT = 10


@dataclass(frozen=True)
class Records:
    """Labels and states are codes from 0. The order must have nothing to do with what the records show."""

    states: Codes
    reports: Codes
    folds: Codes
    photo_counts: Codes


@dataclass(frozen=True)
class Heads:
    slopes: NDArray[np.float32]  # [fold, state, feature]
    offsets: Array  # [fold, state]
    shares: Array  # [fold, state]
    is_learnt: NDArray[np.bool_]  # [fold, state]. A fold with no learnt state has no head.
    # Evidence grows as the number of photos to this power: 0 if they tell the same, 1 if they are independent.
    powers: Array  # [fold]

    def has_head(self, folds: Codes) -> NDArray[np.bool_]:
        return np.asarray(self.is_learnt.any(axis=1)[folds])

    def predict(self, features: Array, folds: Codes, photo_counts: Codes) -> Array:
        """[record, state]. A state that was not learnt gets its share: the photo says nothing for it or against."""
        scores = self.shares[folds]
        for fold in np.unique(folds):
            rows, learnt = folds == fold, self.is_learnt[fold]
            evidence = features[rows] @ self.slopes[fold, learnt].T + self.offsets[fold, learnt]
            evidence *= photo_counts[rows, None] ** self.powers[fold]
            shares = self.shares[fold, learnt]
            scores[np.ix_(rows, learnt)] = shares.sum() * np.exp(log_softmax(evidence + np.log(shares), axis=1))
        return scores

    def to_bytes(self) -> bytes:
        np.savez(file := io.BytesIO(), **vars(self))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(**np.load(io.BytesIO(content)))


# Threads cost more than they give on matrices this small, above all on a busy machine.
@threadpool_limits.wrap(limits=1)
def train_heads(
    records: Records,
    features_of: Callable[[Codes], Array],
    states: int,
    folds: int,
    advance: Callable[[int], None] = lambda _: None,
) -> Heads | None:
    """None if no fold can have a head. Unverified records only tell how often each report gets verified.

    `advance` is told of each of the `folds * (folds + 1) / 2` fits.
    """
    sample = _Sample(records, features_of, states)
    if not len(sample.states):
        return None
    # Fold a's head is calibrated on each other fold b, as seen by a fit that knows neither.
    trials: dict[int, list[_Trial]] = {fold: [] for fold in range(folds)}
    for pair in itertools.combinations(range(folds), 2):
        if fit := sample.fit_without(*pair):
            for own, other in (pair, pair[::-1]):
                trials[own].append(sample.try_on(other, fit, sample.weights_without(own)))
        advance(1)

    shape = (folds, states)
    slopes = np.zeros((*shape, sample.features.shape[1]), np.float32)
    heads = Heads(slopes, np.zeros(shape), np.zeros(shape), np.zeros(shape, bool), np.zeros(folds))
    for fold, tried in trials.items():
        if sum(len(each.states) for each in tried) >= MIN_CALIBRATION_RECORDS and (fit := sample.fit_without(fold)):
            shrinkage, scale, heads.powers[fold] = _calibrate(tried)
            heads.slopes[fold, fit.is_learnt] = scale * fit.discriminants.slopes[shrinkage]
            heads.offsets[fold, fit.is_learnt] = scale * fit.discriminants.offsets[shrinkage]
            heads.shares[fold], heads.is_learnt[fold] = fit.shares, fit.is_learnt
        advance(1)
    return heads if heads.is_learnt.any() else None


def judge(scores: Array, states: Codes) -> dict[str, float]:
    confidence, is_hit = scores.max(axis=1), scores.argmax(axis=1) == states
    bins = np.minimum(10 * confidence, 9).astype(int)
    return {
        "accuracy": float(is_hit.mean()),
        "log_loss": float(-np.log(np.maximum(scores[np.arange(len(states)), states], 1e-300)).mean()),
        "calibration_error": float(np.abs(np.bincount(bins, is_hit - confidence)).sum() / len(states)),
    }


@dataclass(frozen=True)
class _Fit:
    discriminants: Discriminants
    shares: Array
    is_learnt: NDArray[np.bool_]


@dataclass(frozen=True)
class _Trial:
    """A fit's view of records that it has not seen. States count among the fit's learnt ones."""

    evidence: Array  # [shrinkage, record, state]
    log_shares: Array
    states: Codes
    photo_counts: Codes
    weights: Array


class _Sample:
    """The verified records that are trained on."""

    def __init__(self, records: Records, features_of: Callable[[Codes], Array], states: int) -> None:
        self._all, self._state_count = records, states
        rows, self._stands_for = np.zeros(0, np.int64), np.zeros(0)
        for state, fold in itertools.product(range(states), np.unique(records.folds)):
            if len(alike := np.flatnonzero((records.states == state) & (records.folds == fold))):
                taken = alike[: MAX_FOLD_RECORDS // states]
                rows = np.append(rows, taken)
                self._stands_for = np.append(self._stands_for, np.full(len(taken), len(alike) / len(taken)))
        self._rows, self.states, self._folds = rows, records.states[rows], records.folds[rows]
        self.features = features_of(rows) if len(rows) else np.zeros((0, 0))

    def weights_without(self, *folds: int) -> Array:
        """Some reports get verified more often than others. Weighted, the sample is like all the records."""
        reports, is_in = self._all.reports, ~np.isin(self._all.folds, folds)
        every, verified = np.bincount(reports, is_in), np.bincount(reports, is_in & (self._all.states != UNVERIFIED))
        weights = np.minimum((every + 1) / (verified + 1), MAX_WEIGHT)[reports[self._rows]] * self._stands_for
        return np.asarray(weights * ~np.isin(self._folds, folds))

    def fit_without(self, *folds: int) -> _Fit | None:
        weights = self.weights_without(*folds)
        is_learnt = np.bincount(self.states, weights > 0, self._state_count) >= MIN_STATE_RECORDS
        if is_learnt.sum() < 2:
            return None
        totals = np.bincount(self.states, weights, self._state_count) + 0.5
        rows, states = self._among(is_learnt, weights > 0)
        return _Fit(fit_discriminants(self.features[rows], states, weights[rows]), totals / totals.sum(), is_learnt)

    def try_on(self, fold: int, fit: _Fit, weights: Array) -> _Trial:
        rows, states = self._among(fit.is_learnt, self._folds == fold)
        evidence, log_shares = fit.discriminants.evidence(self.features[rows]), np.log(fit.shares[fit.is_learnt])
        return _Trial(evidence, log_shares, states, self._all.photo_counts[self._rows[rows]], weights[rows])

    def _among(self, is_learnt: NDArray[np.bool_], is_wanted: NDArray[np.bool_]) -> tuple[Codes, Codes]:
        rows = np.flatnonzero(is_wanted & is_learnt[self.states])
        return rows, (np.cumsum(is_learnt) - 1)[self.states[rows]]


def _calibrate(trials: list[_Trial]) -> tuple[int, float, float]:
    """The shrinkage, and the evidence's scale and power, with the least log loss."""
    weights = np.concatenate([trial.weights for trial in trials])
    # As in Platt's scaling, a target stops short of 1, so that a few records that are all right give no certainty.
    doubt = 1 / (len(weights) + 2)
    spreads = np.sqrt(np.concatenate([trial.evidence.var(axis=2) for trial in trials], axis=1).mean(axis=1)) + 1e-12

    def loss(parameters: Array, shrinkage: int) -> tuple[float, Array]:
        scale, power = parameters
        # Where nearly all records have one photo, this keeps the power near a quarter.
        total, slope = 8 * (power - 0.25) ** 2, np.array([0, 16 * (power - 0.25)])
        for trial in trials:
            evidence = trial.evidence[shrinkage] * trial.photo_counts[:, None] ** power / spreads[shrinkage]
            logs = log_softmax(scale * evidence + trial.log_shares, axis=1)
            targets = (1 - doubt) * np.eye(len(trial.log_shares))[trial.states] + doubt / len(trial.log_shares)
            weight = trial.weights / weights.mean()
            total -= weight @ (targets * logs).sum(axis=1)
            pull = weight * ((np.exp(logs) - targets) * evidence).sum(axis=1)
            slope += [pull.sum(), scale * pull @ np.log(trial.photo_counts)]
        return total, slope

    results = [
        minimize(loss, np.array([1, 0.25]), args=(n,), jac=True, method="L-BFGS-B", bounds=[(0, None), (0, 1)])
        for n in range(len(spreads))
    ]
    best = int(np.argmin([result.fun for result in results]))
    return best, float(results[best].x[0] / spreads[best]), float(results[best].x[1])
