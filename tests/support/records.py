"""Small written-out records, with a simulated taxonomy."""

import itertools
import json
import zipfile
from datetime import UTC, datetime, timedelta

INATURALIST = "50c9509d-22c7-4a22-a47d-8c48425ef4a7"
OBSERVER = 1
START = datetime(2024, 1, 1, tzinfo=UTC)

# name: id, parent, rank level, successors if retired
TAXA = {
    "Life": (48460, None, 100, None),
    "Aves": (3, "Life", 50, None),
    "Larus": (10, "Aves", 20, None),
    "Larus argentatus": (11, "Larus", 10, None),
    "Larus argentatus argenteus": (12, "Larus argentatus", 5, None),
    "Larus canus": (13, "Larus", 10, None),
    "Larus fuscus": (14, "Larus", 10, None),
    "Larus vetus": (15, "Larus", 10, ["Larus canus"]),
    "Larus divisus": (16, "Larus", 10, ["Larus canus", "Larus fuscus"]),
    "Sterna": (20, "Aves", 20, None),
    "Sterna hirundo": (21, "Sterna", 10, None),
}
RANKS = {100: "stateofmatter", 50: "class", 20: "genus", 10: "species", 5: "subspecies"}


def lineage(name):
    return [*lineage(TAXA[name][1]), name] if name else []


def taxon(name):
    taxon_id, _, level, successors = TAXA[name]
    return {
        "id": taxon_id,
        "name": name,
        "rank": RANKS[level],
        "rank_level": level,
        "is_active": successors is None,
        "ancestor_ids": [TAXA[each][0] for each in lineage(name)[:-1]],
        "current_synonymous_taxon_ids": successors and [TAXA[each][0] for each in successors],
    }


def ident(name, user=OBSERVER, *, current=True, swap=False, **more):
    return {
        "taxon": taxon(name),
        "user": {"id": user, "login": f"simulated-login-{user}"},
        "current": current,
        "taxon_change": {"id": 1, "type": "TaxonSwap"} if swap else None,
        "disagreement": None,
    } | more


def observation(observation_id, *identifications, community=None, user=OBSERVER, day=0, **more):
    """Identifications are numbered in the order given, and served in reverse."""
    time = (START + timedelta(days=day)).isoformat()
    numbers = itertools.count(observation_id * 100)
    history = [{"id": next(numbers), "created_at": time} | each for each in identifications]
    return {
        "id": observation_id,
        "created_at": time,
        "updated_at": time,
        "observed_on": time[:10],
        "location": "60.5,10.5",
        "public_positional_accuracy": 10,
        "obscured": False,
        "captive": False,
        "place_ids": [7],
        "quality_grade": "needs_id",
        "license_code": "cc-by",
        "user": {"id": user, "login": f"simulated-login-{user}"},
        "taxon": taxon(community) if community else history[-1]["taxon"] if history else None,
        "community_taxon_id": community and TAXA[community][0],
        "identifications": history[::-1],
    } | more


def every_taxon():
    """A record that makes the whole taxonomy known."""
    return observation(999_999, *(ident(name, 1000 + n) for n, name in enumerate(TAXA)), user=999)


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def occurrence(gbif_id, name="Larus canus", **more):
    """A row of iNaturalist's dataset on GBIF."""
    return {
        "gbifID": gbif_id,
        "datasetKey": INATURALIST,
        "occurrenceID": f"https://www.inaturalist.org/observations/{gbif_id + 5000}",
        "catalogNumber": gbif_id + 5000,
        "recordedBy": "Simulated Øbserver",
        "locality": "Simulated Bay",
        "eventDate": "2021-05-17T10:00",
        "year": 2021,
        "month": 5,
        "day": 17,
        "countryCode": "NO",
        "decimalLatitude": 60.5,
        "decimalLongitude": 10.25,
        "coordinateUncertaintyInMeters": 8.0,
        "kingdom": "Animalia",
        "family": "Laridae",
        "genus": name.split()[0],
        "species": " ".join(name.split()[:2]),
        "taxonRank": RANKS[TAXA[name][2]].upper(),
        "taxonKey": 2481000 + TAXA[name][0],
        "taxonID": TAXA[name][0],
        "verbatimScientificName": name,
        "license": "CC_BY_NC_4_0",
        "lastInterpreted": "2024-01-01T00:00:00.000Z",
    } | more


def gbif_text(rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    return "".join("\t".join(map(str, line)) + "\n" for line in lines)


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def write_dwca(path, rows):
    return write_zip(path, {"occurrence.txt": gbif_text(rows), "metadata.xml": '<eml packageId="10.15468/dl.simul8"/>'})
