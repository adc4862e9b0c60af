"""The likelihood on NumPy, for many posterior draws at once."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace

import numpy as np

from idtrail.modeling.inference.density import Floats
from idtrail.modeling.misclassification.cells import Cells
from idtrail.modeling.misclassification.likelihood import event_probabilities, evidence_weights


def _concatenate(arrays: list[Floats], axis: int) -> Floats:
    """Data have no axis of draws, and are repeated for each."""
    leading = max((array.shape[:axis] for array in arrays), key=len)
    return np.concatenate([np.broadcast_to(array, leading + array.shape[axis:]) for array in arrays], axis=axis)


def _softmax(logits: Floats, axis: int) -> Floats:
    """Twice as quick as SciPy's, which makes three more arrays."""
    values = logits - logits.max(axis=axis, keepdims=True)
    np.exp(values, out=values)
    values /= values.sum(axis=axis, keepdims=True)
    return np.asarray(values)


NUMPY = SimpleNamespace(
    concatenate=_concatenate,
    cumsum=np.cumsum,
    exp=np.exp,
    log=np.log,
    matmul=np.matmul,
    softmax=_softmax,
    softplus=lambda x: np.logaddexp(0, x),
)
BATCH_NUMBERS = 2_000_000
# Keeps a state possible where its chance has rounded to zero.
_SMALLEST = 1e-200

# Standardised coefficients by process, with a leading axis of draws.
type Coefficients = Mapping[str, Floats]


def sweep(coefficients: Coefficients, cells: Cells) -> Iterator[Floats]:
    """P(true state, what was seen) as (draw, state, cell), for one run of cells after another.

    The runs are the same for all views of the same rows.
    """
    return (joint for (joint,) in sweep_views(coefficients, cells))


def sweep_views(coefficients: Coefficients, *views: Cells) -> Iterator[list[Floats]]:
    """As `sweep`, for views that differ only in their evidence. They share the costly part."""
    share_of_rows = views[0].z.shape[1] / max(len(views[0].count), 1)
    numbers = 2 * coefficients["ecology"].size + share_of_rows * coefficients["classification"].size
    for blocks in zip(*(view.blocks(max(16, int(BATCH_NUMBERS / numbers))) for view in views), strict=True):
        events = event_probabilities(NUMPY, coefficients, blocks[0]) + _SMALLEST
        yield [events * evidence_weights(NUMPY, coefficients, block) for block in blocks]


def normalised(joint: Floats) -> Floats:
    return np.asarray(joint / joint.sum(axis=-2, keepdims=True))
