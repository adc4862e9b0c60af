"""One model bound to one table: the bridge between records, priors and the compiled graph."""

import copy
import functools
import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idtrail.errors import InputError
from idtrail.modeling.columns import as_text, require_column
from idtrail.modeling.design import Design, build_design
from idtrail.modeling.formula import parse_formula
from idtrail.modeling.inference.density import CompiledFamily, Density, Family, Floats, Ints
from idtrail.modeling.inference.posterior import Alternative
from idtrail.modeling.misclassification.arrays import BATCH_NUMBERS, NUMPY
from idtrail.modeling.misclassification.borrowing import join_borrowed
from idtrail.modeling.misclassification.cells import Cells, RowCells, likelihood_cells, row_cells
from idtrail.modeling.misclassification.effects import Prior
from idtrail.modeling.misclassification.likelihood import PROCESS_AXES
from idtrail.modeling.misclassification.priors import DIRICHLET_MODELS, NEVER, SCORES, build_prior
from idtrail.modeling.misclassification.records import BORROWED, read_records
from idtrail.modeling.misclassification.testimony import for_table
from idtrail.modeling.misclassification.transforms import to_coefficients
from idtrail.modeling.spec import POOLED_MODELS, SCORE, ModelSpec

FAMILY = Family(
    "misclassification",
    module="idtrail.modeling.misclassification.graph",
    sources=(
        "idtrail.modeling.inference.placeholders",
        "idtrail.modeling.misclassification.likelihood",
        "idtrail.modeling.misclassification.transforms",
    ),
)
# Every subset of the classification terms is a model to weigh.
_MOST_CLASSIFICATION_TERMS = 6
# Every draw of every coefficient is kept in memory.
_MOST_COEFFICIENTS = 6000
# Cells times states in a block: enough to hide a call's cost, and few enough to stay in the processor's cache.
_BLOCK_NUMBERS = 16_000


