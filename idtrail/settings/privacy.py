"""What may leave the centre."""

from pathlib import Path

from pydantic import Field

from idtrail.settings.section import Section
from idtrail.settings.studies import ScientificName


class Privacy(Section):
    sensitive: list[ScientificName] = []
    sensitive_file: Path | None = None
    # iNaturalist itself obscures within 0.2 degrees.
    grid_degrees: float = Field(default=0.5, ge=0.2, le=10)
