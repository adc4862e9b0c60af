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
from numba.core.environment import Environment
from pytensor.graph.replace import graph_replace

# numba imports the module that each piece of a function came from, though machine code never reads it.
# Naming another spares every later process PyTensor's import, and its warning where there is no compiler.
_NEUTRAL_MODULE = "numpy"


def compile_family(module: str, target: Path) -> None:
    model = importlib.import_module(module).build_model()
    data = {shared: shared.type(name=shared.name) for shared in model.data_vars}
    logp = graph_replace(model.logp(), data)
    gradients = pytensor.grad(logp, model.value_vars)
    inputs = [*model.value_vars, *data.values()]
    compiled = {
        "variables": tuple(value.name for value in model.value_vars),
        "data_types": {value.name: (value.dtype, value.ndim) for value in data.values()},
        "logp": _machine_code(inputs, [logp]),
        "logp_and_gradient": _machine_code(inputs, [logp, *gradients]),
    }
    with target.open("wb") as file:
        _Pickler(file).dump(compiled)


def _machine_code(inputs: list[Any], outputs: list[Any]) -> Any:
    """What numba's own cache would store, which can be loaded without the graph that made it."""
    function = pytensor.function(inputs, outputs, mode="NUMBA", on_unused_input="ignore")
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
