"""The likelihood of every design, with each site's state and random effect summed out.

Each function takes its array library as `xp`: PyTensor for the PyMC graph, and NumPy for the results, where
arrays carry a leading axis of draws. `block` is a `Block`.

`values` is one vector: the standardised coefficients, then the gap and the sds that the model has, then the
recorders' effects, and last a zero, which stands for an effect that is absent.
"""

from typing import Any

# Keeps a product of two odds finite where an optimiser's trial step goes far astray.
_LARGEST_LOGIT = 300.0


def to_values(xp: Any, coefficient: Any, log_positive: Any, recorder: Any, prior: Any) -> Any:
    """From the free variables, which are on the scales that samplers like."""
    sd, stretch = recorder_scales(xp, log_positive, prior)
    return xp.concatenate([coefficient, xp.exp(log_positive), recorder * sd / stretch, 0 * coefficient[..., :1]], -1)


def recorder_scales(xp: Any, log_positive: Any, prior: Any) -> tuple[Any, Any]:
    """The sd of the recorders' effects, and that of each one's free variable.

    A free variable is the effect over its rough posterior sd. That is the centred form for a recorder whose data
    outweigh the prior and the non-centred one otherwise, so neither case makes a funnel.
    """
    sd = xp.exp(log_positive[..., prior.recorder_sd_index])
    return sd, xp.sqrt(1 + sd * sd * prior.recorder_information)


def log_likelihood(xp: Any, values: Any, block: Any) -> Any:
    shares, log_scale = scaled_joint(xp, values, block)
    return (block.weight * (xp.log(shares.sum(axis=(-3, -2))) + log_scale)).sum(axis=-1)


def scaled_joint(xp: Any, values: Any, block: Any) -> tuple[Any, Any]:
    """P(site effect, state, history) as (node, empty or occupied, site), and the log of each site's missing factor."""
    occupancy = xp.clip(xp.matmul(values[..., : block.x.shape[0]], block.x), -_LARGEST_LOGIT, _LARGEST_LOGIT)
    joint = (
        xp.tally(_log_terms(xp, values, block), block)
        + block.log_node_weights[:, None, None]
        + block.is_occupied[:, None] * occupancy[..., None, None, :]
        + block.log_possible
    )
    peak = xp.constant(joint.max(axis=(-3, -2)))
    return xp.exp(joint - peak[..., None, None, :]), peak - xp.log(block.one + xp.exp(occupancy))


def fixed_logits(xp: Any, values: Any, first_term: Any, z: Any, recorder: Any) -> Any:
    """Each row's logit at a site whose own effect is zero."""
    return xp.matmul(values[..., first_term : first_term + z.shape[0]], z) + values[..., recorder]


def _log_terms(xp: Any, values: Any, block: Any) -> Any:
    """What a history's log probability is a weighted sum of, as (node, term). See `Tallies`."""
    fixed = fixed_logits(xp, values, block.x.shape[0], block.z, block.recorder)
    logits = fixed[..., None, :] + block.nodes[:, None] * values[..., None, block.site_sd]
    logits = xp.clip(logits, -_LARGEST_LOGIT, _LARGEST_LOGIT)
    odds = xp.exp(logits)
    true, false = odds[..., block.true_row], odds[..., block.false_row]
    return xp.concatenate([logits, xp.log(block.one + odds), xp.log(true + false + true * false)], -1)
