"""The likelihood of every misclassification model, with the true states summed out.

Each function takes its array library as `xp`: PyTensor for the PyMC graph, and NumPy for predictions,
where arrays carry a leading axis of draws. Records are the last axis, which keeps inner loops long.

`coefficients` maps each process to its array: `ecology` (state, term), `classification` (state, label, term),
`observer` (observer,), `testimony` (habit,) and `scores` (weight,). It also holds what `typical_chances` gives,
as `typical`. `cells` is a `Cells`.
"""

from collections.abc import Mapping
from typing import Any

PROCESS_AXES = {"ecology": 2, "classification": 3, "observer": 1, "testimony": 1, "scores": 1}
# Keeps the logarithm finite where an optimiser's trial step makes a record impossible.
_SMALLEST = 1e-300
# A label's own mean of the chances counts half with this many teaching records. From 20 to 200 did alike.
_HALF_WEIGHT_RECORDS = 50


def log_likelihood(xp: Any, coefficients: Mapping[str, Any], cells: Any) -> Any:
    joint = joint_probabilities(xp, coefficients, cells)
    return (cells.count * xp.log(joint.sum(axis=-2) + _SMALLEST)).sum(axis=-1)


def joint_probabilities(xp: Any, coefficients: Mapping[str, Any], cells: Any) -> Any:
    """P(true state, what was seen) as (state, cell). Normalised over states, it is the prediction."""
    return event_probabilities(xp, coefficients, cells) * evidence_weights(xp, coefficients, cells)


def event_probabilities(xp: Any, coefficients: Mapping[str, Any], cells: Any) -> Any:
    """P(true state, label or set of labels) as (state, cell)."""
    labels = label_probabilities(xp, coefficients, cells)
    admitted = (labels[..., None, :, :] * cells.admitted[..., None]).sum(axis=-2)
    events = xp.concatenate([labels, admitted], axis=-2)
    shares = probabilities(xp, coefficients["ecology"], cells.x)
    return shares[..., cells.x_index] * events[..., cells.event, cells.z_index]


def evidence_weights(xp: Any, coefficients: Mapping[str, Any], cells: Any) -> Any:
    """The likelihood of the verdict or votes, and of the scores, as (state, cell)."""
    evidence = cells.evidence * _testimony(xp, coefficients["testimony"], cells.tallies)
    scores = _chances(xp, coefficients["scores"], cells.scores) / coefficients["typical"][..., cells.score_label]
    return evidence[..., cells.evidence_index] * scores[..., cells.score_index]


def typical_chances(xp: Any, weights: Any, reference: Mapping[str, Any]) -> Any:
    """The mean chance that the scores give each state, as (state, label). See `Scores.reference`.

    A label with few records leans on all labels' mean for the reported state, with the rest spread evenly.
    """
    chances = _chances(xp, weights, reference["reference_scores"]) * reference["reference_count"]
    running = xp.cumsum(chances, axis=-1)[..., reference["reference_ends"]]
    sums = running[..., 1:] - running[..., :-1]
    right = (sums * reference["reference_right"]).sum(axis=(-2, -1))[..., None, None]
    shared = reference["reference_base"] + right * reference["reference_slope"]
    return (sums + _HALF_WEIGHT_RECORDS * shared) / (reference["reference_size"] + _HALF_WEIGHT_RECORDS)


def label_probabilities(xp: Any, coefficients: Mapping[str, Any], cells: Any) -> Any:
    """P(label | state) as (state, label, distinct classification row)."""
    # An observer's effect is one more covariate, whose coefficient is 1 for every mistake.
    terms = xp.concatenate([coefficients["classification"], cells.mistakes], axis=-1)
    covariates = xp.concatenate([cells.z, coefficients["observer"][..., cells.observer]], axis=-2)
    return probabilities(xp, terms, covariates[..., None, :, :])


def probabilities(xp: Any, coefficients: Any, covariates: Any) -> Any:
    """Softmax regression: (..., category, term) and (term, row) give (..., category, row)."""
    return xp.softmax(xp.matmul(coefficients, covariates), axis=-2)


def _chances(xp: Any, weights: Any, features: Any) -> Any:
    return xp.softmax((weights[..., None, None] * features).sum(axis=-3), axis=-2)


def _testimony(xp: Any, log_odds: Any, tallies: Any) -> Any:
    """A product of Bernoulli trials, from tallies of each habit's successes and then of its trials."""
    weights = xp.concatenate([log_odds, -xp.softplus(log_odds)], axis=-1)
    return xp.exp((weights[..., None, None] * tallies).sum(axis=-3))
