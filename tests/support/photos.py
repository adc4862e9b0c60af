"""Records with photos, served by the stand-in. The observers and their votes are simulated."""

import csv
import io
from contextlib import contextmanager

import numpy as np

from idtrail.sandbox import Recorded, serve
from support.records import ident, observation
from support.workspaces import configure, settings_for

HOST = "https://inaturalist-open-data.s3.amazonaws.com"
SMALL_BACKBONE = "timm/resnet18.a1_in1k"
PLACE = 7


def photo(photo_id, licence="cc-by", host=HOST):
    address = f"{host}/photos/{photo_id}/square.jpg"
    return {"id": photo_id, "url": address, "license_code": licence, "attribution": "(c) Simulated Photographer"}


def photographed(observation_id, states, reported, verified, observer, photos, **more):
    """A record of one of `states`. It is unverified if `verified` is None."""

    def taxon(name):
        facts = {"name": name, "rank": "species", "rank_level": 10, "is_active": True, "ancestor_ids": [48460, 3]}
        return {"id": 100 + sorted(states).index(name)} | facts

    votes = [(reported, observer), *([(verified, 9001), (verified, 9002), (verified, 9003)] if verified else [])]
    history = [ident("Aves", user, taxon=taxon(name)) for name, user in votes]
    shown = {"taxon": taxon(verified or reported), "community_taxon_id": verified and taxon(verified)["id"]}
    return observation(observation_id, *history, user=observer, photos=photos, **shown, **more)


def photo_study(folder, services, states, *, scoring="", media="", study="min_age_days = 0"):
    """A workspace that fetches from the stand-in without pauses. Its key, and so its folds, are always the same."""
    quick = "requests_per_minute = 1e9\nretry_seconds = 0\ngigabytes_per_hour = 1e9"
    more = f'[services.media]\nmirror = "{services.media_url}"\n{quick}\n{media}\n[scoring]\n{scoring}\n'
    configure(folder, settings_for(services, states, {"here": f"place = {PLACE}"}, study=study, more=more))
    (folder / "store" / "pseudonym.key").write_bytes(bytes(32))
    return folder


@contextmanager
def serving(records, files):
    source = Recorded(records, place_id=PLACE)
    with serve(source) as services:
        services.photos.update(files)
        yield source, services


def media_requests(services):
    return [request for request in services.requests if request.service == "media"]


def bird_photos(real_data):
    """The species and the file of each of the 478 real photos."""
    with (real_data / "photos" / "index.csv").open(encoding="utf-8") as index:
        return [(row["species"], (real_data / "photos" / row["file"]).read_bytes()) for row in csv.DictReader(index)]


def drawing(kind, seed, size=(160, 120), format="JPEG", **options):
    """A noisy picture of upright stripes, level stripes or a disc."""
    from PIL import Image

    random = np.random.default_rng(seed)
    y, x = np.mgrid[: size[1], : size[0]]
    period = random.uniform(2, 5)
    shape = [np.sin(x / period), np.sin(y / period), np.hypot(x - size[0] / 2, y - size[1] / 2) < 10 * period][kind]
    pixels = random.uniform(90, 160, 3) + 80 * shape[..., None] + random.normal(0, 8, (*x.shape, 3))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), format, **options)
    return file.getvalue()
