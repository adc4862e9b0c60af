"""The PyMC model. Only the compiler imports this module.

Adjei, O'Hara, Koch & Finstad's model: the true state is a softmax regression on ecological covariates,
and the label, given the state, a softmax regression on classification covariates. Priors, constraints and
sizes are all data, so one compiled function serves every variant whose coefficients are jointly normal.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from idtrail.modeling.misclassification.likelihood import log_likelihood

_PYTENSOR = SimpleNamespace(log=pt.log, concatenate=pt.concatenate, softmax=pt.special.softmax)


def build_model() -> Any:
    """The model with placeholder data. `Cells` and `NormalPrior` give the arrays' shapes."""
    with pm.Model(check_bounds=False) as model:
        cells = SimpleNamespace(
            x=_data("x", 2),
            z=_data("z", 2),
            admitted=_data("admitted", 3),
            x_index=_data("x_index", 1, "int64"),
            z_index=_data("z_index", 1, "int64"),
            event=_data("event", 1, "int64"),
            evidence=_data("evidence", 2),
            count=_data("count", 1),
        )
        ecology = _coefficients("ecology", 2)
        classification = _coefficients("classification", 3)
        pm.Potential("records", log_likelihood(_PYTENSOR, ecology, classification, cells))
    return model


def _coefficients(process: str, ndim: int) -> Any:
    free = pm.Normal(process, 0, _data(f"{process}_sd", 1))
    return _data(f"{process}_mean", ndim) + (_data(f"{process}_basis", ndim + 1) * free).sum(axis=-1)


def _data(name: str, ndim: int, dtype: str = "float64") -> Any:
    return pm.Data(name, np.ones((2,) * ndim, dtype=dtype))
