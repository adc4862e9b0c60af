"""Pareto smoothing of importance weights (Vehtari et al. 2024).

ArviZ has the same, and the tests compare the two. Importing it takes longer than most fits do.
"""

import math

import numpy as np
from scipy import special

from idtrail.modeling.inference.density import Floats

MAX_PARETO_K = 0.7


def smooth(log_ratios: Floats) -> tuple[Floats, Floats]:
    """Weights that sum to one along the last axis, and the shape k of their tail."""
    size = log_ratios.shape[-1]
    length = int(min(size / 5, 3 * math.sqrt(size)))
    ratios = np.exp(log_ratios - log_ratios.max(axis=-1, keepdims=True))
    order = np.argsort(ratios, axis=-1)[..., -length - 1 :]
    cutoff, tail = np.split(np.take_along_axis(ratios, order, axis=-1), [1], axis=-1)
    with np.errstate(all="ignore"):
        shape, scale = _fit_tail(tail - cutoff)
        quantiles = cutoff + scale * np.expm1(-shape * np.log1p(-(np.arange(length) + 0.5) / length)) / shape
    fitted = np.isfinite(quantiles).all(axis=-1, keepdims=True)
    np.put_along_axis(ratios, order[..., 1:], np.where(fitted, quantiles.clip(max=1), tail), axis=-1)
    # A tail that cannot be fitted is either flat, and harmless, or a few draws with all the weight.
    shape = np.where(fitted, shape, np.where(cutoff > 0.5, 0, np.inf))
    return ratios / ratios.sum(axis=-1, keepdims=True), shape[..., 0]


def _fit_tail(excess: Floats) -> tuple[Floats, Floats]:
    """A generalised Pareto's shape and scale from sorted values (Zhang & Stephens 2009)."""
    length = excess.shape[-1]
    points = 30 + int(math.sqrt(length))
    quartile = excess[..., [int(length / 4 + 0.5) - 1]]
    rates = 1 / excess[..., -1:] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[..., None] * excess[..., None, :]).mean(axis=-1)
    weights = special.softmax(length * (np.log(-rates / shapes) - shapes - 1), axis=-1)
    rate = (weights * rates).sum(axis=-1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(axis=-1, keepdims=True)
    # The paper's weak prior: ten observations at 0.5.
    return (length * shape + 5) / (length + 10), -shape / rate
