"""A model's log density as a function of one flat vector."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Family:
    """Models that share one PyMC graph, and so one compiled function.

    `module` has a `build_model()` that takes no arguments. Everything that differs between fits (data,
    priors, sizes) enters through `pm.Data`. `sources` names the other modules that shape the graph.
    """

    name: str
    module: str
    sources: tuple[str, ...] = ()


@dataclass(frozen=True)
class CompiledFamily:
    """Both functions take the free variables, unconstrained, and then the data, in the order named."""

    variables: tuple[str, ...]
    data_types: Mapping[str, tuple[str, int]]
    logp: Callable[..., Any]
    logp_and_gradient: Callable[..., Any]


class Density:
    """A compiled family with its data. `start` gives each free variable's shape and a plausible value."""

    def __init__(self, family: CompiledFamily, data: Mapping[str, NDArray[Any]], start: Mapping[str, Floats]) -> None:
        self._family = family
        # The machine code trusts its arguments, so their types are settled here.
        self._data = []
        for name, (dtype, ndim) in family.data_types.items():
            if data[name].ndim != ndim:
                raise ValueError(f"{name} has {data[name].ndim} dimensions, and the model takes {ndim}")
            self._data.append(np.asarray(data[name], dtype=dtype, order="C"))
        values = [start[name] for name in family.variables]
        ends = np.cumsum([value.size for value in values])
        self._layout = [(slice(end - v.size, end), v.shape) for v, end in zip(values, ends, strict=True)]
        self.start: Floats = np.concatenate([value.ravel() for value in values], dtype=np.float64)

    def logp(self, points: Floats) -> Floats:
        """The log density, with its normalising constants, at each row."""
        return np.array([self._family.logp(*self._split(point), *self._data)[0] for point in points])

    def logp_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        logp, *gradients = self._family.logp_and_gradient(*self._split(point), *self._data)
        return float(logp), np.concatenate(gradients, axis=None)

    def gradients(self, points: Floats) -> Floats:
        return np.array([self.logp_and_gradient(point)[1] for point in points])

    def variables(self, points: Floats) -> dict[str, Floats]:
        """Rows of flat vectors as named, unconstrained variables with a leading axis of draws."""
        return {
            name: points[:, part].reshape(len(points), *shape)
            for name, (part, shape) in zip(self._family.variables, self._layout, strict=True)
        }

    def _split(self, point: Floats) -> list[Floats]:
        point = np.ascontiguousarray(point, dtype=np.float64)
        return [point[part].reshape(shape) for part, shape in self._layout]
