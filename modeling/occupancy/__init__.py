"""Occupancy with false positives. Names load on first use, so importing the package costs nothing."""

from typing import TYPE_CHECKING

from idtrail.lazy import lazy_names
from idtrail.modeling.occupancy.spec import OccupancySpec, Survey

if TYPE_CHECKING:
    from idtrail.modeling.occupancy.calibration import calibrate_fit, calibrate_occupancy
    from idtrail.modeling.occupancy.comparison import compare_occupancy
    from idtrail.modeling.occupancy.fitting import compile_occupancy, fit_occupancy
    from idtrail.modeling.occupancy.priors import gap_prior, prior_check
    from idtrail.modeling.occupancy.results import OccupancyFit
    from idtrail.modeling.occupancy.simulator import simulate_occupancy
    from idtrail.modeling.occupancy.verdicts import OccupancyCalibration
    from idtrail.modeling.occupancy.wide import from_wide

__all__ = [
    "OccupancyCalibration",
    "OccupancyFit",
    "OccupancySpec",
    "Survey",
    "calibrate_fit",
    "calibrate_occupancy",
    "compare_occupancy",
    "compile_occupancy",
    "fit_occupancy",
    "from_wide",
    "gap_prior",
    "prior_check",
    "simulate_occupancy",
]

_HOMES = {
    "OccupancyCalibration": "verdicts",
    "OccupancyFit": "results",
    "calibrate_fit": "calibration",
    "calibrate_occupancy": "calibration",
    "compare_occupancy": "comparison",
    "compile_occupancy": "fitting",
    "fit_occupancy": "fitting",
    "from_wide": "wide",
    "gap_prior": "priors",
    "prior_check": "priors",
    "simulate_occupancy": "simulator",
}

__getattr__ = lazy_names(__name__, _HOMES)
