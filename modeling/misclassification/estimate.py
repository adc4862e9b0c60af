"""A model with its posterior: what every table of results is made from."""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl

from idtrail.modeling.inference.density import Flags, Floats, Ints
from idtrail.modeling.inference.posterior import Posterior
from idtrail.modeling.misclassification.arrays import BATCH_NUMBERS, NUMPY, Coefficients
from idtrail.modeling.misclassification.clustering import widened
from idtrail.modeling.misclassification.likelihood import typical_chances
from idtrail.modeling.misclassification.model import Model

# Work on each record uses fewer draws as the distinct rows grow in number, since the posterior narrows too.
_MOST_DRAWS, _FEWEST_DRAWS, _DRAWS_TIMES_ROWS = 1000, 200, 2_000_000
# A sample of so many rows is enough for a table's summaries.
MANY_ROWS = 20_000


@dataclass(frozen=True)
class Estimate:
    model: Model
    posterior: Posterior

    @functools.cached_property
    def reported(self) -> Floats:
        """The draws for parameters and maps. Work on single records needs the posterior's own."""
        return widened(self.model, self.posterior.values, self.coefficients())

    def coefficients(self, rows: int = 0, *, as_reported: bool = False) -> Coefficients:
        """Evenly spaced draws, as many as suit work on so many distinct rows."""
        values = self.reported if as_reported else self.posterior.values
        draws = int(np.clip(_DRAWS_TIMES_ROWS / (rows + 1), _FEWEST_DRAWS, _MOST_DRAWS))
        chosen = self.model.standardised(values[np.arange(draws) * len(values) // draws])
        reference = self.model.reference
        batches = np.array_split(chosen["scores"], 1 + draws * reference["reference_scores"].size // BATCH_NUMBERS)
        return chosen | {"typical": np.concatenate([typical_chances(NUMPY, batch, reference) for batch in batches])}

    def sample(self, chosen: Flags) -> Ints:
        """The region's own rows among those chosen, or a seeded sample of `MANY_ROWS` of them."""
        rows = np.flatnonzero(chosen & self.model.records.is_own & (self.model.records.count > 0))
        if len(rows) <= MANY_ROWS:
            return rows
        return np.sort(np.random.default_rng(self.model.spec.seed).choice(rows, MANY_ROWS, replace=False))


def grid(**axes: list[str] | Ints) -> pl.DataFrame:
    """Every combination, with the last axis changing fastest."""
    columns = [pl.Series(axis, names, pl.String if isinstance(names, list) else None) for axis, names in axes.items()]
    return functools.reduce(cross, [column.to_frame() for column in columns])


def cross(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    return left.join(right, how="cross", maintain_order="left_right")
