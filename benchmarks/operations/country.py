"""A workspace of many simulated regions, made by import: `python country.py FOLDER [REGIONS] [RECORDS]`."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pycountry
import rasterio
from scipy import special

import idtrail

STATES = [f"Simulata {name}" for name in ("alba", "brunnea", "cinerea", "dubia")]
SETTINGS = """simulated = true
{regions}
[covariates.rain]
raster = "rain.tif"
[studies.simulated]
states = {states}
regions = {codes}
covariates = ["rain"]
[operations]
"""
# Each region is one degree square, and the raster has this many cells to a degree.
CELLS = 50


def make(folder, regions=50, records=5_000):
    """Species follow the rain, 4% of reports are wrong, observers learn, and a fifth of records are unverified."""
    rng, size = np.random.default_rng(0), regions * records
    codes = sorted(country.alpha_2 for country in pycountry.countries)[:regions]
    defined = "".join(f'[regions.{code}]\ncountry = "{code}"\n' for code in codes)
    idtrail.Workspace.create(
        folder, SETTINGS.format(regions=defined, states=json.dumps(STATES), codes=json.dumps(codes))
    )
    rain = rng.normal(size=(CELLS, CELLS * regions)).astype("float32")
    profile = {"width": rain.shape[1], "height": CELLS, "count": 1, "dtype": "float32", "crs": "EPSG:4326"}
    with rasterio.open(
        folder / "rain.tif", "w", transform=rasterio.Affine(1 / CELLS, 0, 0, 0, -1 / CELLS, 1), **profile
    ) as raster:
        raster.write(rain, 1)

    region = np.repeat(np.arange(regions), records)
    north, east = rng.integers(CELLS, size=size), CELLS * region + rng.integers(CELLS, size=size)
    logits = rng.normal(0, 0.5, (regions, 4))[region] + rain[north, east, None] * [-0.8, 0, 0.3, 0.7]
    state = rng.multinomial(1, special.softmax(logits, axis=1)).argmax(axis=1)
    observer = region * records + rng.integers(records // 8, size=size)
    experience = pl.DataFrame({"observer": observer}).select(pl.int_range(1, pl.len() + 1).over("observer").clip(1, 10))
    is_wrong = rng.random(size) < special.expit(
        -2.5 - 0.15 * experience.to_series().to_numpy() + rng.normal(0, 0.25, regions)[region]
    )
    label = np.where(is_wrong, (state + rng.integers(1, 5, size=size)) % 5, state)
    names = pl.Series([*STATES, "other"])
    # A study holds a report of something else only once it is verified as a state.
    is_verified = rng.random(size) < 0.8
    label = np.where(is_verified | (label < 4), label, state)
    ids = np.arange(1, size + 1)
    pl.DataFrame({"gbif_id": ids, "reported": names.gather(label)}).with_columns(
        verified=pl.when(pl.Series(is_verified)).then(names.gather(state))
    ).write_csv(folder / "reports.csv")
    pl.DataFrame(
        {
            "gbifID": ids,
            "datasetKey": "50c9509d-22c7-4a22-a47d-8c48425ef4a7",
            "catalogNumber": ids,
            "recordedBy": observer,
            "eventDate": "2024-05-17",
            "countryCode": pl.Series(codes).gather(region),
            "decimalLatitude": 1 - (north + 0.5) / CELLS,
            "decimalLongitude": (east + 0.5) / CELLS,
            "species": names.gather(state),
            "taxonRank": "SPECIES",
            "taxonKey": state + 1,
        }
    ).write_csv(folder / "occurrences.csv", separator="\t")
    idtrail.import_files(folder / "occurrences.csv", folder)
    idtrail.import_files(folder / "reports.csv", folder, import_as="reports")


if __name__ == "__main__":
    make(Path(sys.argv[1]), *map(int, sys.argv[2:]))
