"""A family whose posterior and evidence are known: x is a mixture of two normals, s is log-normal."""

import numpy as np
import pymc as pm


def build_model():
    with pm.Model(check_bounds=False) as model:
        x = pm.Flat("x", shape=1)
        pm.LogNormal("s", 0, pm.Data("spread", np.ones(1)))
        parts = pm.logp(pm.Normal.dist(pm.Data("means", np.ones(2)), pm.Data("sds", np.ones(2))), x)
        pm.Potential("mixture", pm.math.log((pm.Data("masses", np.ones(2)) * pm.math.exp(parts)).sum()))
    return model
