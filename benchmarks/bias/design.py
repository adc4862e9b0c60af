"""The choice of background and tree settings, without a look at any independent survey.

Each candidate is scored on simulated species, recorded at Ontario's real training sites and judged against their
true occurrence, and by spatial cross-validation on the real training records.

python -m benchmarks.bias.design [CANDIDATE...]
"""

import sys
from unittest import mock

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.bias.real_data import ONTARIO, ontario_spec, read, show
from idtrail.modeling.bias import smooth, trees
from idtrail.modeling.bias.blocks import block_folds
from idtrail.modeling.bias.covariates import find_covariates
from idtrail.modeling.bias.metrics import auc
from idtrail.modeling.bias.sites import read_sites

BACKGROUNDS = {
    "sites": lambda present, listed: np.ones(len(present)),
    "other sites": lambda present, listed: 1 - present,
    "records": lambda present, listed: listed,
    "other records": lambda present, listed: listed - present,
}
CANDIDATES = {
    "default": {},
    "background: each site once": {"background": "sites"},
    "background: sites without the species": {"background": "other sites"},
    "background: all records": {"background": "records"},
    "trees alone": {"smooth": 0},
    "smooth model alone": {"smooth": 1, "trees": 1},
    "best split points": {"extra_trees": False},
    "2 leaves": {"num_leaves": 2},
    "8 leaves": {"num_leaves": 8},
    "50 trees": {"trees": 50},
    "400 trees": {"trees": 400},
    "bagged rows": {"bagging_fraction": 0.5, "bagging_freq": 1},
    "smooth penalty 3": {"penalty": 3},
    "smooth penalty 30": {"penalty": 30},
}

records, area = read("ontario/CANtrain_po"), read("ontario/CANtrain_bg")
covariates = find_covariates([records, area], ONTARIO, ["ontveg"])
counts = records["spid"].value_counts().sort("spid")
listed = records.group_by("x", "y", maintain_order=True).len()["len"].to_numpy().astype(float)
real = [read_sites(records, ontario_spec(name), covariates)[0] for name in counts["spid"]]


def predict(values, present, listed, at, background="other records", **settings):
    weights = BACKGROUNDS[background](present, listed)
    with (
        mock.patch.object(trees, "TREES", settings.pop("trees", trees.TREES)),
        mock.patch.object(trees, "SMOOTH_SHARE", settings.pop("smooth", trees.SMOOTH_SHARE)),
        mock.patch.object(smooth, "PENALTY", settings.pop("penalty", smooth.PENALTY)),
        mock.patch.dict(trees.RELATIVE_SETTINGS, settings),
    ):
        grower = trees.Grower(covariates.is_categorical, seed=0, threads=1, is_relative=True)
        return grower.fit(values, present, weights * present.sum() / weights.sum()).predict(at)


def community(seed):
    """Twenty species with the real ones' record counts. The survey is half like the records, half the whole area."""
    rng, sampled = np.random.default_rng(seed), real[0].values
    survey = np.vstack([rng.permutation(sampled)[:700], rng.permutation(covariates.read(area, "the area"))[:700]])
    values = np.vstack([sampled, survey])
    z = ((values - survey.mean(axis=0)) / survey.std(axis=0)).clip(-3, 3)
    effort = listed**2 * np.exp(0.5 * z[: len(sampled), :-1] @ rng.normal(0, 0.5, len(ONTARIO)))
    truths, found = [], []
    for count in counts["count"]:
        a, b, c = z[:, rng.choice(len(ONTARIO), 3, replace=False)].T
        logit = -rng.uniform(0, 1) * (a - rng.normal(0.5, 1)) ** 2 + rng.normal(0, 1) * b + rng.normal(0, 0.5) * c
        logit += rng.normal(0, 0.3) * b * c + rng.normal(0, 0.4, 6)[values[:, -1].astype(int)]
        truth = expit(logit - np.quantile(logit, rng.uniform(0.7, 0.95)))
        chance = effort * truth[: len(sampled)]
        found.append(np.bincount(rng.choice(len(sampled), count, False, chance / chance.sum()), minlength=len(sampled)))
        truths.append(truth[len(sampled) :])
    lists = np.sum(found, axis=0).astype(float)
    seen = lists > 0
    return [
        (sampled[seen], one[seen] * 1.0, lists[seen], survey, truth) for one, truth in zip(found, truths, strict=True)
    ]


def cross_validated(sites, fold, **candidate):
    scores = []
    for held in (fold == number for number in range(fold.max() + 1)):
        predicted = predict(sites.values[~held], sites.present[~held], listed[~held], sites.values[held], **candidate)
        scores.append(auc(predicted, sites.present[held], 1 - sites.present[held]))
    return np.mean(scores)


simulated = [species for seed in range(3) for species in community(seed)]
folds = [block_folds(sites, 3, None, 0)[0] for sites in real]
is_rare = counts["count"].to_numpy() < 60
rows = []
for name in sys.argv[1:] or CANDIDATES:
    candidate = CANDIDATES[name]
    true = np.array([auc(predict(*data, **candidate), truth, 1 - truth) for *data, truth in simulated])
    held = np.array([cross_validated(sites, fold, **candidate) for sites, fold in zip(real, folds, strict=True)])
    rows.append((name, true.mean(), true[np.tile(is_rare, 3)].mean(), held.mean(), held[is_rare].mean()))
show(pl.DataFrame(rows, schema=["candidate", "simulated", "rare simulated", "blocks", "rare blocks"], orient="row"))
