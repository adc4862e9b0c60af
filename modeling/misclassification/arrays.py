"""The likelihood on NumPy, for many posterior draws at once."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace

import numpy as np
from scipy import special

from idtrail.modeling.inference.density import Floats
from idtrail.modeling.misclassification.cells import Cells
from idtrail.modeling.misclassification.likelihood import joint_probabilities


def _concatenate(arrays: list[Floats], axis: int) -> Floats:
    """Data have no axis of draws, and are repeated for each."""
    leading = max((array.shape[:axis] for array in arrays), key=len)
    return np.concatenate([np.broadcast_to(array, leading + array.shape[axis:]) for array in arrays], axis=axis)


NUMPY = SimpleNamespace(
    concatenate=_concatenate,
    cumsum=np.cumsum,
    exp=np.exp,
    log=np.log,
    matmul=np.matmul,
    softmax=special.softmax,
    softplus=lambda x: np.logaddexp(0, x),
)
BATCH_NUMBERS = 2_000_000

# Standardised coefficients by process, with a leading axis of draws.
type Coefficients = Mapping[str, Floats]


def sweep(coefficients: Coefficients, cells: Cells) -> Iterator[Floats]:
    """P(true state, what was seen) as (draw, state, cell), for one run of cells after another.

    The runs are the same for all views of the same rows.
    """
    share_of_rows = cells.z.shape[1] / max(len(cells.count), 1)
    numbers = 2 * coefficients["ecology"].size + share_of_rows * coefficients["classification"].size
    for block in cells.blocks(max(16, int(BATCH_NUMBERS / numbers))):
        possible = block.evidence[:, block.evidence_index] > 0
        yield joint_probabilities(NUMPY, coefficients, block) + np.finfo(float).tiny * possible


def normalised(joint: Floats) -> Floats:
    return np.asarray(joint / joint.sum(axis=-2, keepdims=True))
