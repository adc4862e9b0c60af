"""Keeps arrays typed as contiguous in the machine code. Only the compiler imports this module.

PyTensor types the result of a partial sum as having any strides, and LLVM vectorises no loop over such an array.
"""

from typing import Any

import numba
import numpy as np
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import graph_rewriter
from pytensor.link.numba.dispatch import numba_funcify
from pytensor.tensor.elemwise import CAReduce


class _Contiguous(Op):  # type: ignore[misc]
    """The same array. It is copied only if it is not contiguous already."""

    __props__ = ()
    view_map = {0: [0]}  # noqa: RUF012

    def make_node(self, array: Any) -> Any:
        return Apply(self, [array], [array.type()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.ascontiguousarray(inputs[0])


_contiguous = numba.njit(lambda array: np.ascontiguousarray(array))
numba_funcify.register(_Contiguous)(lambda op, **_: _contiguous)


@graph_rewriter  # type: ignore[untyped-decorator]
def mark_contiguous(fgraph: Any) -> None:
    """Must run last, after loops have been fused with their sums."""
    for node in fgraph.toposort():
        fused: Any = getattr(node.op, "reduced_outputs", None)
        reductions = [node.op] if isinstance(node.op, CAReduce) else fused or ()
        for output, reduction in zip(node.outputs, reductions, strict=False):
            if reduction is not None and hasattr(output.type, "ndim") and output.type.ndim:
                clients, marked = list(fgraph.clients[output]), _Contiguous()(output)
                for client, position in clients:
                    fgraph.change_node_input(client, position, marked)
