"""The likelihood, under each state, of all that is known of a record beside its label.

A verdict with no votes behind it is taken as true. Otherwise the votes are the evidence and the verdict,
which follows from them, adds nothing. Whether more people come to vote depends only on the votes so far,
so it drops out of the likelihood: that is what makes selective verification harmless. An expert is sent
records for their votes too, so an expert's verdict joins the votes and must not replace them.
"""

from dataclasses import dataclass

import numpy as np

from idtrail.modeling.columns import UNKNOWN
from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.density import Floats, Ints
from idtrail.modeling.misclassification.records import Records

# Each habit is the chance of a Bernoulli trial, here with its prior's mean log odds.
HABITS = {
    "identifier_errs": -3.5,
    "identifier_repeats_wrong_report": -2.5,
    "observer_revises_wrong_report": -2.5,
    "observer_revises_right_report": -6.0,
    "observer_yields_wrong_report": -0.5,
    "observer_yields_right_report": -1.5,
}


@dataclass(frozen=True)
class Evidence:
    """By distinct pattern. The likelihood is `base` times the chance of the trials in `tallies`."""

    base: Floats  # (state, pattern)
    tallies: Floats  # (each habit's successes and then each one's trials, state, pattern)
    pattern: Ints  # (row,)


def weigh_evidence(records: Records, *, hidden: bool = False) -> Evidence:
    """With `hidden`, what would be left if every record were held out."""
    testimony, shown = records.testimony, ~records.held_out & (not hidden)
    has_history = shown & (testimony.was_reviewed | ~records.was_verified) & testimony.is_given
    verdict = np.where(shown & (~has_history | testimony.is_expert), records.state, UNKNOWN)
    said = np.vstack([has_history, testimony.revised, testimony.revised_alone, testimony.votes]) * has_history
    keys, pattern = distinct_columns(np.vstack([records.label, verdict, said]))
    label, verdict, has_history, revised, alone = keys[:5]
    state = np.arange(len(records.states))[:, None]

    base = ((verdict == UNKNOWN) | (verdict == state)).astype(np.float64)
    if records.study_inclusion:
        # A record with an outside label is in a study only because it is one of the study's states.
        base[-1] *= label < len(records.estimable_states)
    if not testimony.is_given:
        return Evidence(base, np.zeros((0, *base.shape)), pattern)
    chance, tallies = _trials(records, label, keys[5:], revised, alone)
    return Evidence(np.where(has_history, chance, 1) * base, tallies * has_history, pattern)


def _trials(records: Records, label: Ints, votes: Ints, revised: Ints, alone: Ints) -> tuple[Floats, Floats]:
    """The chance of the particular wrong names given, and the tallies of `HABITS`."""
    states = len(records.states)
    right = records.matches[:, label]
    wrong = right.any(axis=0) & ~right
    everyone = votes.sum(axis=0)
    agreeing = (votes * right).sum(axis=0)
    # An observer who leaves a wrong report unprompted votes like anyone else, but cannot repeat it.
    own_vote = wrong * alone
    true = votes + own_vote * (revised == np.arange(states)[:, None])
    slips = everyone + own_vote - true - wrong * agreeing
    # Each dissent is a chance to give way, until the observer does.
    dissents = (everyone - agreeing) * (1 - alone)
    yielded = (revised != UNKNOWN) & (dissents > 0)
    trials = (
        (slips, (true + slips) * (~wrong | (states > 2))),
        (wrong * agreeing, wrong * everyone),
        (wrong * alone, wrong),
        (right * alone, right),
        (wrong * yielded, wrong * dissents),
        (right * yielded, right * dissents),
    )
    wrong_names = np.maximum(states - 1.0 - wrong, 1)
    return wrong_names ** -(slips + right * alone), np.concatenate(np.swapaxes(trials, 0, 1), dtype=np.float64)
