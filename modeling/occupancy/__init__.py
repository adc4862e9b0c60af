"""Occupancy with false positives. Names load on first use, so importing the package costs nothing."""

from typing import TYPE_CHECKING

from idtrail.lazy import lazy_names
from idtrail.modeling.occupancy.spec import OccupancySpec, Survey

if TYPE_CHECKING:
    from idtrail.modeling.occupancy.fitting import compile_occupancy, fit_occupancy
    from idtrail.modeling.occupancy.results import OccupancyFit
    from idtrail.modeling.occupancy.simulator import simulate_occupancy
    from idtrail.modeling.occupancy.wide import from_wide

__all__ = [
    "OccupancyFit",
    "OccupancySpec",
    "Survey",
    "compile_occupancy",
    "fit_occupancy",
    "from_wide",
    "simulate_occupancy",
]

_HOMES = {
    "OccupancyFit": "results",
    "compile_occupancy": "fitting",
    "fit_occupancy": "fitting",
    "from_wide": "wide",
    "simulate_occupancy": "simulator",
}

__getattr__ = lazy_names(__name__, _HOMES)
