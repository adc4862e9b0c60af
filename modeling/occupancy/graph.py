"""The PyMC model. Only the compiler imports this module.

Occupancy with false positives: Royle & Link 2006, Miller et al. 2011 and Chambert et al. 2015. Designs, priors
and sizes are all data, so one compiled function serves them all.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from idtrail.modeling.inference.placeholders import placeholders
from idtrail.modeling.inference.sparse_product import sparse_product
from idtrail.modeling.occupancy.likelihood import log_likelihood, recorder_scales, to_positive, to_values

# By default LLVM inlines no loop's body that holds two of exp and log, and so cannot vectorise that loop.
_INLINE_THRESHOLD = 1500
_PYTENSOR = SimpleNamespace(
    concatenate=pt.concatenate,
    constant=disconnected_grad,
    exp=pt.exp,
    log=pt.log,
    maximum=pt.maximum,
    minimum=pt.minimum,
    product=sparse_product,
    softplus=pt.softplus,
    sqrt=pt.sqrt,
)


def build_model() -> Any:
    """The model with placeholder data. `Block` and `Model.prior` give the arrays' shapes."""
    llvm.set_option("", f"--inline-threshold={_INLINE_THRESHOLD}")
    with pm.Model() as model:
        block = SimpleNamespace(
            **placeholders("float64", node_factors=2, log_node_weights=1, log_can_be_empty=1, weight=1, one=0),
            **{name: _sparse(name) for name in ("occupancy", "design", "pairs", "if_empty", "if_occupied")},
        )
        prior = SimpleNamespace(
            **placeholders("float64", sd=1, knee=1, tilt=1, positive_mean=1, positive_sd=1, recorder_information=1),
            **placeholders("uint64", recorder_sd_index=1),
        )
        coefficient = pm.CustomDist("coefficient", prior.sd, logp=_normal_logp)
        positive = pm.CustomDist(
            "free_positive", prior.knee, prior.tilt, prior.positive_mean, prior.positive_sd, logp=_cut_logp
        )
        stretch = recorder_scales(_PYTENSOR, to_positive(_PYTENSOR, positive, prior.knee), prior)[1]
        recorder = pm.CustomDist("free_recorder", stretch, logp=_normal_logp)
        values = to_values(_PYTENSOR, coefficient, positive, recorder, prior)
        pm.Potential("histories", log_likelihood(_PYTENSOR, values, block))
    return model


def _sparse(name: str) -> tuple[Any, ...]:
    places = placeholders("uint32", **{f"{name}_indptr": 1, f"{name}_indices": 1})
    return *places.values(), *placeholders("float64", **{f"{name}_data": 1}).values()


def _normal_logp(value: Any, sd: Any) -> Any:
    """Up to a constant, and without the checks of `pm.Normal`, which are slow to compile."""
    return -((value / sd) ** 2) / 2 - pt.log(sd)


def _cut_logp(free: Any, knee: Any, tilt: Any, mean: Any, sd: Any) -> Any:
    """A normal that is cut off at zero, on the free scale.

    With a knee, the tilt is 1 and the last term is the Jacobian. With a fold, it moves mass from each negative value
    to its mirror image, which leaves one mode and does not change the folded value's distribution.
    """
    return _normal_logp(to_positive(_PYTENSOR, free, knee) - mean, sd) - pt.softplus(-tilt * free)
