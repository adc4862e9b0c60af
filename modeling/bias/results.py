"""A fitted distribution, and the tables that come from it. Each is worked out when it is first asked for."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling.bias import metrics
from idtrail.modeling.bias.covariates import Covariates
from idtrail.modeling.bias.lookup import with_grid_covariates
from idtrail.modeling.bias.places import Floats
from idtrail.modeling.bias.sites import Sites, read_response
from idtrail.modeling.bias.spec import NONE, WEIGHTED
from idtrail.modeling.bias.sweep import Sweep
from idtrail.modeling.bias.trees import Trees
from idtrail.modeling.bias.variants import Training
from idtrail.modeling.bias.weights import fit_with_effort


@dataclass(frozen=True)
class Fold:
    """`background` is the held-out random points, where there is no target group to score against."""

    held_out: Sites
    background: Floats
    training: Training
    models: Mapping[str, Trees]

    @property
    def values(self) -> Floats:
        return np.vstack([self.held_out.values, self.background])

    @property
    def outcomes(self) -> tuple[Floats, Floats]:
        """How much each held-out site counts as a presence, and as an absence. No variant changes these."""
        sites, points = self.held_out, np.ones(len(self.background))
        return np.append(sites.weight * sites.present, 0 * points), np.append(
            sites.weight * (1 - sites.present), points
        )

    @property
    def can_be_scored(self) -> bool:
        return all(amounts.any() for amounts in self.outcomes)


@dataclass(frozen=True)
class Distribution:
    """Predictions are probabilities for presences and absences. For presence-only records they are relative:
    0.5 is as suitable as the background is on average."""

    covariates: Covariates
    training: Training
    models: Mapping[str, Trees]
    folds: Sequence[Fold]
    grid: pl.DataFrame | None
    sweep: Sweep | None
    summary: dict[str, Any]

    @functools.cached_property
    def scores(self) -> pl.DataFrame:
        """Each variant's mean over the held-out folds. `auc_gain` is over the first variant, fold by fold."""
        balanced = self.training.spec.is_presence_only
        rows = [
            {"variant": name, "fold": number}
            | metrics.scores(trees.predict(fold.values), *fold.outcomes, trees.prevalence, balanced)
            for number, fold in enumerate(self._scored_folds)
            for name, trees in fold.models.items()
        ]
        table = pl.DataFrame(rows).with_columns(auc_gain=pl.col("auc") - pl.col("auc").first().over("fold"))
        return _over_folds(table, ["variant"], ["auc", "tss", "brier", "auc_gain"])

    @functools.cached_property
    def importance(self) -> pl.DataFrame:
        """How far each variant's held-out AUC falls when a covariate is shuffled."""
        groups = {name: [at] for at, name in enumerate(self.covariates.names)}
        drops = [
            self._drops(name, trees, fold.values, fold, groups)
            for fold in self._scored_folds
            for name, trees in fold.models.items()
        ]
        return _over_folds(pl.concat(drops), ["variant", "covariate"], ["importance"])

    @functools.cached_property
    def effort_importance(self) -> pl.DataFrame:
        """The same for `visits`, `day` and both (`effort`), in models that may use them, without and with weights."""
        spec, first = self.training.spec, len(self.covariates.names)
        if not spec.has_effort:
            raise InputError("The model was given no visits or days, so there is no effort to check.")
        names = ["visits"] * bool(spec.visits or spec.per) + ["day"] * bool(spec.day)
        groups = {name: [first + at] for at, name in enumerate(names)} | {"effort": [*range(first, first + len(names))]}
        drops = []
        for fold in self._scored_folds:
            rest, values = fold.training, np.hstack([fold.held_out.values, fold.held_out.effort])
            for name, weights in ((NONE, np.ones(len(rest.sites))), (WEIGHTED, rest.reliability)):
                drops.append(self._drops(name, fit_with_effort(rest.sites, weights, rest.grower), values, fold, groups))
        return _over_folds(pl.concat(drops), ["variant", "covariate"], ["importance"])

    @functools.cached_property
    def held_out(self) -> pl.DataFrame:
        """Each site's first `row` in the table, its `fold`, and each variant's prediction from the other folds."""
        return pl.concat(
            pl.DataFrame(
                {"row": fold.held_out.row, "fold": number, "present": fold.held_out.present}
                | {name: trees.predict(fold.held_out.values) for name, trees in fold.models.items()}
            )
            for number, fold in enumerate(self.folds)
        ).sort("row")

    @functools.cached_property
    def weights(self) -> pl.DataFrame:
        """What an absence at each site weighs in the model of all the rows. 1 where no effort is given."""
        training = self.training
        weights = training.reliability if training.spec.has_effort else np.ones(len(training.sites))
        return pl.DataFrame({"row": training.sites.row, "absence_weight": weights})

    @functools.cached_property
    def maps(self) -> pl.DataFrame:
        """The grid's own columns, and `predict` for it."""
        if self.grid is None:
            raise InputError("The model was given no grid, so there is no map.")
        return self.grid.with_columns(self.predict(self.grid))

    def predict(self, cells: pl.DataFrame) -> pl.DataFrame:
        """A column for each variant, and each later one's difference from the first, as in `weighted_minus_none`.

        They are null where a covariate is missing. `is_novel` marks values beyond those at any site.
        """
        values, seen = self.covariates.read(cells, "the cells"), self.training.sites.values
        is_whole = ~np.isnan(values).any(axis=1)
        predicted = {name: np.full(cells.height, np.nan) for name in self.models}
        for name, trees in self.models.items():
            predicted[name][is_whole] = trees.predict(values[is_whole])
        first, *others = predicted
        predicted |= {f"{name}_minus_{first}": predicted[name] - predicted[first] for name in others}
        is_novel = ((values < seen.min(axis=0)) | (values > seen.max(axis=0))).any(axis=1)
        for at in np.flatnonzero(self.covariates.is_categorical):
            is_novel |= ~np.isin(values[:, at], seen[:, at]) & ~np.isnan(values[:, at])
        return pl.DataFrame(predicted, nan_to_null=True).with_columns(is_novel=is_novel)

    def score(self, survey: pl.DataFrame, response: str) -> pl.DataFrame:
        """Each variant's scores on an independent table of presences and absences, with the `rows` that had values."""
        spec = self.training.spec
        survey = with_grid_covariates(survey, self.grid, self.covariates.names, spec.coordinates, spec.units)
        present, predicted = read_response(survey, response), self.predict(survey)
        is_known = ~np.isnan(present) & predicted.to_series().is_not_null().to_numpy()
        present, balanced = present[is_known], spec.is_presence_only
        if not (present.any() and (1 - present).any()):
            raise TooFewRecordsError(f'Column "{response}" of the survey needs both presences and absences.')
        return pl.DataFrame(
            {"variant": name, "rows": len(present)}
            | metrics.scores(predicted[name].to_numpy()[is_known], present, 1 - present, trees.prevalence, balanced)
            for name, trees in self.models.items()
        )

    @property
    def _scored_folds(self) -> list[Fold]:
        return [fold for fold in self.folds if fold.can_be_scored]

    def _drops(
        self, variant: str, trees: Trees, values: Floats, fold: Fold, groups: Mapping[str, list[int]]
    ) -> pl.DataFrame:
        drops = metrics.auc_drops(trees, values, *fold.outcomes, list(groups.values()), self.training.spec.seed)
        return pl.DataFrame({"variant": variant, "covariate": list(groups), "importance": list(drops)})


def _over_folds(table: pl.DataFrame, keys: Sequence[str], figures: Sequence[str]) -> pl.DataFrame:
    """Means, each with its standard error."""
    pairs = [(pl.col(name).mean(), (pl.col(name).std() / pl.len().sqrt()).alias(f"{name}_se")) for name in figures]
    return table.group_by(keys, maintain_order=True).agg(*(each for pair in pairs for each in pair), folds=pl.len())
