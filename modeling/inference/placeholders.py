"""Inputs of a family's graph. Only the compiler imports this module."""

from typing import Any

import numpy as np
import pymc as pm


def placeholders(dtype: str, **dimensions: int) -> dict[str, Any]:
    """Data of the model in context, by name, each with so many dimensions of any length."""
    return {name: pm.Data(name, np.ones((2,) * ndim, dtype=dtype)) for name, ndim in dimensions.items()}
