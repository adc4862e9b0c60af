"""Results as a folder of tables and plots."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from matplotlib.figure import Figure

from idtrail.modeling.bias import figures
from idtrail.modeling.bias.index import Bias

if TYPE_CHECKING:
    from idtrail.modeling.bias.results import Distribution

DISTRIBUTION_FILES = (
    *(f"{name}.parquet" for name in ("scores", "importance", "held_out", "effort_importance", "weights", "maps")),
    *("sweep.parquet", "survey.parquet", "importance.png", "maps.png", "summary.json"),
)


def write_bias(bias: Bias, folder: Path) -> None:
    contents = {"index.parquet": bias.table, "curves.parquet": bias.curves, "curves.png": figures.plot_bias(bias)}
    _write(contents | {"index.json": bias.summary}, folder)


def write_distribution(result: Distribution, folder: Path, survey: pl.DataFrame | None = None) -> None:
    has_effort, has_grid = result.training.spec.has_effort, result.grid is not None
    contents = {
        "scores.parquet": result.scores,
        "importance.parquet": result.importance,
        "importance.png": figures.plot_importance(result),
        "held_out.parquet": result.held_out,
        "effort_importance.parquet": result.effort_importance if has_effort else None,
        "weights.parquet": result.weights if has_effort else None,
        "maps.parquet": result.maps if has_grid else None,
        "maps.png": figures.plot_maps(result) if has_grid else None,
        "sweep.parquet": result.sweep and result.sweep.table,
        "survey.parquet": survey,
        "summary.json": result.summary,
    }
    _write({name: contents[name] for name in DISTRIBUTION_FILES}, folder)


def _write(contents: Mapping[str, Any], folder: Path) -> None:
    """None moves in until all are whole. A file with no content is removed, lest it pass for this result's."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as draft:
        for name, content in contents.items():
            if isinstance(content, pl.DataFrame):
                content.write_parquet(Path(draft, name))
            elif isinstance(content, Figure):
                content.savefig(Path(draft, name), dpi=110)
            elif content is not None:
                Path(draft, name).write_text(json.dumps(content, indent=2) + "\n")
        for name, content in contents.items():
            if content is None:
                (folder / name).unlink(missing_ok=True)
            else:
                Path(draft, name).replace(folder / name)
