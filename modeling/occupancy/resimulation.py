"""New histories for a real survey's sites and occasions, from a model's values."""

import numpy as np
import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.inference.density import Flags, Floats
from idtrail.modeling.occupancy.arrays import NUMPY, expit
from idtrail.modeling.occupancy.model import SITE_SD, Model
from idtrail.modeling.occupancy.simulator import RATE, truth_table
from idtrail.modeling.occupancy.sites import typical_logits
from idtrail.modeling.occupancy.spec import (
    CERT,
    COUNT,
    DET,
    DETECTED,
    FALSE_SEEN,
    FP,
    MOST_OCCASIONS,
    PROCESSES,
    TRUE_SEEN,
    VER,
)
from idtrail.modeling.occupancy.tables import parameter_draws, parameter_places


def resimulate(model: Model, values: Floats, rng: np.random.Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The table with a row for each occasion and new results, and the truth. The same occasions are checked."""
    occasions = model.occasions
    if occasions.count.sum() > MOST_OCCASIONS:
        raise InputError(f"The survey has over {MOST_OCCASIONS:,} occasions. Simulate a part of it.")
    each = np.repeat(np.arange(len(occasions.site)), occasions.count.astype(np.int64))
    is_occupied = rng.random(len(model.is_surveyed)) < expit(NUMPY.product(values, model.tallies.occupancy))
    chance = {process: _chances(model, values, process, rng) for process in PROCESSES[1:]}

    def happens(chances: Floats) -> Flags:
        return rng.random(len(each)) < chances[each]

    present = is_occupied[occasions.site[each]]
    true = present & happens(chance[DET] + chance[VER])
    false = (~present | model.is_confirmation) & happens(chance[FP])
    results = [pl.Series(DETECTED, (true | false).astype(np.int64) + (true & happens(chance[CERT])))]
    if model.is_confirmation:
        results += [
            pl.Series(name, np.where(occasions.is_checked[each], seen, np.nan), nan_to_null=True)
            for name, seen in ((TRUE_SEEN, true), (FALSE_SEEN, false))
        ]
    old = [name for name in model.table.columns if name.lower() in (COUNT, DETECTED, TRUE_SEEN, FALSE_SEEN)]
    table = model.table.drop(old)[np.flatnonzero(occasions.is_kept)[each]].with_columns(results)

    own = parameter_draws(model, values[None])[0]
    truths = {(process, term): value for (process, term, _), value in zip(parameter_places(model), own, strict=True)}
    truths[RATE, "occupied_share"] = is_occupied[model.is_surveyed].mean()
    share = occasions.count / model.tallies.occasions.clip(1)[occasions.site] / (model.tallies.occasions > 0).sum()
    truths |= {(RATE, "detection"): share @ chance[DET], (RATE, "false_positive"): share @ chance[FP]}
    return table, truth_table(truths)


def _chances(model: Model, values: Floats, process: str, rng: np.random.Generator) -> Floats:
    """For each row of the occasions, with fresh site effects. It is zero where the process does not act."""
    chances = np.zeros(len(model.occasions.site))
    if process in model.uses:
        logits, rows = typical_logits(model, values, model.tallies.design)[model.row[process]], model.uses[process]
        if (process, SITE_SD) in model.positives:
            effects = rng.normal(0, values[model.place(process, SITE_SD)], len(model.is_surveyed))
            logits = logits + effects[model.occasions.site[rows]]
        chances[rows] = expit(logits)
    return chances
