"""Priors, as joint normals over the standardised coefficients.

A prior is written as a mean plus independent effects, each of which moves a chosen set of coefficients.
A variant that ties coefficients together or fixes them at zero is another list of effects.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from idtrail.modeling.design import Design
from idtrail.modeling.inference.density import Floats
from idtrail.modeling.misclassification.records import Records

_PAPER_ECOLOGY_SD = 10.0
_PAPER_CLASSIFICATION_SD = 1.0

# Default standard deviations as (intercept, slope), on the logit scale and per covariate sd.
_STATE_SHARE_SD = (2.0, 1.5)
_ALL_MISTAKES_SD = (2.0, 1.0)
_STATE_MISTAKES_SD = (0.5, 0.3)
_PAIR_SD = (1.0, 0.5)
_UNMATCHED_STATE_SD = (2.5, 1.0)
# The log odds of a wrong report. With the sds above, 95% of the prior lies between 0.1% and 85% wrong.
_MISTAKE_LOG_ODDS = -2.5

# A study sees what is truly something else only when it is reported as a study state, so only the product
# of its share and that rate is identified. Taking the share as vast and the rate as tiny, by this much on
# the log scale each way, makes the product log-linear. Otherwise the posterior is a curved ridge.
_OUTSIDE_STUDY = 20.0


@dataclass(frozen=True)
class NormalPrior:
    """Coefficients are `mean + basis @ free`, where `free` is independent Normal(0, `sd`).

    The basis is orthonormal, so a unit step in `free` is a unit step in the logits however wide the prior.
    """

    mean: Floats  # (..., term)
    basis: Floats  # (..., term, free)
    sd: Floats  # (free,)

    def coefficients(self, free: Floats) -> Floats:
        """From (draw, free) to (draw, ..., term)."""
        return self.mean + np.tensordot(free, self.basis, axes=(1, -1))


def ecology_prior(records: Records, design: Design, priors: str) -> NormalPrior:
    """Over (state, term), with the last estimable state as the reference."""
    each_state = np.eye(len(records.states))
    reference = len(records.estimable_states) - 1
    if priors == "paper":
        free = np.delete(each_state, reference, axis=1)
        effects = _effects(free, _PAPER_ECOLOGY_SD * design.standardiser)
    else:
        effects = _effects(each_state - each_state[reference], _term_sds(design, _STATE_SHARE_SD))
    mean = np.zeros(effects.shape[:-1])
    if records.study_inclusion:
        mean[-1, 0] += _OUTSIDE_STUDY
    return _normal_prior(mean, effects)


def classification_prior(records: Records, design: Design, priors: str, included: Collection[str]) -> NormalPrior:
    """Over (state, label, term), with the last label as the reference. Slopes not `included` are zero."""
    kept = np.array([index == 0 or term in included for index, term in enumerate(design.terms)])
    mean = np.zeros((*records.matches.shape, len(kept)))
    if priors == "paper":
        free = np.ones_like(records.matches)
        free[:, -1] = False
        effects = _effects(_each_pair(free), _PAPER_CLASSIFICATION_SD * design.standardiser[:, kept])
    else:
        mean[..., 0], patterns = _default_classification(records)
        effects = np.concatenate(
            [_effects(pattern, _term_sds(design, sds)[:, kept]) for pattern, sds in patterns], axis=-1
        )
    if records.study_inclusion:
        mean[-1, :-1, 0] -= _OUTSIDE_STUDY
    return _normal_prior(mean - mean[:, -1:], effects - effects[:, -1:])


def _default_classification(records: Records) -> tuple[Floats, list[tuple[Floats, tuple[float, float]]]]:
    """Logits against the matching label: a level shared by all mistakes, then by state, then by pair."""
    matched = records.matches.any(axis=1, keepdims=True)
    mistakes = records.is_error & matched
    coarser = ~records.is_error & ~records.matches & matched
    mean = (mistakes | coarser) * (_MISTAKE_LOG_ODDS - np.log(mistakes.sum(axis=1, keepdims=True).clip(1)))
    patterns = [
        (_each_pair(mistakes | coarser), _PAIR_SD),
        (_each_pair(~matched & ~records.matches), _UNMATCHED_STATE_SD),
    ]
    for kind in (mistakes[..., None], coarser[..., None]):
        each_state = kind * np.eye(len(kind))[:, None, :]
        patterns += [(kind.astype(np.float64), _ALL_MISTAKES_SD), (each_state, _STATE_MISTAKES_SD)]
    return mean, patterns


def _each_pair(pairs: NDArray[np.bool_]) -> Floats:
    """One effect for each chosen (state, label)."""
    return np.eye(pairs.size)[:, pairs.ravel()].reshape(*pairs.shape, -1)


def _term_sds(design: Design, sds: tuple[float, float]) -> Floats:
    return np.diag([sds[0], *[sds[1]] * (len(design.names) - 1)])


def _effects(pattern: Floats, terms: Floats) -> Floats:
    """Every effect in (..., effect) on every one in (term, effect), as (..., term, effect)."""
    return np.kron(pattern[..., None, :], terms).astype(np.float64, copy=False)


def _normal_prior(mean: Floats, effects: Floats) -> NormalPrior:
    flat = effects.reshape(mean.size, -1)
    basis, sd, _ = np.linalg.svd(flat, full_matrices=False)
    free = sd > sd[0] * 1e-13
    # Rounding must not move a reference or an excluded slope off zero.
    basis = basis[:, free] * flat.any(axis=1, keepdims=True)
    return NormalPrior(mean, basis.reshape(*mean.shape, -1), sd[free])
