"""What to pull: each study in each of its regions, with names and places resolved to the services' keys."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import shapely

from idtrail.digest import digest
from idtrail.errors import SettingsError
from idtrail.ingest.gbif import search
from idtrail.ingest.gbif.names import match_name
from idtrail.ingest.geography.regions import read_outline
from idtrail.ingest.inaturalist import names as inaturalist
from idtrail.ingest.inaturalist.api import Api
from idtrail.ingest.pulling.http import Client, RefusedError
from idtrail.ingest.pulling.mirror import Mirror
from idtrail.settings import Settings
from idtrail.settings.services import CHECKLISTS
from idtrail.settings.studies import Region, Study
from idtrail.store import questions

_MARGIN = (-1e-4, -1e-4, 1e-4, 1e-4)


@dataclass(frozen=True)
class Area:
    country: str | None
    place_id: int | None
    outline: shapely.Geometry | None
    # Whether the outline defines the region, or only stands in for the place on GBIF, which has no places.
    is_drawn: bool

    @property
    def box(self) -> tuple[float, float, float, float] | None:
        """West, south, east and north, rounded outwards."""
        if self.outline is None:
            return None
        west, south, east, north = (round(float(edge), 4) for edge in shapely.bounds(self.outline) + _MARGIN)
        return max(west, -180), max(south, -90), min(east, 180), min(north, 90)


@dataclass(frozen=True)
class Scope:
    study: str
    region: str
    # Changes with what the settings ask for, and so starts a fresh pull. Renaming a study does not change it.
    key: str
    area: Area
    years: tuple[int, int] | None
    taxon_ids: list[int]
    gbif_keys: list[str]
    target_group: str | None
    target_group_key: str | None

    @property
    def target_group_scope(self) -> str:
        """Unlike `key`, this stays when the states change. Linking reads the group's name from it."""
        return f"{self.target_group}/{digest([self.years, self.area.country, self.area.box])}"

    def __str__(self) -> str:
        return f"{self.study} in {self.region}"


def resolve_scopes(settings: Settings, root: Path, mirror: Mirror, api: Api, gbif: Client) -> list[Scope]:
    """Any name or place that does not resolve to exactly one thing stops the pull before it starts."""
    checklist = settings.services.gbif.checklist_key

    def gbif_key(name: str, study: Study) -> str:
        if key := study.gbif_keys.get(name):
            return mirror.recall(f"GBIF key {key} in {checklist}", str, lambda: _checked_key(gbif, key, settings))
        return mirror.recall(questions.gbif_taxon(name, checklist), str, lambda: match_name(gbif, name, checklist))

    used = dict.fromkeys(region for study in settings.studies.values() for region in study.regions)
    areas = {name: _area(name, settings.regions[name], root, mirror, api) for name in used}
    scopes = []
    for name, study in settings.studies.items():
        taxon_ids = inaturalist.state_ids(study, mirror, api)
        gbif_keys = sorted({gbif_key(state, study) for state in study.states})
        target = gbif_key(study.target_group, study) if study.target_group else None
        for region in study.regions:
            area = areas[region]
            if study.bias and area.outline is None and area.place_id:
                # Bias is measured against the whole country. Without its outline, the records' extent stands in.
                with suppress(SettingsError):
                    _outline(region, area.place_id, mirror, api)
            asked = [sorted(study.states), study.years, area.country, area.place_id, area.box]
            scopes.append(
                Scope(
                    name,
                    region,
                    digest(asked),
                    area,
                    study.years,
                    taxon_ids,
                    gbif_keys,
                    study.target_group,
                    target,
                )
            )
    return scopes


def _checked_key(gbif: Client, key: str, settings: Settings) -> str:
    """A key of the other checklist would match nothing, perhaps without an error."""

    def has_records(checklist: str) -> bool:
        try:
            return search.count(gbif, search.Query(CHECKLISTS[checklist], [key])) > 0
        except RefusedError as error:
            if error.status != 400:
                raise
            return False

    chosen = settings.services.gbif.checklist
    [other] = CHECKLISTS.keys() - {chosen}
    if not has_records(chosen) and has_records(other):
        raise SettingsError(
            f'gbif_keys: "{key}" is a key of the checklist "{other}", and services.gbif.checklist is "{chosen}". '
            "Give the taxon's key in that one, or change the checklist."
        )
    return key


def _area(name: str, region: Region, root: Path, mirror: Mirror, api: Api) -> Area:
    place_id, country = region.place, region.country
    if place_id is None and country:
        place_id = mirror.recall(
            questions.country_place(country), int, lambda: inaturalist.country_place(api, country, name)
        )
    outline = None
    if region.polygons:
        outline = read_outline(name, region, root)
    elif not country and (place := place_id):
        outline = shapely.from_wkt(_outline(name, place, mirror, api))
    return Area(country, place_id, outline, is_drawn=bool(region.polygons))


def _outline(region: str, place: int, mirror: Mirror, api: Api) -> str:
    return mirror.recall(questions.place_outline(place), str, lambda: inaturalist.place_outline(api, place, region))
