"""The settings that shape what is written for others."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    is_simulated: bool
    # The side of the cell by which a sensitive record is placed.
    grid_degrees: float
    # How far from its records each study's grid reaches.
    reach_km: Mapping[str, float]
    local_names: Mapping[str, str]
