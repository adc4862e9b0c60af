"""Sampling bias, after Gutierrez-Velez and Wiese (2020): measure it, reduce it, and show what that changed."""

from typing import TYPE_CHECKING

from idtrail.lazy import lazy_names
from idtrail.modeling.bias.spec import PRESENCE_ABSENCE, PRESENCE_ONLY, VARIANTS, MapSpec

if TYPE_CHECKING:
    from idtrail.modeling.bias.distribution import Distribution, model_distribution
    from idtrail.modeling.bias.index import Bias, measure_bias
    from idtrail.modeling.bias.simulator import simulate_survey
    from idtrail.modeling.bias.sweep import Sweep, sweep_distances
    from idtrail.modeling.bias.thinning import thin

__all__ = [
    "PRESENCE_ABSENCE",
    "PRESENCE_ONLY",
    "VARIANTS",
    "Bias",
    "Distribution",
    "MapSpec",
    "Sweep",
    "measure_bias",
    "model_distribution",
    "simulate_survey",
    "sweep_distances",
    "thin",
]

_HOMES = {
    "Bias": "index",
    "Distribution": "distribution",
    "Sweep": "sweep",
    "measure_bias": "index",
    "model_distribution": "distribution",
    "simulate_survey": "simulator",
    "sweep_distances": "sweep",
    "thin": "thinning",
}

__getattr__ = lazy_names(__name__, _HOMES)
