"""The occupancy likelihood at given coefficients, as the compiled graph and NumPy each compute it."""

import numpy as np

from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.inference.density import Density
from idtrail.modeling.occupancy.arrays import NUMPY
from idtrail.modeling.occupancy.likelihood import log_likelihood
from idtrail.modeling.occupancy.model import FAMILY
from idtrail.modeling.occupancy.sampling import to_free


def values_of(model, coefficients, sds=None, recorders=()):
    """From each process's coefficients in their own units, and sds by (process, name)."""
    own = np.concatenate([coefficients[process] for process in model.picks])
    values = np.concatenate([np.linalg.lstsq(model.report, own)[0], recorders])
    for key, sd in (sds or {}).items():
        values[model.place(*key)] = sd
    return values


def log_likelihoods(model, values, largest_sd=0.0):
    """By NumPy, and by the compiled graph."""
    sites, weights = model.tallies.collapsed(1.0 * model.is_surveyed)
    runs = model.tallies.runs(sites, largest_sd, 500)
    blocks = [model.tallies.block(sites[run], weights[run], largest_sd) for run in runs]
    plain = sum(log_likelihood(NUMPY, values, block) for block in blocks)
    free = to_free(model, values)
    family, data = load_family(FAMILY)[0], [block.arrays | vars(model.prior) for block in blocks]
    posterior, prior = (Density(family, each, free) for each in (data, [data[0] | {"weight": 0 * data[0]["weight"]}]))
    return [plain, (posterior.logp(posterior.start[None]) - prior.logp(prior.start[None]))[0]]
