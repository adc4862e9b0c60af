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
    target_group: str | None = None

    @classmethod
    def of(cls, settings: Settings, study: str, region: str) -> Self:
        asked = settings.studies[study]
        area = digest(settings.regions[region].model_dump())
        return cls(tuple(sorted(asked.states)), asked.years or (0, 10_000), area, asked.target_group)

    def covers(self, other: Self) -> bool:
        within_years = self.years[0] <= other.years[0] and other.years[1] <= self.years[1]
        has_taxa = set(other.states) <= set(self.states) and other.target_group in (None, self.target_group)
        return self.area == other.area and within_years and has_taxa


class Coverage(msgspec.Struct, omit_defaults=True):
    has_pulled: bool = False
    complete: list[Extent] = []


def awaits_pull(workspace: Workspace, study: str, region: str, *, of_target_group: bool = False) -> bool:
    """A workspace that has never pulled holds only what its user imported, and awaits nothing."""
    coverage = msgspec.convert(workspace.manifest().cursors.get(CURSOR, {}), Coverage)
    asked = Extent.of(workspace.settings, study, region)
    if not of_target_group:
        asked = msgspec.structs.replace(asked, target_group=None)
    return coverage.has_pulled and not any(extent.covers(asked) for extent in coverage.complete)
