"""The PyMC model. Only the compiler imports this module.

Occupancy with false positives: Royle & Link 2006, Miller et al. 2011 and Chambert et al. 2015. Designs, priors
and sizes are all data, so one compiled function serves them all.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from idtrail.modeling.inference.placeholders import placeholders
from idtrail.modeling.occupancy.likelihood import log_likelihood, recorder_scales, to_values


def _tally(terms: Any, block: Any) -> Any:
    totals = pt.zeros((terms.shape[0], 2, block.x.shape[1]))
    return totals[:, block.state, block.site].inc(block.times * terms[:, block.term])


_PYTENSOR = SimpleNamespace(
    # The matrices are too thin for BLAS to pay.
    matmul=lambda vector, matrix: (vector[:, None] * matrix).sum(axis=0),
    clip=pt.clip,
    concatenate=pt.concatenate,
    constant=disconnected_grad,
    exp=pt.exp,
    log=pt.log,
    sqrt=pt.sqrt,
    tally=_tally,
)


def build_model() -> Any:
    """The model with placeholder data. `Block` and `Prior` give the arrays' shapes."""
    with pm.Model(check_bounds=False) as model:
        block = SimpleNamespace(
            **placeholders("float64", x=2, z=2, nodes=1, log_node_weights=1, times=1, log_possible=2, weight=1, one=0),
            **placeholders("uint64", recorder=1, site_sd=1, true_row=1, false_row=1, term=1, state=1, site=1),
            is_occupied=np.arange(2.0),
        )
        prior = SimpleNamespace(
            **placeholders("float64", sd=1, positive_mean=1, positive_sd=1, recorder_information=1),
            **placeholders("uint64", recorder_sd_index=1),
        )
        coefficient = pm.Normal("coefficient", 0, prior.sd)
        log_positive = pm.CustomDist("log_positive", prior.positive_mean, prior.positive_sd, logp=_log_positive_logp)
        recorder = pm.Normal("free_recorder", 0, recorder_scales(_PYTENSOR, log_positive, prior)[1])
        values = to_values(_PYTENSOR, coefficient, log_positive, recorder, prior)
        pm.Potential("histories", log_likelihood(_PYTENSOR, values, block))
    return model


def _log_positive_logp(value: Any, mean: Any, sd: Any) -> Any:
    """The logarithm of a normal that is truncated at zero, up to a constant."""
    return value - ((pt.exp(value) - mean) / sd) ** 2 / 2
