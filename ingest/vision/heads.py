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

from idtrail.ingest.vision.discriminant import SHRINKAGES, Array, Discriminants, fit_discriminants

type Codes = NDArray[np.int64]

UNVERIFIED = -1
# A state with fewer verified records is not learnt. Calibration needs this many, of learnt states.
MIN_STATE_RECORDS, MIN_CALIBRATION_RECORDS = 5, 20
# Of a fold's verified records, shared equally by the states. More would not move a mean.
MAX_FOLD_RECORDS = 3_000
# A verified record stands for at most this many with the same report.
MAX_WEIGHT = 10
# Calibration leaves out one part of the observers at a time. With few records, a fit without a quarter of them
# is clearly worse than the head, and would make it too modest. With many, more parts would only cost time.
FEW_RECORDS, PARTS_OF_FEW, PARTS_OF_MANY = 1_500, 12, 4


@dataclass(frozen=True)
class Records:
    """Labels, states and observers are codes from 0. The order must have nothing to do with what the records show."""

    states: Codes
    reports: Codes
    observers: Codes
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


def train_heads(
    records: Records,
    features_of: Callable[[Codes], Array],
    states: int,
    folds: int,
    advance: Callable[[int], None] = lambda _: None,
) -> Heads | None:
    """None if no fold can have a head. Unverified records only tell how often each report gets verified."""
    rows, stands_for = _sample(records, states)
    if not len(rows):
        return None
    features, shape = features_of(rows), (folds, states)
    slopes = np.zeros((*shape, features.shape[1]), np.float32)
    heads = Heads(slopes, np.zeros(shape), np.zeros(shape), np.zeros(shape, bool), np.zeros(folds))
    for fold in range(folds):
        is_seen = records.folds[rows] != fold
        seen = rows[is_seen]
        weights = stands_for[is_seen] * _verification_weights(records, fold)[records.reports[seen]]
        training = _Training(features[is_seen], records.states[seen], weights, states)
        # Threads cost more than they give on matrices this small, above all on a busy machine.
        with threadpool_limits(1):
            calibration = _calibrate(training, records.observers[seen], records.photo_counts[seen])
            fit = training.fit(np.ones(len(seen), bool))
        if calibration and fit:
            shrinkage, scale, heads.powers[fold] = calibration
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


def _sample(records: Records, states: int) -> tuple[Codes, Array]:
    """The verified records to train on, and how many of its state and fold each stands for."""
    rows, stands_for = np.zeros(0, np.int64), np.zeros(0)
    for state, fold in itertools.product(range(states), np.unique(records.folds)):
        if len(alike := np.flatnonzero((records.states == state) & (records.folds == fold))):
            taken = alike[: MAX_FOLD_RECORDS // states]
            rows = np.append(rows, taken)
            stands_for = np.append(stands_for, np.full(len(taken), len(alike) / len(taken)))
    return rows, stands_for


def _verification_weights(records: Records, fold: int) -> Array:
    """For each report. Some get verified more often than others: weighted, verified records are like all records."""
    is_seen = records.folds != fold
    verified = np.bincount(records.reports, is_seen & (records.states != UNVERIFIED))
    return np.asarray(np.minimum((np.bincount(records.reports, is_seen) + 1) / (verified + 1), MAX_WEIGHT))


@dataclass(frozen=True)
class _Fit:
    discriminants: Discriminants
    shares: Array
    is_learnt: NDArray[np.bool_]


@dataclass(frozen=True)
class _Training:
    features: Array
    states: Codes
    weights: Array
    state_count: int

    def fit(self, is_used: NDArray[np.bool_]) -> _Fit | None:
        is_learnt = np.bincount(self.states, is_used, self.state_count) >= MIN_STATE_RECORDS
        if is_learnt.sum() < 2:
            return None
        totals = np.bincount(self.states, self.weights * is_used, self.state_count) + 0.5
        rows = is_used & is_learnt[self.states]
        places = (np.cumsum(is_learnt) - 1)[self.states[rows]]
        return _Fit(
            fit_discriminants(self.features[rows], places, self.weights[rows]), totals / totals.sum(), is_learnt
        )


def _calibrate(training: _Training, observers: Codes, photo_counts: Codes) -> tuple[int, float, float] | None:
    """The shrinkage, and the evidence's scale and power, with the least log loss on unseen observers."""
    count = len(observers)
    parts = np.unique(observers, return_inverse=True)[1] % (PARTS_OF_FEW if count < FEW_RECORDS else PARTS_OF_MANY)
    # A record's share of a state is 0 where the fit that saw it had not learnt that state.
    evidence, shares = np.zeros((len(SHRINKAGES), count, training.state_count)), np.zeros((count, training.state_count))
    for part in np.unique(parts):
        if fit := training.fit(parts != part):
            rows, learnt = np.ix_(parts == part, fit.is_learnt)
            seen = fit.discriminants.evidence(training.features[parts == part])
            evidence[:, rows, learnt], shares[rows, learnt] = (
                seen - seen.mean(axis=2, keepdims=True),
                fit.shares[learnt],
            )
    is_scored = shares[np.arange(count), training.states] > 0
    if is_scored.sum() < MIN_CALIBRATION_RECORDS:
        return None
    shares, weights, photos = shares[is_scored], training.weights[is_scored], photo_counts[is_scored]
    weights = weights / weights.mean()
    is_open = shares > 0
    log_shares = np.log(shares, where=is_open, out=np.full_like(shares, -np.inf))
    # As in Platt's scaling, a target stops short of 1, so that a few records that are all right give no certainty.
    doubt = 1 / (len(weights) + 2)
    targets = doubt * is_open / is_open.sum(axis=1, keepdims=True)
    targets[np.arange(len(weights)), training.states[is_scored]] += 1 - doubt

    def loss(parameters: Array, of_one_photo: Array) -> tuple[float, Array]:
        scale, power = parameters
        grown = of_one_photo * photos[:, None] ** power
        logs = log_softmax(scale * grown + log_shares, axis=1)
        pull = weights * ((np.exp(logs) - targets) * grown).sum(axis=1)
        # Where nearly all records have one photo, the second term keeps the power near a quarter.
        total = -weights @ (targets * np.where(is_open, logs, 0)).sum(axis=1) + 8 * (power - 0.25) ** 2
        return total, np.array([pull.sum(), scale * pull @ np.log(photos) + 16 * (power - 0.25)])

    candidates = []
    for shrinkage, each in enumerate(evidence):
        spread = each[is_scored].std() + 1e-12
        arguments, bounds = (each[is_scored] / spread,), [(0, None), (0, 1)]
        best = minimize(loss, np.array([1, 0.25]), arguments, jac=True, method="L-BFGS-B", bounds=bounds)
        candidates.append((best.fun, shrinkage, float(best.x[0] / spread), float(best.x[1])))
    return min(candidates)[1:]
