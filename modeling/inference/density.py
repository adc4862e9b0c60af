"""A model's log density as a function of one flat vector."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Flags = NDArray[np.bool_]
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
    """Both functions take a point, its layout, the weight of the prior, and then the data in the order named."""

    variables: tuple[str, ...]
    data_types: Mapping[str, tuple[str, int]]
    logp: Callable[..., Any]
    logp_and_gradient: Callable[..., Any]


class Density:
    """A compiled family with its data. `start` gives each free variable's shape and a plausible value.

    The data come as one or more `blocks`, whose likelihoods multiply and whose priors are the same. Blocks
    that fit the processor's cache keep the cost linear in the data, and the memory flat.
    """

    def __init__(
        self, family: CompiledFamily, blocks: Sequence[Mapping[str, NDArray[Any]]], start: Mapping[str, Floats]
    ) -> None:
        self._family = family
        values = [start[name] for name in family.variables]
        ends = np.cumsum([value.size for value in values])
        self._layout = [(end - value.size, end, *value.shape) for value, end in zip(values, ends, strict=True)]
        shared = (np.concatenate(self._layout, dtype=np.int64), np.array(1 / len(blocks)))
        self._blocks = [(*shared, *_arguments(family, block)) for block in blocks]
        self.start: Floats = np.concatenate([value.ravel() for value in values], dtype=np.float64)

    def logp(self, points: Floats) -> Floats:
        """The log density, with its normalising constants, at each row."""
        function, points = self._family.logp, np.ascontiguousarray(points, dtype=np.float64)
        total = np.zeros(len(points))
        for block in self._blocks:
            total += [float(function(point, *block)[0]) for point in points]
        return total

    def logp_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        function, point = self._family.logp_and_gradient, np.ascontiguousarray(point, dtype=np.float64)
        logp, gradient = function(point, *self._blocks[0])
        for block in self._blocks[1:]:
            more, its_gradient = function(point, *block)
            logp, gradient = logp + more, gradient + its_gradient
        return float(logp), gradient

    def thinned(self, blocks: int) -> Density:
        """A cheap likeness, from about so many evenly spaced blocks. It has a flatter peak in about the same place."""
        likeness = copy.copy(self)
        stride = len(self._blocks) // blocks
        likeness._blocks = self._blocks[stride // 2 :: stride]
        return likeness

    @property
    def block_count(self) -> int:
        return len(self._blocks)

    def gradients(self, points: Floats) -> Floats:
        return np.array([self.logp_and_gradient(point)[1] for point in points])

    def places(self, variable: str) -> slice:
        """Where a variable lies in the flat vector."""
        start, end, *_ = self._layout[self._family.variables.index(variable)]
        return slice(start, end)

    def variables(self, points: Floats) -> dict[str, Floats]:
        """Rows of flat vectors as named, unconstrained variables with a leading axis of draws."""
        return {
            name: points[:, start:end].reshape(len(points), *shape)
            for name, (start, end, *shape) in zip(self._family.variables, self._layout, strict=True)
        }


def _arguments(family: CompiledFamily, data: Mapping[str, NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """The machine code trusts its arguments, so their types are settled here."""
    for name, (dtype, ndim) in family.data_types.items():
        if data[name].ndim != ndim:
            raise ValueError(f"{name} has {data[name].ndim} dimensions, and the model takes {ndim}")
        yield np.asarray(data[name], dtype=dtype, order="C")
