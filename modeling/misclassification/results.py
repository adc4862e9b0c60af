"""A finished fit, and the tables that come from it."""

import functools
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl
import xarray as xr
from scipy import special

from idtrail.modeling.inference.density import Floats
from idtrail.modeling.inference.draws import CHAINS
from idtrail.modeling.inference.posterior import Posterior
from idtrail.modeling.misclassification.cells import prediction_cells
from idtrail.modeling.misclassification.likelihood import joint_probabilities, probabilities
from idtrail.modeling.misclassification.model import Model
from idtrail.modeling.misclassification.records import UNKNOWN

NUMPY = SimpleNamespace(log=np.log, concatenate=np.concatenate, softmax=special.softmax)

_INTERVAL = (0.025, 0.975)
_PARAMETER_SCHEMA = pl.Schema(
    dict.fromkeys(("process", "state", "label", "term"), pl.String())
    | dict.fromkeys(("mean", "sd", "lower", "upper", "ess", "rhat"), pl.Float64())
)
# Predictions average every fourth draw, in batches whose largest array holds about this many numbers.
_PREDICTION_THINNING = 4
_BATCH_NUMBERS = 2_000_000


@dataclass(frozen=True)
class Fit:
    """Intervals are central 95% ones. Slopes are averaged over inclusion, so they are zero when it is off."""

    _model: Model
    _posterior: Posterior
    summary: dict[str, Any]

    @functools.cached_property
    def parameters(self) -> pl.DataFrame:
        """Logits against the reference in the covariates' own units, and each inclusion probability."""
        values, diagnostics = self._posterior.values, self._posterior.diagnostics
        statistics = _describe(values) | {"sd": values.std(axis=0, ddof=1)}
        statistics |= {"ess": diagnostics.ess, "rhat": diagnostics.rhat}
        tables = []
        for process, index in self._reported(np.arange(values.shape[1])).items():
            axes = self._axes[process]
            columns = {name: column[index.ravel()] for name, column in statistics.items()}
            tables.append(_grid(axes).with_columns(process=pl.lit(process), **columns))
        inclusion = {
            "term": self._model.optional_terms,
            "mean": self._posterior.probabilities @ self._patterns,
        }
        tables.append(pl.DataFrame(inclusion).with_columns(process=pl.lit("inclusion")))
        table = pl.concat([pl.DataFrame(schema=_PARAMETER_SCHEMA), *tables], how="diagonal_relaxed")
        return table.fill_nan(None)

    @functools.cached_property
    def predictions(self) -> pl.DataFrame:
        """The probability of each state for each unverified or held-out row, counted from 0."""
        model, states = self._model, self._model.records.states
        rows = np.flatnonzero(model.records.state == UNKNOWN)
        probability = np.empty((len(rows), len(states)))
        if len(rows):
            cells, cell_of_row = prediction_cells(model.records, model.x, model.z, rows)
            ecology = self._standardised("ecology")[::_PREDICTION_THINNING]
            classification = self._standardised("classification")[::_PREDICTION_THINNING]
            numbers = (ecology[0].size + classification[0].size) * len(cells.count)
            step = max(1, _BATCH_NUMBERS // numbers)
            total = np.zeros_like(cells.evidence)
            for first in range(0, len(ecology), step):
                batch = slice(first, first + step)
                joint = joint_probabilities(NUMPY, ecology[batch], classification[batch], cells)
                joint += np.finfo(float).tiny * cells.evidence
                total += (joint / joint.sum(axis=1, keepdims=True)).sum(axis=0)
            probability = total.T[cell_of_row] / len(ecology)
        grid = _grid({"state": states})
        return _cross(pl.DataFrame({"row": rows}), grid).with_columns(probability=probability.ravel())

    def confusion(self, at: pl.DataFrame | None = None) -> pl.DataFrame:
        """P(label | state) for each row of `at`. Covariates that it lacks are at their mean."""
        records = self._model.records
        grid = _grid({"state": records.estimable_states, "label": records.labels})
        at = at if at is not None and at.width else None
        z = self._model.designs["classification"].matrix(pl.DataFrame({"": [0]}) if at is None else at)
        coefficients = self._standardised("classification")[:, : len(records.estimable_states)]
        rows = [_describe(probabilities(NUMPY, coefficients, row[:, None])) for row in z.T]
        columns = {name: np.ravel([row[name] for row in rows]) for name in ("mean", "lower", "upper")}
        return (grid if at is None else _cross(at, grid)).with_columns(**columns)

    @functools.cached_property
    def posterior(self) -> xr.DataTree:
        """The draws behind `parameters`, as ArviZ reads them."""
        arrays = {"included": (self._patterns[self._posterior.source], {"term": self._model.optional_terms})}
        for process, values in self._reported(self._posterior.values).items():
            arrays[process] = values, self._axes[process]
        # Each variable has states and terms of its own, so each has its own dimensions.
        variables = {
            name: xr.DataArray(
                values.reshape(CHAINS, -1, *values.shape[1:]),
                coords=[
                    ("chain", np.arange(CHAINS)),
                    ("draw", np.arange(len(values) // CHAINS)),
                    *((f"{name}_{axis}", names) for axis, names in axes.items()),
                ],
            )
            for name, (values, axes) in arrays.items()
            if values.size
        }
        attributes = {"inference_library": "idtrail", "method": self.summary["method"]}
        return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, attrs=attributes)})

    def write(self, directory: Path) -> None:
        """Write the four files of a fit, replacing any that are there. None moves in until all are whole."""
        parameters, predictions, posterior = self.parameters, self.predictions, self.posterior
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory, prefix=".") as name:
            draft = Path(name)
            parameters.write_parquet(draft / "parameters.parquet")
            predictions.write_parquet(draft / "predictions.parquet")
            posterior.to_netcdf(draft / "posterior.nc", engine="h5netcdf")
            (draft / "summary.json").write_text(json.dumps(self.summary, indent=2) + "\n")
            for file in sorted(draft.iterdir()):
                file.replace(directory / file.name)

    @property
    def _axes(self) -> dict[str, dict[str, list[str]]]:
        """The coefficients that are reported: neither references nor a study's `other` state."""
        states, labels = self._model.records.estimable_states, self._model.records.labels
        terms = {process: design.names for process, design in self._model.designs.items()}
        return {
            "ecology": {"state": states[:-1], "term": terms["ecology"]},
            "classification": {"state": states, "label": labels[:-1], "term": terms["classification"]},
        }

    def _reported(self, quantities: Any) -> dict[str, Any]:
        unpacked: dict[str, Any] = self._model.unpack(quantities)
        return {
            process: unpacked[process][..., *(slice(len(names)) for names in axes.values())]
            for process, axes in self._axes.items()
        }

    @property
    def _patterns(self) -> Any:
        """Whether each classification term is on, as (alternative, term)."""
        terms = self._model.optional_terms
        return np.array([[term in on for term in terms] for on in self._model.inclusion_patterns], np.int8)

    def _standardised(self, process: str) -> Floats:
        coefficients = self._model.unpack(self._posterior.values)[process]
        return coefficients @ self._model.designs[process].standardiser.T


def _cross(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    return left.join(right, how="cross", maintain_order="left_right")


def _grid(axes: dict[str, list[str]]) -> pl.DataFrame:
    """Every combination, with the last axis changing fastest."""
    tables = [pl.DataFrame({axis: names}, schema={axis: pl.String}) for axis, names in axes.items()]
    return functools.reduce(_cross, tables)


def _describe(draws: Floats) -> dict[str, Floats]:
    lower, upper = np.quantile(draws, _INTERVAL, axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}
