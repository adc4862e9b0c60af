"""What has been pulled in full. Half a pull holds the oldest records and few corrections, and must not be fitted."""

from typing import Self

import msgspec

from idtrail.digest import digest
from idtrail.settings import Settings
from idtrail.workspace import Workspace

CURSOR = "coverage"


class Extent(msgspec.Struct, frozen=True):
    """What a study asks for in a region."""

    states: tuple[str, ...]
    years: tuple[int, int]
    area: str

    @classmethod
    def of(cls, settings: Settings, study: str, region: str) -> Self:
        asked = settings.studies[study]
        return cls(
            tuple(sorted(asked.states)), asked.years or (0, 10_000), digest(settings.regions[region].model_dump())
        )

    def covers(self, other: Self) -> bool:
        within_years = self.years[0] <= other.years[0] and other.years[1] <= self.years[1]
        return self.area == other.area and within_years and set(other.states) <= set(self.states)


class Coverage(msgspec.Struct, omit_defaults=True):
    has_pulled: bool = False
    complete: list[Extent] = []


def awaits_pull(workspace: Workspace, study: str, region: str) -> bool:
    """A workspace that has never pulled holds only what its user imported, and awaits nothing."""
    coverage = msgspec.convert(workspace.manifest().cursors.get(CURSOR, {}), Coverage)
    asked = Extent.of(workspace.settings, study, region)
    return coverage.has_pulled and not any(extent.covers(asked) for extent in coverage.complete)