class Model:
    """Checks the table and prepares the arrays. It neither compiles nor samples."""

    def __init__(self, table: pl.DataFrame, spec: ModelSpec, borrowed: pl.DataFrame | None = None) -> None:
        spec = for_table(spec, table)
        self.table, self.spec, self.borrowed = table, spec, borrowed
        self.spreads: dict[str, float] = {}
        self.dispersion = 1.0
        if borrowed is not None:
            table, spec = join_borrowed(table, spec, borrowed)
        self.records = read_records(table, spec)
        ecology_formula, classification_formula = _formulas(spec)
        ecology, self.x, lacks_x = _design(ecology_formula, table, self.records.count, spec)
        classification, self.z, lacks_z = _design(classification_formula, table, self.records.count, spec)
        self.records = replace(self.records, scores=self.records.scores.apart_from(self.x[1:], self.records.count))
        self.designs = {"ecology": ecology, "classification": classification}
        self.incomplete = (lacks_x | lacks_z).to_numpy()
        self.optional_terms = self._optional_terms()
        self._check_size()
        self.cells = likelihood_cells(self.records, self.x, self.z)
        self.reference = self.records.scores.reference(self.records.count)
        self._lay_out()

    def given(self, spreads: Mapping[str, float], dispersion: float = 1) -> Model:
        """The same model with what `pilot.py` estimates held fixed."""
        model = copy.copy(self)
        model.spreads, model.dispersion = dict(spreads), dispersion
        if dispersion != self.dispersion:
            model.cells = likelihood_cells(self.records, self.x, self.z, dispersion)
        model._lay_out()
        return model

    def _lay_out(self) -> None:
        prior = self.prior()
        self.scales = prior.scales
        self._shapes = {process: prior.arrays[f"{process}_mean"].shape for process in PROCESS_AXES}
        self._shapes["scale"] = (len(self.scales),)

    @property
    def inclusion_patterns(self) -> list[tuple[str, ...]]:
        """Every setting of the inclusion indicators, as the classification terms that are on."""
        terms = self.optional_terms
        return [subset for size in range(len(terms) + 1) for subset in itertools.combinations(terms, size)]

    def prior(self, included: Collection[str] = ()) -> Prior:
        return build_prior(
            self.records, self.designs, self.spec, set(self.optional_terms).difference(included), self.spreads
        )

    def alternative(self, family: CompiledFamily, included: tuple[str, ...]) -> Alternative:
        """The model with its indicators fixed. `unpack` names its quantities."""
        prior = self.prior(included)
        blocks = self.cells.blocks(max(1000, _BLOCK_NUMBERS // len(self.records.states)))
        density = Density(
            family, [vars(block) | self._reference_for(block) | prior.arrays for block in blocks], prior.start
        )

        def quantities(points: Floats) -> Floats:
            batches = np.array_split(
                points, 1 + len(points) * prior.arrays["classification_index"].size // BATCH_NUMBERS
            )
            return np.concatenate([self._quantities(density.variables(batch), prior) for batch in batches])

        # Indicators are Bernoulli(q) with q uniform; integrating q out gives this.
        terms = len(self.optional_terms)
        return Alternative(density, quantities, -math.log((terms + 1) * math.comb(terms, len(included))))

    def unpack(self, quantities: Floats) -> dict[str, Floats]:
        """From (..., quantity) to each process's coefficients in their own units, and the learnt scales."""
        ends = np.cumsum([math.prod(shape) for shape in self._shapes.values()])
        parts = zip(self._shapes.items(), np.split(quantities, ends[:-1], axis=-1), strict=True)
        return {name: part.reshape(*quantities.shape[:-1], *shape) for (name, shape), part in parts}

    def standardised(self, quantities: Floats) -> dict[str, Floats]:
        """As `unpack`, but for the standardised covariates that cells hold."""
        own = self.unpack(quantities)
        return own | {process: own[process] @ design.standardiser.T for process, design in self.designs.items()}

    def cells_of(self, rows: Ints) -> RowCells:
        return row_cells(self.records, self.x, self.z, rows)

    def _reference_for(self, block: Cells) -> dict[str, NDArray[Any]]:
        """A block without scores is spared the averaging."""
        return self.reference if block.scores.any() else self._no_reference

    @functools.cached_property
    def _no_reference(self) -> dict[str, NDArray[Any]]:
        return self.records.scores.reference(0 * self.records.count)

    def _quantities(self, free: dict[str, Floats], prior: Prior) -> Floats:
        log_scale = np.pad(free["log_scale"], ((0, 0), (0, 1)))
        values = to_coefficients(NUMPY, free["effect"], log_scale, free["gamma"], prior.arrays)
        ecology, classification = values["ecology"], values["classification"]
        if self.spec.model in DIRICHLET_MODELS:
            # The logit of a pair that was never seen would have no mean.
            classification = classification.clip(NEVER)
        reference = len(self.records.estimable_states) - 1
        values["ecology"] = self.designs["ecology"].in_own_units(ecology - ecology[:, [reference]])
        values["classification"] = self.designs["classification"].in_own_units(
            classification - classification[:, :, -1:]
        )
        values["scale"] = np.exp(free["log_scale"]) * list(self.scales.values())
        return np.hstack([values[name].reshape(len(ecology), -1) for name in self._shapes])

    def _optional_terms(self) -> list[str]:
        """`pooled` shrinks its slopes instead of switching them off. `fused` can switch the scores off."""
        if self.spec.model == "main":
            always = parse_formula(self.spec.ecology).term_columns
            return [term for term in dict.fromkeys(self.designs["ecology"].terms) if term not in always]
        if self.spec.model in (*POOLED_MODELS, SCORE):
            return [SCORES] * self.records.scores.is_weighed
        return list(dict.fromkeys(self.designs["classification"].terms[1:]))

    def _check_size(self) -> None:
        if len(self.optional_terms) > _MOST_CLASSIFICATION_TERMS:
            raise InputError(
                f'The classification formula "{self.spec.classification}" has {len(self.optional_terms)} terms. '
                f"Use at most {_MOST_CLASSIFICATION_TERMS}."
            )
        states, labels = self.records.matches.shape
        if (size := states * (len(self.x) + labels * len(self.z))) > _MOST_COEFFICIENTS:
            raise InputError(
                f"{states:,} states and {labels:,} labels need {size:,} coefficients, and a fit can take "
                f'{_MOST_COEFFICIENTS:,}. Merge rare names into "other", or use fewer covariates or regions.'
            )


def _formulas(spec: ModelSpec) -> tuple[str, str]:
    """The formulas of the true state and of the label, as the variant reads the two that were given."""
    for formula in (spec.ecology, spec.classification):
        parse_formula(formula)
    if spec.model == "main":
        return f"{spec.ecology.strip() or 1} + {spec.classification.strip() or 1}", ""
    if spec.model == SCORE:
        return spec.ecology, spec.ecology
    return spec.ecology, "" if spec.model in ("intercept", "constant") else spec.classification


def _design(formula: str, table: pl.DataFrame, counts: Floats, spec: ModelSpec) -> tuple[Design, Floats, pl.Series]:
    design, matrix, incomplete = build_design(formula, table, counts)
    if spec.region is not None:
        regions = sorted(as_text(require_column(table, spec.region, "the regions")).drop_nulls().unique())
        design = design.with_groups(spec.region, regions if len(regions) > 1 or spec.region == BORROWED else [])
    return design, np.vstack([matrix, design.indicators(table)]), incomplete
