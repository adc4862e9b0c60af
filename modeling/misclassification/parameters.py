"""The parameters that are reported, as a table and as ArviZ's tree of draws."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from idtrail.modeling.misclassification.estimate import Estimate, grid
from idtrail.modeling.misclassification.evidence import HABITS
from idtrail.modeling.misclassification.model import Model
from idtrail.modeling.misclassification.photo_scores import WEIGHTS
from idtrail.modeling.misclassification.records import BORROWED
from idtrail.modeling.outputs import describe, draws_tree

if TYPE_CHECKING:
    import xarray as xr

_SCHEMA = pl.Schema(
    dict.fromkeys(("process", "state", "label", "term"), pl.String())
    | dict.fromkeys(("mean", "sd", "lower", "upper", "ess", "rhat"), pl.Float64())
)


def parameter_table(estimate: Estimate) -> pl.DataFrame:
    model, posterior = estimate.model, estimate.posterior
    values, diagnostics = estimate.reported, posterior.diagnostics
    statistics = describe(values) | {"sd": values.std(axis=0, ddof=1), "ess": diagnostics.ess, "rhat": diagnostics.rhat}
    tables = [
        grid(**axes).with_columns(
            process=pl.lit(process), **{name: column[index.ravel()] for name, column in statistics.items()}
        )
        for process, axes, index in _reported(model, np.arange(values.shape[1]))
    ]
    inclusion = posterior.probabilities @ _patterns(model)
    tables.append(grid(term=model.optional_terms).with_columns(process=pl.lit("inclusion"), mean=inclusion))
    return pl.concat([pl.DataFrame(schema=_SCHEMA), *tables], how="diagonal_relaxed").fill_nan(None)


def posterior_tree(estimate: Estimate) -> xr.DataTree:
    model, posterior = estimate.model, estimate.posterior
    included = ("included", {"term": model.optional_terms}, _patterns(model)[posterior.source])
    return draws_tree([included, *_reported(model, estimate.reported)], posterior.diagnostics.method)


def _reported(model: Model, quantities: Any) -> Iterator[tuple[str, dict[str, list[str]], Any]]:
    """Each process with its axes and values: neither references, a study's `other` state, nor other regions.

    Observers' own effects are left out too. They would rank people, and only their spread is of use.
    """
    records = model.records
    states, labels = records.estimable_states, records.labels
    terms = {
        process: design.names[: len(design.terms) if design.group_column == BORROWED else None]
        for process, design in model.designs.items()
    }
    axes = {
        "ecology": {"state": states[:-1], "term": terms["ecology"]},
        "classification": {"state": states, "label": labels[:-1], "term": terms["classification"]},
        "testimony": {"term": list(HABITS) if records.testimony.is_given else []},
        "scores": {"term": list(WEIGHTS) if records.scores.is_weighed else []},
        "scale": {"term": list(model.scales)},
    }
    unpacked: dict[str, Any] = model.unpack(quantities)
    for process, its_axes in axes.items():
        yield process, its_axes, unpacked[process][..., *(slice(len(names)) for names in its_axes.values())]


def _patterns(model: Model) -> Any:
    """Whether each classification term is on, as (alternative, term)."""
    return np.array([[term in on for term in model.optional_terms] for on in model.inclusion_patterns], np.int8)
