"""The keys under which pulls store what the services said about names and places, for linking to read."""


def inaturalist_taxon(name: str) -> str:
    return f"iNaturalist taxon named {name}"


def gbif_taxon(name: str, checklist_key: str) -> str:
    return f"GBIF taxon named {name} in checklist {checklist_key}"


def country_place(country: str) -> str:
    return f"iNaturalist place of country {country}"


def place_outline(place_id: int) -> str:
    return f"outline of iNaturalist place {place_id}"
