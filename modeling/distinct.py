"""Collapsing equal rows, which is what makes a large table cheap."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idtrail.modeling.inference.density import Ints


def distinct_columns(matrix: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct columns in order, and where each original column went."""
    if matrix.size and (matrix == matrix[:, :1]).all():
        return matrix[:, :1].copy(), np.zeros(matrix.shape[1], dtype=np.int64)
    ranks = pl.DataFrame(list(matrix)).select(pl.struct(pl.all()).rank("dense")).to_series()
    index = ranks.to_numpy().astype(np.int64) - 1
    distinct = np.empty((len(matrix), index.max(initial=-1) + 1), dtype=matrix.dtype)
    distinct[:, index] = matrix
    return distinct, index
