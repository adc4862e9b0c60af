"""The PyMC model. Only the compiler imports this module.

Adjei, O'Hara, Koch & Finstad's model: the true state is a softmax regression on ecological covariates,
and the label, given the state, a softmax regression on classification covariates. Priors, constraints and
sizes are all data, so one compiled function serves every variant, and our own models too.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from idtrail.modeling.inference.placeholders import placeholders
from idtrail.modeling.misclassification.likelihood import PROCESS_AXES, log_likelihood, typical_chances
from idtrail.modeling.misclassification.transforms import log_gamma, to_coefficients

_PYTENSOR = SimpleNamespace(
    # The matrices are too thin for BLAS to pay, and a sum of products fuses with what follows it.
    matmul=lambda left, right: (left[..., None] * right[..., None, :, :]).sum(axis=-2),
    concatenate=pt.concatenate,
    cumsum=pt.cumsum,
    exp=pt.exp,
    log=pt.log,
    softmax=pt.special.softmax,
    softplus=pt.softplus,
)
# The trapezoid rule over the log of a gamma's shape. Shapes outside it hold a millionth of the prior.
_STEP = 0.4
_SHAPES = np.exp(np.arange(-14, 4, _STEP))


def build_model() -> Any:
    """The model with placeholder data. `Cells`, `Scores` and `Prior` give the arrays' shapes."""
    with pm.Model(check_bounds=False) as model:
        cells = SimpleNamespace(
            **placeholders("float64", x=2, z=2, mistakes=3, admitted=3, evidence=2, tallies=3, scores=3, count=1),
            **placeholders(
                "uint64", observer=2, x_index=1, z_index=1, event=1, evidence_index=1, score_label=1, score_index=1
            ),
        )
        reference = placeholders("float64", reference_scores=3, reference_count=1, reference_size=1)
        reference |= placeholders("float64", reference_right=2, reference_base=2, reference_slope=2)
        reference |= placeholders("uint64", reference_ends=1)
        prior = placeholders("float64", sd=1, centring=1, log_scale_sd=1, knee=1, is_relative=1)
        prior |= placeholders("int64", scale_index=1, leader=1)
        for process, axes in PROCESS_AXES.items():
            prior |= placeholders("float64", **{f"{process}_mean": axes, f"{process}_weight": axes + 1})
            prior |= placeholders("int64", **{f"{process}_index": axes + 1})

        # Effects whose scale is fixed point past the learnt ones, at a log scale of zero.
        log_scale = pt.concatenate([pm.Normal("log_scale", 0, prior["log_scale_sd"]), np.zeros(1)])
        effect = pm.Normal("effect", 0, prior["sd"] * pt.exp(prior["centring"] * log_scale[prior["scale_index"]]))
        gamma = pm.CustomDist("gamma", prior["knee"], prior["is_relative"], prior["leader"], logp=_gamma_logp)
        coefficients = to_coefficients(_PYTENSOR, effect, log_scale, gamma, prior)
        coefficients["typical"] = typical_chances(_PYTENSOR, coefficients["scores"], reference)
        pm.Potential("records", log_likelihood(_PYTENSOR, coefficients, cells))
    return model


def _gamma_logp(free: Any, knee: Any, is_relative: Any, leader: Any) -> Any:
    """Gamma(shape, 1) variates whose shapes are Exponential(1) and integrated out. See `Gammas`.

    A row of these, normalised, is the paper's Dirichlet with exponential concentrations.
    """
    value, slope = log_gamma(_PYTENSOR, free, knee)
    value += is_relative * value[leader]
    log_weights = np.log(_STEP * _SHAPES) - _SHAPES - special.gammaln(_SHAPES)
    return pt.log(slope * pt.exp(value[:, None] * _SHAPES + log_weights).sum(axis=1)) - pt.exp(value)
