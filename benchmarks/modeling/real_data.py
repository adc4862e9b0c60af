"""The real data sets, which are not part of the repository, as tables to fit."""

import polars as pl

from benchmarks.measuring import DATA
from idtrail.modeling import ModelSpec

GULLS = ["Larus argentatus", "Larus canus", "Larus fuscus", "Larus marinus"]
GULL_STUDY = ModelSpec(ecology="precipitation_mm", classification="experience", states=GULLS, study_inclusion=True)


def gulls():
    return pl.read_csv(DATA / "gulls" / "gulls.csv", null_values="NA", infer_schema_length=None)


def labels(name):
    return pl.read_csv(DATA / "labels" / f"{name}.csv", infer_schema_length=None)
