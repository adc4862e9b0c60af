"""The real data sets, which are not part of the repository, as tables to fit."""

import polars as pl

from benchmarks.measuring import DATA
from idtrail.modeling.bias import MapSpec

ONTARIO = ["alt", "asp2", "ontprec", "ontprec4", "ontprecsd", "ontslp", "onttemp", "onttempsd", "onttmin4", "watdist"]


def read(name):
    return pl.read_csv(DATA / "bias" / f"{name}.csv", null_values="NA", infer_schema_length=None)


def ontario_spec(species, **options):
    return MapSpec(covariates=ONTARIO, categorical=["ontveg"], response="spid", species=species, **options)


def show(table):
    with pl.Config(
        tbl_formatting="MARKDOWN", tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=3, fmt_str_lengths=60
    ):
        print(table, flush=True)
