"""A simulated landscape, a species in it, and surveys whose effort follows the terrain."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

from idtrail.errors import InputError
from idtrail.modeling.bias.spec import check_seed

_SIDE = 60


@dataclass(frozen=True)
class SimulatedSurvey:
    """Both tables have `x` and `y` in metres, `elevation`, `forest`, and the `truth`: the chance of occurrence.

    `sites` also has `visits`, their median `day`, and whether the species was found `present`.
    """

    sites: pl.DataFrame
    grid: pl.DataFrame


def simulate_survey(sites: int = 2000, seed: int = 0) -> SimulatedSurvey:
    """The species prefers high forest. People go more often to the lowlands, and nearer its best date there."""
    check_seed(seed)
    if sites < 1:
        raise InputError(f"{sites} sites were asked for. Give one or more.")
    rng = np.random.default_rng(seed)
    x, y = (axis.ravel() for axis in np.indices((_SIDE, _SIDE)))
    waves = np.sin(np.column_stack([x, y]) @ rng.normal(0, 0.2, (2, 2, 12)) + rng.uniform(0, 7, (2, 1, 12))).sum(axis=2)
    elevation, forest = (waves - waves.mean(axis=1, keepdims=True)) / waves.std(axis=1, keepdims=True)
    truth = expit(-0.3 + 0.9 * elevation + forest - 0.3 * forest**2)
    grid = pl.DataFrame({"x": 2000.0 * x, "y": 2000.0 * y, "elevation": elevation, "forest": forest, "truth": truth})

    access = expit(-1.5 * elevation)
    at = rng.choice(len(x), sites, p=(0.2 + access) / (0.2 + access).sum())
    visits, day = 1 + rng.poisson(5 * access[at] * rng.exponential(1, sites)), rng.normal(150 - 30 * access[at], 25)
    found = 1 - (1 - 0.4 * np.exp(-(((day - 125) / 60) ** 2))) ** visits
    present = (rng.random(sites) < truth[at] * found).astype(np.int64)
    return SimulatedSurvey(grid[at].with_columns(visits=visits, day=day.round(), present=present), grid)
