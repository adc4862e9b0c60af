"""Linear discriminants with a shrunken covariance, at several strengths of shrinkage from one decomposition."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]

# What is added to the covariance's diagonal, as multiples of the mean variance.
SHRINKAGES = (0.03, 0.1, 0.3, 1, 3, 10, 30, 100)


@dataclass(frozen=True)
class Discriminants:
    slopes: Array  # [shrinkage, state, feature]
    offsets: Array  # [shrinkage, state]

    def evidence(self, features: Array) -> Array:
        """Log likelihoods, up to a constant and a scale: [shrinkage, record, state]."""
        return features @ self.slopes.transpose(0, 2, 1) + self.offsets[:, None, :]


def fit_discriminants(features: Array, states: NDArray[np.int64], weights: Array) -> Discriminants:
    """`states` count from 0, and each occurs more than once."""
    members = np.eye(states.max() + 1)[states].T * weights
    members /= members.sum(axis=1, keepdims=True)
    means = members @ features
    freedom = len(features) - len(means)
    variances, directions = _spectrum((features - means[states]) / np.sqrt(freedom))
    typical = max(variances.sum() / features.shape[1], 1e-12)
    centre = means.mean(axis=0)
    means -= centre
    slopes, offsets = [], []
    for added in typical * np.array(SHRINKAGES):
        explained = variances / (variances + added)
        slope = (means - (means @ directions * explained) @ directions.T) / added
        # A mean of few records lies further from everything, by about this over their number. Left alone,
        # that would count against a rare state.
        noise = explained.sum() / max(1 - explained.sum() / freedom, 1e-6)
        offset = (noise * (members**2).sum(axis=1) - (slope * means).sum(axis=1)) / 2 - slope @ centre
        slopes.append(slope)
        offsets.append(offset)
    return Discriminants(np.array(slopes), np.array(offsets))


def _spectrum(residuals: Array) -> tuple[Array, Array]:
    """The covariance's eigenvalues and eigenvectors, by way of the smaller of the two Gram matrices."""
    is_tall = len(residuals) > residuals.shape[1]
    values, vectors = np.linalg.eigh(residuals.T @ residuals if is_tall else residuals @ residuals.T)
    is_real = values > max(1e-10 * values[-1], 1e-20)
    values, vectors = values[is_real], vectors[:, is_real]
    return values, vectors if is_tall else residuals.T @ vectors / np.sqrt(values)
