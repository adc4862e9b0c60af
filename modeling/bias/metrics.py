"""Scores of predictions, for rows that each count so much as a presence and so much as an absence."""

from collections.abc import Iterator, Sequence

import numpy as np

from idtrail.modeling.bias.places import Floats
from idtrail.modeling.bias.trees import Trees

# A fold's shuffles come to about this many rows, within these many repeats.
_SHUFFLED_ROWS, _MOST_REPEATS = 1000, 20


def scores(predicted: Floats, presence: Floats, absence: Floats, threshold: float, balanced: bool) -> dict[str, float]:
    """With `balanced`, presences and absences weigh the same in the Brier score."""
    is_above = predicted > threshold
    tss = presence[is_above].sum() / presence.sum() - absence[is_above].sum() / absence.sum()
    if balanced:
        absence = absence * presence.sum() / absence.sum()
    brier = (presence @ (1 - predicted) ** 2 + absence @ predicted**2) / (presence.sum() + absence.sum())
    return {"auc": auc(predicted, presence, absence), "tss": float(tss), "brier": float(brier)}


def auc(predicted: Floats, presence: Floats, absence: Floats) -> float:
    """The chance that a presence is ranked above an absence. Ties count half."""
    level = np.unique(predicted, return_inverse=True)[1]
    present, absent = np.bincount(level, presence), np.bincount(level, absence)
    return float(present @ (absent.cumsum() - absent / 2) / (present.sum() * absent.sum()))


def auc_drops(
    trees: Trees, values: Floats, presence: Floats, absence: Floats, groups: Sequence[Sequence[int]], seed: int
) -> Iterator[float]:
    """How far the AUC falls when each group of columns is shuffled among the rows."""
    rng, repeats = np.random.default_rng(seed), min(_MOST_REPEATS, -(-_SHUFFLED_ROWS // len(values)))
    whole = auc(trees.predict(values), presence, absence)
    orders = np.concatenate([rng.permutation(len(values)) for _ in range(repeats)])
    for columns in groups:
        shuffled = np.tile(values, (repeats, 1))
        shuffled[:, columns] = values[:, columns][orders]
        yield whole - float(
            np.mean([auc(row, presence, absence) for row in np.split(trees.predict(shuffled), repeats)])
        )
