"""A sparse matrix of data times each row of an array, for a family's graph. Only the compiler imports this module.

Indexing and PyTensor's own scatter do the same, and take twice as long to compile and to run.
"""

from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch import numba_funcify


def sparse_product(rows: Any, matrix: tuple[Any, Any, Any]) -> Any:
    """`rows @ matrix.T`, for a matrix given as a CSR array's `indptr`, `indices` and `data`."""
    return _Product()(rows, *matrix)


class _Product(Op):  # type: ignore[misc]
    __props__ = ()

    def make_node(self, *inputs: Any) -> Any:
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=(inputs[0].type.shape[0], None))])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = _KERNELS[type(self)](*inputs)

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True], [False], [False], [False]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [_Pullback()(*inputs, cotangents[0]), *(disconnected_type() for _ in inputs[1:])]


class _Pullback(_Product):
    """The gradient of a product's rows, from its inputs and the gradient of its result."""


def _product(rows: Any, ends: Any, columns: Any, data: Any) -> Any:
    result = np.empty((len(rows), len(ends) - 1))
    for row in range(len(rows)):
        for place in range(len(ends) - 1):
            total = 0.0
            for entry in range(ends[place], ends[place + 1]):
                total += data[entry] * rows[row, columns[entry]]
            result[row, place] = total
    return result


def _pullback(rows: Any, ends: Any, columns: Any, data: Any, gradient: Any) -> Any:
    result = np.zeros(rows.shape)
    for row in range(len(rows)):
        for place in range(len(ends) - 1):
            for entry in range(ends[place], ends[place + 1]):
                result[row, columns[entry]] += data[entry] * gradient[row, place]
    return result


_KERNELS = {_Product: numba.njit(_product), _Pullback: numba.njit(_pullback)}
numba_funcify.register(_Product)(lambda op, **_: _KERNELS[type(op)])
