"""Draws of the ecological coefficients that allow for records coming in clusters.

A colony gives many records and one fact. Records with the same covariates are taken to share a site, and where their
states agree beyond chance, the draws are spread to the cluster-robust covariance (Liang and Zeger 1986).
"""

import numpy as np

from idtrail.modeling.columns import UNKNOWN
from idtrail.modeling.distinct import distinct_columns
from idtrail.modeling.inference.density import Floats, Ints
from idtrail.modeling.misclassification.arrays import NUMPY, Coefficients, normalised, sweep
from idtrail.modeling.misclassification.likelihood import probabilities
from idtrail.modeling.misclassification.model import Model

# Independent records pass this about once in a thousand fits.
_Z = 3.1
_SITES_A_TERM = 3
# About that of the priors. It keeps the coefficients of a state that is never seen finite.
_PRIOR_PRECISION = 0.25


def widened(model: Model, values: Floats, coefficients: Coefficients) -> Floats:
    """The posterior's `values` with the same means. They are untouched with the paper's priors, or no clusters."""
    records = model.records
    # Records that lack a covariate share its mean, and no site.
    rows = np.flatnonzero(records.is_own & (records.count > 0) & ~model.incomplete)
    if not len(rows):
        return values
    x, site = distinct_columns(model.x[:, rows])
    count, states, (terms, sites) = records.count[rows], len(records.estimable_states), x.shape
    if model.spec.priors == "paper" or states < 2 or not _SITES_A_TERM * terms <= sites < count.sum():
        return values
    typical = {name: draws.mean(axis=0, keepdims=True) for name, draws in coefficients.items()}
    shares = probabilities(NUMPY, typical["ecology"][0, :states], x)
    found = _states(model, typical, rows)[:states]
    residuals = found - found.sum(axis=0) * shares[:, site]
    totals = np.array([np.bincount(site, count * each) for each in residuals])
    if not _are_alike_within_sites(totals, (residuals**2).sum(axis=0), count, site):
        return values

    # The last state is the reference. Coefficients are in the order of state and then term.
    def by_term(of_states: Floats) -> Floats:
        return np.asarray(of_states[:-1, None] * x).reshape(-1, sites)

    size, expected = (states - 1) * terms, np.bincount(site, count * found.sum(axis=0)) * shares
    information = _PRIOR_PRECISION * np.eye(size) - by_term(expected) @ by_term(shares).T
    for state in range(states - 1):
        own = slice(state * terms, (state + 1) * terms)
        information[own, own] += (expected[state] * x) @ x.T
    root = np.linalg.cholesky(information)
    influence = np.linalg.solve(root, by_term(totals))
    fitted = np.atleast_2d(np.cov(coefficients["ecology"][:, : states - 1].reshape(-1, size).T))
    excess, directions = np.linalg.eigh(influence @ influence.T * sites / (sites - terms) - root.T @ fitted @ root)
    noise = np.random.default_rng(model.spec.seed).normal(size=(len(values), size))
    noise = (noise - noise.mean(axis=0)) @ np.linalg.solve(root.T, directions * np.sqrt(excess.clip(0))).T
    places = model.unpack(np.arange(values.shape[1], dtype=np.float64))["ecology"][: states - 1].astype(np.int64)
    values = values.copy()
    values[:, places] += model.designs["ecology"].in_own_units(noise.reshape(-1, states - 1, terms))
    return values


def _states(model: Model, coefficients: Coefficients, rows: Ints) -> Floats:
    """As (state, row): the verdict, or else the chances."""
    state = model.records.state[rows]
    chances = np.eye(len(model.records.states))[:, state]
    if (is_open := state == UNKNOWN).any():
        cells = model.cells_of(rows[is_open])
        joints = np.hstack([normalised(joint)[0] for joint in sweep(coefficients, cells.seen)])
        chances[:, is_open] = joints[:, cells.cell_of_row]
    return np.asarray(chances)


def _are_alike_within_sites(totals: Floats, squares: Floats, count: Floats, site: Ints) -> bool:
    """Whether the residuals of two records at one site agree, as a sum over all such pairs, beyond chance."""
    second, fourth = np.bincount(site, count * squares), np.bincount(site, count * squares**2)
    return bool((totals**2).sum() - second.sum() > _Z * np.sqrt(2 * (second**2 - fourth).clip(0).sum()) + 1e-9)
