"""API records written out as the export that iNaturalist's national partners get."""

import csv
import io

from support.records import write_zip


def write_site_export(path, records, without=None):
    taxa = {}
    for record in records:
        for taxon in filter(None, [record["taxon"], *(each["taxon"] for each in record["identifications"])]):
            ancestors = [each for each in taxon["ancestor_ids"] if each != taxon["id"]]
            for depth, ancestor in enumerate(ancestors):
                unnamed = {"name": f"Taxon {ancestor}", "rank": "", "rank_level": "", "is_active": True}
                taxa.setdefault(ancestor, (unnamed, ancestors[:depth]))
            taxa[taxon["id"]] = taxon, ancestors
    parts = {
        "users": [{"id": 1, "login": "simulated-login", "email": "simulated@example.invalid"}],
        "taxa": [
            {"id": key, "ancestry": "/".join(map(str, ancestors)), "is_active": "t" if taxon["is_active"] else "f"}
            | {name: taxon[name] for name in ("name", "rank", "rank_level")}
            for key, (taxon, ancestors) in taxa.items()
        ],
        "observations": [_observation(record) for record in records],
        "identifications": [_identification(record, each) for record in records for each in record["identifications"]],
        "observation_photos": [
            {
                "observation_id": record["id"],
                "photo_id": photo["id"],
                "photo.medium_url": photo["url"],
                "photo.license_url": _licence_url(photo["license_code"]),
                "photo.attribution_name": "simulated-login",
            }
            for record in records
            for photo in record["photos"]
        ],
    }
    return write_zip(path, {f"site-1/site-1-{name}.csv": _csv(rows) for name, rows in parts.items() if name != without})


def _observation(record):
    latitude, longitude = (record["location"] or ",").split(",")
    return {name: record[name] for name in ("id", "observed_on", "created_at", "updated_at", "quality_grade")} | {
        "user_id": record["user"]["id"],
        "user_login": "simulated-login",
        "license": (record["license_code"] or "").upper(),
        "description": 'two\nlines, "quoted"',
        "latitude": latitude,
        "longitude": longitude,
        "private_latitude": "12.345678",
        "coordinates_obscured": str(record["obscured"]).lower(),
        "taxon_id": record["taxon"] and record["taxon"]["id"],
    }


def _identification(record, identification):
    return {
        "id": identification["id"],
        "observation_id": record["id"],
        "taxon_id": identification["taxon"]["id"],
        "user_id": identification["user"]["id"],
        "body": "simulated-login wrote this",
        "created_at": identification["created_at"],
        "current": str(identification["current"]).lower(),
        "taxon_change_id": (identification["taxon_change"] or {}).get("id"),
        "previous_observation_taxon_id": identification["previous_observation_taxon_id"],
        "disagreement": {True: "true", False: "false", None: ""}[identification["disagreement"]],
    }


def _licence_url(code):
    if code == "cc0":
        return "http://creativecommons.org/publicdomain/zero/1.0/"
    return code and f"http://creativecommons.org/licenses/{code.removeprefix('cc-')}/4.0/"


def _csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
