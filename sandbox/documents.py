"""A simulated observation as version 1 of iNaturalist's API shows it."""

from typing import Any
from uuid import UUID

from idtrail.sandbox.community import categories
from idtrail.sandbox.records import Identification, Observation, User
from idtrail.sandbox.taxonomy import Taxon, Taxonomy

# The reserved .invalid domain never resolves, so no simulated link leads to a real record or photo.
SITE = "https://inaturalist.simulated.invalid"


def observation_json(observation: Observation, taxonomy: Taxonomy) -> dict[str, Any]:
    zone, point, taxon = observation.region.time_zone, observation.point, observation.taxon
    observed_at = observation.observed_at and observation.observed_at.astimezone(zone)
    own = observation.current_of(observation.observer)
    category = categories(observation)
    others = [e for e in observation.identifications if e.is_current and e.user is not observation.observer]
    agreements = sum(taxon.contains(each.taxon) for each in others) if taxon else 0
    disagreements = sum(taxon.conflicts_with(each.taxon) for each in others) if taxon else 0
    return {
        "id": observation.id,
        "uuid": _uuid(observation.id),
        "uri": f"{SITE}/observations/{observation.id}",
        "description": "A simulated observation.",
        "created_at": observation.created_at.astimezone(zone).isoformat(),
        "updated_at": observation.updated_at.astimezone(zone).isoformat(),
        "observed_on": observed_at and observed_at.date().isoformat(),
        "time_observed_at": observed_at and observed_at.isoformat(),
        "quality_grade": observation.quality_grade,
        "captive": observation.is_captive,
        "spam": False,
        "license_code": observation.license_code,
        "location": point and f"{point[1]},{point[0]}",
        "geojson": point and {"type": "Point", "coordinates": list(point)},
        "place_ids": [observation.region.place_id] if point else [],
        "place_guess": point and f"Simulated shore, {observation.region.name}",
        "obscured": observation.is_obscured,
        "geoprivacy": "obscured" if observation.is_obscured else None,
        "taxon_geoprivacy": None,
        "positional_accuracy": observation.accuracy_m,
        "public_positional_accuracy": observation.public_accuracy_m,
        "user": _user_json(observation.observer),
        "preferences": {"prefers_community_taxon": None},
        "taxon": taxon and taxon.to_json(),
        "species_guess": taxon and taxon.name,
        "community_taxon_id": observation.community_taxon and observation.community_taxon.id,
        "owners_identification_from_vision": own and own.is_from_vision,
        "identifications_count": agreements + disagreements,
        "num_identification_agreements": agreements,
        "num_identification_disagreements": disagreements,
        # The real service returns identifications in no particular order.
        "identifications": [
            _identification_json(each, observation, category[each.id], taxonomy)
            for each in sorted(observation.identifications, key=lambda each: each.id % 7)
        ],
        "photos": [_photo_json(photo_id, observation) for photo_id in observation.photo_ids],
        "sounds": [],
        "outlinks": [],
    }


def photo_url(photo_id: int, size: str) -> str:
    return f"{SITE}/photos/{photo_id}/{size}.jpg"


def _identification_json(
    identification: Identification, observation: Observation, category: str, taxonomy: Taxonomy
) -> dict[str, Any]:
    change_id, previous = identification.taxon_change_id, identification.previous_taxon
    return {
        "id": identification.id,
        "uuid": _uuid(identification.id),
        "created_at": identification.created_at.isoformat(),
        "user": _user_json(identification.user),
        "own_observation": identification.user is observation.observer,
        "current": identification.is_current,
        "hidden": identification.is_hidden,
        "spam": False,
        "body": None,
        "category": category,
        "disagreement": identification.disagreement,
        "vision": identification.is_from_vision,
        "taxon_change": change_id and {"id": change_id, "type": "TaxonSwap"},
        "previous_observation_taxon_id": previous and previous.id,
        "taxon_id": identification.taxon.id,
        "taxon": _identified_taxon_json(identification.taxon, taxonomy),
    }


def _identified_taxon_json(taxon: Taxon, taxonomy: Taxonomy) -> dict[str, Any]:
    return taxon.to_json() | {
        "ancestor_ids": list(taxon.lineage[:-1]),
        "ancestors": [taxonomy[each].to_json() for each in taxon.lineage[1:-1]],
    }


def _user_json(user: User) -> dict[str, Any]:
    return {"id": user.id, "login": user.login, "name": user.name, "preferences": {}}


def _photo_json(photo_id: int, observation: Observation) -> dict[str, Any]:
    return {
        "id": photo_id,
        "url": photo_url(photo_id, "square"),
        "license_code": observation.photo_license_code,
        "attribution": f"(c) {observation.observer.name}",
        "original_dimensions": {"width": 2048, "height": 1536},
        "hidden": False,
    }


def _uuid(number: int) -> str:
    return str(UUID(int=number, version=4))
