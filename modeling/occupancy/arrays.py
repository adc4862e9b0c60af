"""The likelihood on NumPy, for many posterior draws at once."""

from types import SimpleNamespace

import numpy as np
from scipy import sparse

from idtrail.modeling.inference.density import Floats
from idtrail.modeling.occupancy.tallies import Block


def _tally(terms: Floats, block: Block) -> Floats:
    sites, size = len(block.weight), terms.shape[-1]
    counts = sparse.csr_array((block.times, (block.state * sites + block.site, block.term)), shape=(2 * sites, size))
    flat = terms.reshape(np.prod(terms.shape[:-1]), size)
    return np.ascontiguousarray((counts @ flat.T).T).reshape(*terms.shape[:-1], 2, sites)


NUMPY = SimpleNamespace(
    clip=np.clip,
    concatenate=np.concatenate,
    constant=lambda array: array,
    exp=np.exp,
    log=np.log,
    matmul=np.matmul,
    sqrt=np.sqrt,
    tally=_tally,
)
BATCH_NUMBERS = 1_000_000


def expit(logits: Floats) -> Floats:
    """Several times quicker than SciPy's, whose exponential is not vectorised."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))
