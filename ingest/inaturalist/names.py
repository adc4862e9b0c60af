"""Resolving a study's names and a region's country to iNaturalist's ids."""

from difflib import SequenceMatcher
from functools import partial

import shapely

from idtrail.errors import ServiceError, SettingsError
from idtrail.ingest.inaturalist.api import Api
from idtrail.ingest.inaturalist.records import Taxon, taxon_rows
from idtrail.ingest.pulling.countries import country_names
from idtrail.ingest.pulling.mirror import Mirror
from idtrail.settings.studies import Study
from idtrail.store import questions
from idtrail.store.kinds import TAXA

SPECIES_LEVEL = 10
# These share their name with the species or genus that they are named after.
NAMESAKE_RANKS = ("complex", "subgenus", "section", "subsection")


def state_ids(study: Study, mirror: Mirror, api: Api) -> list[int]:
    """The taxon ids of a study's states today. A state that was swapped for another taxon follows it."""
    ids = {
        name: study.inaturalist_ids.get(name)
        or mirror.recall(questions.inaturalist_taxon(name), int, partial(_find_taxon, name, mirror, api))
        for name in study.states
    }
    states = _fetch(ids, mirror, api)
    for name, taxon in states.items():
        if not taxon.is_active:
            successors = taxon.current_synonymous_taxon_ids or ()
            if len(successors) != 1:
                found = [_describe(each) for batch in api.taxa(successors) for each in batch]
                raise SettingsError(
                    f'iNaturalist has retired "{name}" without a single successor. '
                    f"Successors: {'; '.join(found) or 'none'}. Change the study's states."
                )
            states[name] = _fetch({name: successors[0]}, mirror, api)[name]
    for name, taxon in states.items():
        if (taxon.rank_level or SPECIES_LEVEL) < SPECIES_LEVEL:
            raise SettingsError(f'"{name}" is a {taxon.rank}. A state must be a species or a higher taxon.')
        for other_name, other in states.items():
            if other_name != name and other.id in (taxon.id, *(taxon.ancestor_ids or ())):
                raise SettingsError(f'State "{name}" lies inside state "{other_name}". Keep one of them.')
    return sorted(taxon.id for taxon in states.values())


def country_place(api: Api, country: str, region: str) -> int:
    candidates = []
    for name in country_names(country):
        places = api.search_places(name)
        exact = [place for place in places if place.admin_level == 0 and place.name.casefold() == name.casefold()]
        if len(exact) == 1:
            return exact[0].id
        candidates += [f"{place.display_name or place.name} (place {place.id})" for place in places[:5]]
    raise SettingsError(
        f"iNaturalist has no single country for {country}. Candidates: {'; '.join(candidates) or 'none'}. "
        f"Add place = ID to [regions.{region}]."
    )


def place_outline(api: Api, place_id: int, region: str) -> str:
    """A place's outline as WKT."""
    place = api.place(place_id)
    if place is None or not place.geometry_geojson:
        raise SettingsError(f"regions.{region}: iNaturalist has no place {place_id} with an outline.")
    return shapely.make_valid(shapely.geometry.shape(place.geometry_geojson)).wkt


def _find_taxon(name: str, mirror: Mirror, api: Api) -> int:
    found = api.search_taxa(name)
    named = [taxon for taxon in found if (taxon.name or "").casefold() == name.casefold()]
    active = [taxon for taxon in named if taxon.is_active]
    best = [taxon for taxon in active if taxon.rank not in NAMESAKE_RANKS] or active or named
    if len(best) == 1:
        mirror.keep(TAXA, taxon_rows(named, None))
        return best[0].id
    candidates = best or found or (api.search_taxa(name.split()[0]) if " " in name else [])
    close = sorted(candidates, key=lambda taxon: -SequenceMatcher(None, name, taxon.name or "").ratio())[:8]
    raise SettingsError(
        f'iNaturalist has {"several taxa" if best else "no taxon"} named "{name}". '
        f"Candidates: {'; '.join(map(_describe, close)) or 'none'}. "
        f'Correct the name, or pick one in the study with inaturalist_ids = {{ "{name}" = ID }}.'
    )


def _fetch(ids: dict[str, int], mirror: Mirror, api: Api) -> dict[str, Taxon]:
    taxa = {taxon.id: taxon for batch in api.taxa(set(ids.values())) for taxon in batch}
    for name, taxon_id in ids.items():
        if taxon_id not in taxa:
            raise ServiceError(
                f'iNaturalist returned no taxon {taxon_id} for "{name}". Check the id, or run again later.'
            )
    mirror.keep(TAXA, taxon_rows(list(taxa.values()), None))
    return {name: taxa[taxon_id] for name, taxon_id in ids.items()}


def _describe(taxon: Taxon) -> str:
    return f"{taxon.name} ({taxon.rank}, id {taxon.id}{'' if taxon.is_active else ', retired'})"
