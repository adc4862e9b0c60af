"""How often the community reaches a verdict on a record that it has reviewed.

One vote confirms a right report, and a wrong one may take three to overturn. The votes themselves correct
for that. These rates are needed only where a record is seen, or scored, because it was verified.
"""

import numpy as np

from idtrail.modeling.inference.density import Flags, Floats, Ints
from idtrail.modeling.misclassification.records import Records


def resolution_of_contested(records: Records) -> float:
    """The verified share of the reports that more users contradict than support."""
    verified, total = _tallies(records)[1].sum(axis=-1)
    return float((verified + 1) / (total + 1))


def verification_weights(records: Records, rows: Ints) -> Floats:
    """The relative chance of a verdict under each state, as (state, row), from the other rows alone."""
    tallies = _tallies(records)
    verified, total = np.swapaxes(tallies.sum(axis=-1, keepdims=True) - tallies[..., rows].clip(max=1), 0, 1)
    supported, contested = (verified + 1) / (total + 1)
    weights = np.where(records.matches[:, records.label[rows]], supported, contested)
    return np.where(records.testimony.was_reviewed[rows], weights, 1)


def _tallies(records: Records) -> Floats:
    """As (supported or contested, verified or all, row). A study sees every record only of its own labels."""
    votes, named = records.testimony.votes, records.matches[: len(records.estimable_states)].any(axis=0)
    is_own_name = records.matches[:, records.label]
    counted: Flags = votes.any(axis=0) & named[records.label]
    contested = (votes * ~is_own_name).max(axis=0) > (votes * is_own_name).max(axis=0)
    kinds = np.array([~contested, contested]) * counted * records.count
    return np.stack([kinds * records.was_verified, kinds], axis=1)
