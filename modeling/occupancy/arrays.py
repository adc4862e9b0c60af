"""The likelihood on NumPy, for many posterior draws at once."""

import math
from types import SimpleNamespace

import numpy as np

from idtrail.modeling.inference.density import Floats
from idtrail.modeling.occupancy.tallies import Sparse


def _product(rows: Floats, matrix: Sparse) -> Floats:
    flat = rows.reshape(math.prod(rows.shape[:-1]), rows.shape[-1])
    return np.asarray((matrix @ flat.T).T.reshape(*rows.shape[:-1], matrix.shape[0]))


NUMPY = SimpleNamespace(
    concatenate=np.concatenate,
    constant=lambda array: array,
    exp=np.exp,
    log=np.log,
    maximum=np.maximum,
    minimum=np.minimum,
    product=_product,
    softplus=lambda x: np.logaddexp(0, x),
    sqrt=np.sqrt,
)
# Arrays of this size stay in the processor's cache.
BATCH_NUMBERS = 30_000


def expit(logits: Floats) -> Floats:
    """Several times quicker than SciPy's, whose exponential is not vectorised."""
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))
