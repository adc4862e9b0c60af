"""What the results of every model family are made with."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from idtrail.modeling.inference.density import Floats
from idtrail.modeling.inference.draws import CHAINS

if TYPE_CHECKING:
    import xarray as xr


def describe(draws: Floats, interval: float = 0.95) -> dict[str, Floats]:
    """The mean and a central interval over the first axis."""
    lower, upper = np.quantile(draws, [(1 - interval) / 2, (1 + interval) / 2], axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}


def draws_tree(variables: list[tuple[str, dict[str, list[str]], Any]], method: str) -> xr.DataTree:
    """ArviZ's tree, from each variable's name, axes and draws. Each has dimensions of its own."""
    import xarray as xr

    arrays = {
        name: xr.DataArray(
            values.reshape(CHAINS, -1, *values.shape[1:]),
            coords=[
                ("chain", np.arange(CHAINS)),
                ("draw", np.arange(len(values) // CHAINS)),
                *((f"{name}_{axis}", names) for axis, names in axes.items()),
            ],
        )
        for name, axes, values in variables
        if values.size
    }
    attributes = {"inference_library": "idtrail", "method": method}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(arrays, attrs=attributes)})


def write_fit(
    directory: Path, tables: Mapping[str, pl.DataFrame], posterior: xr.DataTree, summary: Mapping[str, Any]
) -> None:
    """Write the files of a fit, replacing any that are there. None moves in until all are whole."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory, prefix=".") as name:
        draft = Path(name)
        for stem, table in tables.items():
            table.write_parquet(draft / f"{stem}.parquet")
        posterior.to_netcdf(draft / "posterior.nc", engine="h5netcdf")
        (draft / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
        for file in sorted(draft.iterdir()):
            file.replace(directory / file.name)


def error_of_sum(values: Floats, count: Floats) -> float:
    """The standard error of a total over units, each of which stands for `count` equal ones."""
    return float(np.sqrt(count @ (values - np.average(values, weights=count)) ** 2))
