"""A prior, written as a mean plus independent effects that each move a chosen set of coefficients.

A variant that ties coefficients together, or fixes them at zero, is just another list of effects.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idtrail.modeling.inference.density import Flags, Floats, Ints

NONE = -1
# A learnt scale is its effects' sd times a log-normal with this sd: 95% lie within a factor of 2.7.
_LOG_SCALE_SD = 0.5
# Centring allows for a scale this many times its prior median. Centring too little costs more than too much.
_ROOM = 3


@dataclass(frozen=True)
class Effects:
    """One normal effect for each group and each column of `terms`.

    With a `scale`, their sd is learnt. `events` then says how many records speak for each coefficient.
    With a `spread`, it is fixed, but `spreads.py` may estimate it first.
    They `also` move the same groups of another process, where one is named.
    """

    process: str
    groups: Ints  # The process's axes but the terms: each coefficient's group, or `NONE`
    terms: Floats  # (term, effect)
    sd: Floats | float  # (effect,)
    scale: str | None = None
    events: Floats | None = None
    spread: str | None = None
    also: tuple[str, Ints] | None = None

    @functools.cached_property
    def _members(self) -> tuple[Ints, Ints]:
        """The flat places that are in a group, and their groups numbered from zero."""
        places = np.flatnonzero(self.groups != NONE)
        return places, np.unique(self.groups.ravel()[places], return_inverse=True)[1]

    @property
    def sds(self) -> Floats:
        groups = self._members[1].max(initial=NONE) + 1
        return np.tile(np.broadcast_to(self.sd, self.terms.shape[1]), groups).astype(np.float64)

    def entries(self, first: int) -> Floats:
        """Rows of flat coefficient, effect and weight, with the effects numbered from `first`."""
        (places, group), (term, effect) = self._members, np.nonzero(self.terms)
        coefficients = places[:, None] * self.terms.shape[0] + term
        effects = first + group[:, None] * self.terms.shape[1] + effect
        return np.reshape(np.broadcast_arrays(coefficients, effects, self.terms[term, effect]), (3, -1))

    @property
    def centring(self) -> Floats:
        """From 0, for an effect sampled in units of its scale, to 1, for one that the data pin down.

        Either way the model is the same. This choice keeps effects and scale from forming a funnel.
        """
        if self.events is None:
            return np.zeros_like(self.sds)
        places, group = self._members
        information = (
            np.repeat(np.bincount(group, self.events.ravel()[places]), self.terms.shape[1]) * (_ROOM * self.sds) ** 2
        )
        return np.asarray(information / (1 + information))


@dataclass(frozen=True)
class Gammas:
    """Classification logits that are logs of gamma variates, which makes each state's labels a Dirichlet.

    The verified `counts` only choose coordinates in which the posterior is near normal. Each state's commonest
    label leads: the others are sampled relative to it, and each has its knee just above its likely value.
    """

    counts: Floats  # (state, label), for the first states

    @property
    def effects(self) -> Effects:
        return Effects("classification", each(self.counts >= 0), np.eye(1), 1.0)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        states, labels = self.counts.shape
        leader = np.repeat(np.arange(states) * labels + self.counts.argmax(axis=1), labels)
        logs = np.log(self.counts.ravel() + 0.5)
        return {"knee": logs - logs[leader] + 1, "is_relative": leader != np.arange(len(leader)), "leader": leader}


@dataclass(frozen=True)
class Prior:
    arrays: dict[str, NDArray[Any]]  # The graph's data
    scales: dict[str, float]  # Each learnt scale's prior median
    spread: NDArray[np.str_]  # Each effect's, or empty

    @property
    def start(self) -> dict[str, Floats]:
        sizes = {"effect": "sd", "log_scale": "log_scale_sd", "gamma": "knee"}
        return {name: np.zeros_like(self.arrays[like]) for name, like in sizes.items()}


def where(chosen: Flags, group: Ints | int = 0) -> Ints:
    """Groups for the chosen coefficients; by default, one for them all."""
    return np.where(chosen, group, NONE)


def each(chosen: Flags) -> Ints:
    """A group for each chosen coefficient."""
    return where(chosen, np.arange(chosen.size).reshape(chosen.shape))


def assemble(means: Mapping[str, Floats], effects: Sequence[Effects], gammas: Gammas | None = None) -> Prior:
    effects, gammas = [part for part in effects if part.sds.size], gammas or Gammas(np.zeros((0, 1)))
    scales = {part.scale: float(part.sds[0]) for part in effects if part.scale}
    places = [list(scales).index(part.scale) if part.scale else len(scales) for part in effects]
    arrays: dict[str, NDArray[Any]] = {
        "sd": np.concatenate([part.sds for part in effects]),
        "centring": np.concatenate([part.centring for part in effects]),
        "scale_index": np.repeat(places, [part.sds.size for part in effects]),
        "log_scale_sd": np.full(len(scales), _LOG_SCALE_SD),
        **gammas.arrays,
    }
    parts = [*effects, gammas.effects]
    firsts = np.cumsum([0, *(part.sds.size for part in effects)])
    placed = list(zip(parts, firsts, strict=True))
    placed += [(replace(part, process=part.also[0], groups=part.also[1]), at) for part, at in placed if part.also]
    for process, mean in means.items():
        index, weight = _padded([part.entries(first) for part, first in placed if part.process == process], mean.size)
        arrays[f"{process}_mean"] = mean
        arrays[f"{process}_index"] = index.reshape(len(index), *mean.shape)
        arrays[f"{process}_weight"] = weight.reshape(len(index), *mean.shape)
    return Prior(
        arrays, scales, np.repeat([part.spread or "" for part in effects], [part.sds.size for part in effects])
    )


def _padded(entries: list[Floats], coefficients: int) -> tuple[Ints, Floats]:
    """Each coefficient's effects and their weights as (layer, coefficient), filled out with zeros."""
    coefficient, effect, value = np.hstack([np.zeros((3, 0)), *entries])
    order, lengths = np.argsort(coefficient), np.bincount(coefficient.astype(np.int64), minlength=coefficients)
    filled = np.arange(lengths.max(initial=0)) < lengths[:, None]
    index, weight = np.zeros(filled.shape, dtype=np.int64), np.zeros(filled.shape)
    index[filled], weight[filled] = effect[order], value[order]
    return index.T, weight.T
