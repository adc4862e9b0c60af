"""What is estimated in a rough first fit, and then held fixed."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from idtrail.modeling.inference.density import CompiledFamily
from idtrail.modeling.inference.mode import find_mode
from idtrail.modeling.misclassification.dispersion import estimate_dispersion
from idtrail.modeling.misclassification.model import Model
from idtrail.modeling.misclassification.pooling import REGION_SDS
from idtrail.modeling.misclassification.spreads import PILOT_FACTOR, pair_spreads, region_spreads
from idtrail.modeling.spec import FUSED, NAIVE, POOLED, SCORE


@threadpool_limits.wrap(1)  # type: ignore[untyped-decorator]
def after_pilot(model: Model, family: CompiledFamily) -> Model:
    """The model with its spreads and its dispersion. With the paper's priors, it is left as it is."""
    spec = model.spec
    if spec.priors == "paper" or spec.model in (SCORE, NAIVE):
        return model
    spreads = pair_spreads(model, family) if "pair" in model.scales else {}
    has_regions = bool(model.designs["classification"].groups)
    if not has_regions and len(model.designs["ecology"].terms) == 1:
        return model.given(spreads)
    # Observers and scores would slow the pilot, and say little of either.
    plain = replace(spec, observer=None, model=POOLED if spec.model == FUSED else spec.model)
    pilot = model if plain == spec else Model(model.table, plain, model.borrowed)
    pilot = pilot.given(spreads | {name: PILOT_FACTOR * sd for name, sd in REGION_SDS.items()})
    alternative, rng = pilot.alternative(family, pilot.inclusion_patterns[-1]), np.random.default_rng(spec.seed)
    laplace = find_mode(alternative.density, rng, other_starts=()).gaussian
    dispersion = estimate_dispersion(pilot, pilot.standardised(alternative.quantities(laplace.mean[None])[0]))
    if has_regions and dispersion > 1:
        pilot = pilot.given(pilot.spreads, dispersion)
        laplace = find_mode(pilot.alternative(family, ()).density, rng, other_starts=()).gaussian
    if has_regions:
        effects = alternative.density.places("effect")
        spreads |= region_spreads(pilot.prior(), laplace.mean[effects], laplace.factor[effects])
    return model.given(spreads, dispersion)
