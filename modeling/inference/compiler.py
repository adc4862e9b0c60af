"""Turns a family's PyMC graph into machine code: `python -m <this module> MODULE FILE`.

It runs in a process of its own, which keeps PyMC, its settings and its messages out of the caller's.
"""

import importlib
import pickle
import sys
from pathlib import Path
from typing import Any

import numba
import pytensor
import pytensor.tensor as pt
from numba.core.environment import Environment
from pytensor.compile.mode import get_mode
from pytensor.graph.replace import graph_replace

from idtrail.modeling.inference import vector_math
from idtrail.modeling.inference.layout import mark_contiguous

# numba imports the module that each piece of a function came from, though machine code never reads it.
# Naming another spares every later process PyTensor's import, and its warning where there is no compiler.
_NEUTRAL_MODULE = "numpy"
_LAST = 1000
_MODE = get_mode("NUMBA").register((mark_contiguous, _LAST))


def compile_family(module: str, target: Path) -> None:
    vector_math.install()
    model = importlib.import_module(module).build_model()
    point, layout, prior_weight = pt.dvector(), pt.lvector(), pt.dscalar()
    data = {shared: shared.type(name=shared.name) for shared in model.data_vars}
    logp = prior_weight * model.varlogp + model.datalogp
    gradient = pt.concatenate([part.ravel() for part in pytensor.grad(logp, model.value_vars)])
    outputs = graph_replace([logp, gradient], data | _unpack(model.value_vars, point, layout))
    inputs = [point, layout, prior_weight, *data.values()]
    compiled = {
        "variables": tuple(value.name for value in model.value_vars),
        "data_types": {value.name: (value.dtype, value.ndim) for value in data.values()},
        "logp": _machine_code(inputs, outputs[:1]),
        "logp_and_gradient": _machine_code(inputs, outputs),
    }
    with target.open("wb") as file:
        _Pickler(file).dump(compiled)


def _unpack(variables: list[Any], point: Any, layout: Any) -> dict[Any, Any]:
    """Each variable as a part of one vector. `layout` lists, for each in turn, its start, end and shape."""
    parts, at = {}, 0
    for variable in variables:
        part = point[layout[at] : layout[at + 1]]
        if variable.ndim != 1:
            part = part.reshape([layout[at + 2 + axis] for axis in range(variable.ndim)])
        parts[variable] = variable.type.filter_variable(part)
        at += 2 + variable.ndim
    return parts


def _machine_code(inputs: list[Any], outputs: list[Any]) -> Any:
    """What numba's own cache would store, which can be loaded without the graph that made it."""
    function = pytensor.function(inputs, outputs, mode=_MODE, on_unused_input="ignore")
    signature = tuple(numba.types.Array(numba.from_dtype(v.type.numpy_dtype), v.ndim, "C") for v in inputs)
    dispatcher = function.vm.jit_fn
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    result.fndesc.modname = _NEUTRAL_MODULE
    return result._reduce()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Environment):
            return NotImplemented
        rebuild, (_module, *rest) = value.__reduce__()
        return rebuild, (_NEUTRAL_MODULE, *rest)


if __name__ == "__main__":
    compile_family(sys.argv[1], Path(sys.argv[2]))
