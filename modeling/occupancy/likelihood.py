"""The likelihood of every design, with each site's state and random effect summed out.

Each function takes its array library as `xp`: PyTensor for the PyMC graph, and NumPy for the results, where
arrays carry a leading axis of draws. `block` is a `Block`.

`values` is one vector: the standardised coefficients, then the gap and the sds that the model has, and then the
recorders' effects.
"""

from typing import Any

# Keeps a product of two odds finite where an optimiser's trial step goes far astray.
_LARGEST_LOGIT = 300.0
# Keeps a logarithm finite where both rates have rounded to zero.
_SMALLEST = 1e-100


def to_values(xp: Any, coefficient: Any, free_positive: Any, free_recorder: Any, prior: Any) -> Any:
    """From the free variables, which are on the scales that samplers like."""
    positive = to_positive(xp, free_positive, prior.knee)
    sd, stretch = recorder_scales(xp, positive, prior)
    return xp.concatenate([coefficient, positive, free_recorder * sd / stretch], -1)


def to_positive(xp: Any, free: Any, knee: Any) -> Any:
    """Exponential below the knee and linear above it or, with a knee of zero, folded at zero.

    The data fix detection's intercept less the gap, and if the gap were a logarithm that ridge would be a curved one.
    A site effect's sd is folded: it is often near zero, where a logarithm's long tail defeats importance sampling.
    """
    return knee * xp.softplus(free) + (knee <= 0) * abs(free)


def recorder_scales(xp: Any, positive: Any, prior: Any) -> tuple[Any, Any]:
    """The sd of the recorders' effects, and that of each one's free variable.

    A free variable is the effect over its rough posterior sd. That is the centred form for a recorder whose data
    outweigh the prior and the non-centred one otherwise, so neither case makes a funnel.
    """
    sd = positive[..., prior.recorder_sd_index]
    return sd, xp.sqrt(1 + sd * sd * prior.recorder_information)


def log_likelihood(xp: Any, values: Any, block: Any) -> Any:
    empty, occupied, log_scale = scaled_joint(xp, values, block)
    return (block.weight * (xp.log((empty + occupied).sum(axis=-2)) + log_scale)).sum(axis=-1)


def scaled_joint(xp: Any, values: Any, block: Any) -> tuple[Any, Any, Any]:
    """P(site effect, history, empty) and the same for occupied, as (node, site), and the log of a factor both lack."""
    values = values[..., None, :]
    occupancy = _tamed(xp, xp.product(values, block.occupancy))
    logits = _tamed(xp, xp.product(values * block.node_factors, block.design))
    norms = xp.log(block.one + xp.exp(logits))
    either = xp.log(xp.maximum(xp.exp(xp.product(norms, block.pairs)) - block.one, _SMALLEST))
    terms = xp.concatenate([logits, norms, either], -1)
    empty = xp.product(terms, block.if_empty) + block.log_node_weights[:, None] + block.log_can_be_empty
    occupied = xp.product(terms, block.if_occupied) + block.log_node_weights[:, None] + occupancy
    peak = xp.constant(xp.maximum(empty, occupied).max(axis=-2, keepdims=True))
    return xp.exp(empty - peak), xp.exp(occupied - peak), (peak - xp.log(block.one + xp.exp(occupancy)))[..., 0, :]


def _tamed(xp: Any, logits: Any) -> Any:
    return xp.minimum(logits, _LARGEST_LOGIT)
