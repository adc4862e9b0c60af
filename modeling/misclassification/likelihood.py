"""The likelihood of every misclassification model, with the true states summed out.

Each function takes its array library as `xp`: PyTensor for the PyMC graph, and NumPy for predictions,
where arrays carry a leading axis of draws. Records are the last axis, which keeps inner loops long.
"""

from typing import Any

# Keeps the logarithm finite where an optimiser's trial step makes a record impossible.
_SMALLEST = 1e-300


def log_likelihood(xp: Any, ecology: Any, classification: Any, cells: Any) -> Any:
    """`ecology` is (state, term), `classification` (state, label, term), and `cells` a `Cells`."""
    joint = joint_probabilities(xp, ecology, classification, cells)
    return (cells.count * xp.log(joint.sum(axis=-2) + _SMALLEST)).sum(axis=-1)


def joint_probabilities(xp: Any, ecology: Any, classification: Any, cells: Any) -> Any:
    """P(true state, what was seen) as (state, cell). Normalised over states, it is the prediction."""
    shares = probabilities(xp, ecology, cells.x)
    confusion = probabilities(xp, classification, cells.z)
    admitted = (confusion[..., None, :, :] * cells.admitted[..., None]).sum(axis=-2)
    events = xp.concatenate([confusion, admitted], axis=-2)
    return shares[..., cells.x_index] * events[..., cells.event, cells.z_index] * cells.evidence


def probabilities(xp: Any, coefficients: Any, covariates: Any) -> Any:
    """Softmax regression: (..., category, term) and (term, row) give (..., category, row)."""
    logits = (coefficients[..., None] * covariates).sum(axis=-2)
    return xp.softmax(logits, axis=-2)
