"""A simulated world with known truth, and a loopback stand-in for GBIF and iNaturalist."""

from idtrail.sandbox.behaviour import Behaviour
from idtrail.sandbox.checklists import BACKBONE, COL_XR
from idtrail.sandbox.geography import Region
from idtrail.sandbox.occurrences import INATURALIST_DATASET
from idtrail.sandbox.recorded import Recorded
from idtrail.sandbox.server import Services, serve
from idtrail.sandbox.world import World

__all__ = [
    "BACKBONE",
    "COL_XR",
    "INATURALIST_DATASET",
    "Behaviour",
    "Recorded",
    "Region",
    "Services",
    "World",
    "serve",
]
