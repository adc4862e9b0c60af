"""How much pairs of species differ, estimated before the fit (empirical Bayes).

Sampled with everything else, these few scales made the bats and beetles take many minutes. With so many
pairs they are known well enough to be fixed, and the verified counts hold nearly all that is known of them.
"""

import numpy as np
import polars as pl

from idtrail.modeling.inference.density import CompiledFamily
from idtrail.modeling.inference.nuts import explore
from idtrail.modeling.misclassification.estimate import grid
from idtrail.modeling.misclassification.model import Model
from idtrail.modeling.spec import POOLED, ModelSpec


def estimate_spreads(model: Model, family: CompiledFamily) -> dict[str, float]:
    """The posterior means of the pair effects' sds, given the verified counts alone."""
    records, spec = model.records, model.spec
    counts = grid(verified=records.states, reported=records.labels).with_columns(n=records.verified_counts().ravel())
    # The first state's empty pairs keep every label in the model.
    counts = counts.filter((pl.col("n") > 0) | (pl.col("verified") == records.states[0]))
    states = records.estimable_states
    pilot = Model(counts, ModelSpec(model=POOLED, count="n", states=states, study_inclusion=spec.study_inclusion))
    alternative = pilot.alternative(family, ())
    draws = pilot.unpack(alternative.quantities(explore(alternative.density, np.random.default_rng(spec.seed))))
    return dict(zip(pilot.scales, draws["scale"].mean(axis=0).tolist(), strict=True))
