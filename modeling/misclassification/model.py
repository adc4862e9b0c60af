"""One model bound to one table: the bridge between records, priors and the compiled graph."""

import itertools
import math

import numpy as np
import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.design import build_design
from idtrail.modeling.inference.density import CompiledFamily, Density, Family, Floats
from idtrail.modeling.inference.posterior import Alternative
from idtrail.modeling.misclassification.cells import likelihood_cells
from idtrail.modeling.misclassification.priors import NormalPrior, classification_prior, ecology_prior
from idtrail.modeling.misclassification.records import read_records
from idtrail.modeling.spec import ModelSpec

FAMILY = Family(
    "misclassification",
    module="idtrail.modeling.misclassification.graph",
    sources=("idtrail.modeling.misclassification.likelihood",),
)
# Every subset of the classification terms is a model to weigh.
_MOST_CLASSIFICATION_TERMS = 6
# Priors and proposals are dense matrices, whose cost grows with the cube of this.
_MOST_COEFFICIENTS = 3000


class Model:
    """Checks the table and prepares the arrays. It neither compiles nor samples."""

    def __init__(self, table: pl.DataFrame, spec: ModelSpec) -> None:
        self.spec = spec
        self.records = read_records(table, spec)
        ecology, self.x, lacks_x = build_design(spec.ecology, table, self.records.count)
        classification, self.z, lacks_z = build_design(spec.classification, table, self.records.count)
        self.designs = {"ecology": ecology, "classification": classification}
        self.incomplete = (lacks_x | lacks_z).to_numpy()
        self.optional_terms = list(dict.fromkeys(classification.terms[1:]))
        if len(self.optional_terms) > _MOST_CLASSIFICATION_TERMS:
            raise InputError(
                f'The classification formula "{spec.classification}" has {len(self.optional_terms)} terms. '
                f"Use at most {_MOST_CLASSIFICATION_TERMS}."
            )
        states, labels = len(self.records.states), len(self.records.labels)
        if (size := states * (len(self.x) + labels * len(self.z))) > _MOST_COEFFICIENTS:
            raise InputError(
                f"{states:,} states and {labels:,} labels need {size:,} coefficients, and a fit can take "
                f'{_MOST_COEFFICIENTS:,}. Merge rare names into "other", or use fewer covariates.'
            )
        self.cells = likelihood_cells(self.records, self.x, self.z)

    @property
    def inclusion_patterns(self) -> list[tuple[str, ...]]:
        """Every setting of the inclusion indicators, as the classification terms that are on."""
        terms = self.optional_terms
        return [subset for size in range(len(terms) + 1) for subset in itertools.combinations(terms, size)]

    def alternative(self, family: CompiledFamily, included: tuple[str, ...]) -> Alternative:
        """The model with its indicators fixed. Its quantities are coefficients in their own units."""
        priors = self.priors(included)
        data = vars(self.cells) | {
            f"{process}_{part}": array for process, prior in priors.items() for part, array in vars(prior).items()
        }
        density = Density(family, data, {name: np.zeros_like(prior.sd) for name, prior in priors.items()})

        def quantities(points: Floats) -> Floats:
            free = density.variables(points)
            own = [self.designs[p].in_own_units(prior.coefficients(free[p])) for p, prior in priors.items()]
            return np.concatenate([values.reshape(len(points), -1) for values in own], axis=1)

        # Indicators are Bernoulli(q) with q uniform; integrating q out gives this.
        terms = len(self.optional_terms)
        return Alternative(density, quantities, -math.log((terms + 1) * math.comb(terms, len(included))))

    def priors(self, included: tuple[str, ...]) -> dict[str, NormalPrior]:
        records, choice = self.records, self.spec.priors
        return {
            "ecology": ecology_prior(records, self.designs["ecology"], choice),
            "classification": classification_prior(records, self.designs["classification"], choice, included),
        }

    def unpack(self, quantities: Floats) -> dict[str, Floats]:
        """From (..., quantity) to ecology (..., state, term) and classification (..., state, label, term)."""
        states, labels = self.records.matches.shape
        ecology, classification = np.split(quantities, [states * len(self.x)], axis=-1)
        leading = quantities.shape[:-1]
        return {
            "ecology": ecology.reshape(*leading, states, -1),
            "classification": classification.reshape(*leading, states, labels, -1),
        }
