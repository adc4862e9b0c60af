"""Each model's prior, over coefficients of standardised covariates. The models differ in nothing else."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling.design import Design
from idtrail.modeling.inference.density import Flags, Floats, Ints
from idtrail.modeling.misclassification import pooling
from idtrail.modeling.misclassification.effects import Effects, Gammas, Prior, assemble, each, where
from idtrail.modeling.misclassification.evidence import HABITS
from idtrail.modeling.misclassification.photo_scores import WEIGHTS
from idtrail.modeling.misclassification.records import Records
from idtrail.modeling.spec import NAIVE, POOLED, POOLED_MODELS, SCORE, ModelSpec

DIRICHLET_MODELS = ("constant", "main")
_DIAGONAL_MODELS = ("fixed-covariate", "fixed-intercov")

_PAPER_ECOLOGY_SD = 10.0
_PAPER_CLASSIFICATION_SD = 1.0

# Default standard deviations as (intercept, slope), on the logit scale and per covariate sd.
_STATE_SHARE_SD = (2.0, 1.5)
_ALL_MISTAKES_SD = (2.0, 1.0)
_STATE_MISTAKES_SD = (0.5, 0.3)
_PAIR_SD = (1.0, 0.5)
_UNMATCHED_STATE_SD = (2.5, 1.0)
# The log odds of a wrong report. With the sds above, 95% of the prior lies between 0.1% and 85% wrong.
_MISTAKE_LOG_ODDS = -2.5

# The inclusion indicator of all the scores' weights together.
SCORES = "scores"
# The mean and sd of each of `WEIGHTS`, chosen on simulated classifiers. The last mean is added to the data's.
_WEIGHT_MEANS, _WEIGHT_SDS = np.array([0.3, 0.2, 0, 0]), np.array([0.3, 0.25, 0.3, 1])

# A study sees what is truly something else only when it is reported as a study state, so only the product
# of its share and that rate is identified. Taking the share as vast and the rate as tiny, by this much on
# the log scale each way, makes the product log-linear. Otherwise the posterior is a curved ridge.
_OUTSIDE_STUDY = 20.0
# A logit that no record can tell from minus infinity.
NEVER = -50.0


def build_prior(
    records: Records,
    designs: Mapping[str, Design],
    spec: ModelSpec,
    excluded: Collection[str],
    spreads: Mapping[str, float],
) -> Prior:
    """The prior with the slopes of the `excluded` terms at zero."""
    ecology, classification = designs["ecology"], designs["classification"]
    means = {
        "ecology": np.zeros((len(records.states), len(ecology.names))),
        "classification": np.zeros((*records.matches.shape, len(classification.names))),
        # The last observer stands for all who are unknown.
        "observer": np.zeros(len(records.observers) + 1),
        "testimony": np.array(list(HABITS.values()) if records.testimony.is_given else []),
        "scores": np.ones(int(records.scores.pattern.any())),
    }
    if spec.model == SCORE:
        return assemble(means, _shares_of_names(records, ecology, spec))
    effects = _ecology(records, ecology, spec, _slopes(ecology, excluded if spec.model == "main" else ()))
    slopes, gammas = _slopes(classification, excluded), None
    if spec.model in _DIAGONAL_MODELS and not records.matches.any():
        raise InputError(f"The {spec.model} model needs labels that are spelt as the states are. Use another model.")
    if spec.model == NAIVE:
        means["classification"][..., 0] = NEVER * ~records.matches
    elif spec.model in DIRICHLET_MODELS:
        gammas = _dirichlet(records, spec.model)
        # What is outside a study has only products to estimate, and no row of probabilities.
        outside = ~records.matches & (np.arange(len(records.states)) >= len(gammas.counts))[:, None]
        effects.append(_standardised("classification", each(outside), classification, [0], _UNMATCHED_STATE_SD))
    elif spec.priors == "paper":
        effects += _paper_classification(records, classification, spec.model, slopes)
    else:
        means["classification"][..., 0] = _expected_logits(records)
        effects += _default_classification(records, classification, spec.model, slopes)
    if spec.model in (*POOLED_MODELS, NAIVE):
        effects.append(pooling.regional_shares(records, ecology))
    if spec.model in POOLED_MODELS:
        effects += pooling.pooled_effects(records, classification, spreads)
    if records.scores.is_weighed:
        is_on = SCORES not in excluded
        means["scores"] = is_on * (_WEIGHT_MEANS + np.eye(len(WEIGHTS))[-1] * _log_odds_of_report(records))
        effects.append(Effects("scores", where(np.array([is_on])), np.eye(len(WEIGHTS)), _WEIGHT_SDS))
    if records.study_inclusion:
        means["ecology"][-1, 0] += _OUTSIDE_STUDY
        means["classification"][-1, :-1, 0] -= _OUTSIDE_STUDY
    return assemble(means, effects, gammas)


def _slopes(design: Design, excluded: Collection[str]) -> list[int]:
    return [index for index, term in enumerate(design.terms) if index and term not in excluded]


def _ecology(records: Records, design: Design, spec: ModelSpec, slopes: list[int]) -> list[Effects]:
    state = np.arange(len(records.states))
    if spec.priors == "paper":
        free = each(state != len(records.estimable_states) - 1)
        return [_in_own_units("ecology", free, design, [0, *slopes], _PAPER_ECOLOGY_SD)]
    return [_standardised("ecology", state, design, [0, *slopes], _STATE_SHARE_SD)]


def _shares_of_names(records: Records, design: Design, spec: ModelSpec) -> list[Effects]:
    """The paper's score model draws the label and the state apart, from one regression over all names."""
    matches, labels = records.matches, np.arange(len(records.labels))
    is_free = (labels < len(labels) - 1) | (spec.priors != "paper")
    is_state = matches.any(axis=0)
    of_labels = [np.tile(where(is_free & kind, labels), (len(matches), 1)) for kind in (is_state, ~is_state)]
    namesakes = where((matches & is_free).any(axis=1), matches.argmax(axis=1))

    def effects(process: str, groups: Ints) -> Effects:
        terms = list(range(len(design.names)))
        if spec.priors == "paper":
            return _in_own_units(process, groups, design, terms, _PAPER_ECOLOGY_SD)
        return _standardised(process, groups, design, terms, _STATE_SHARE_SD)

    return [
        replace(effects("classification", of_labels[0]), also=("ecology", namesakes)),
        effects("classification", of_labels[1]),
        effects("ecology", each(~matches.any(axis=1))),
    ]


def _log_odds_of_report(records: Records) -> float:
    """Of the reported state against any one other, among the verified records."""
    own_name = records.scores.own_name[:, :-1]
    counts = records.verified_counts() * own_name.any(axis=0)
    return float(np.log((counts[own_name].sum() + 10) / (counts[~own_name].sum() + 1) * (len(own_name) - 1)))


def _paper_classification(records: Records, design: Design, model: str, slopes: list[int]) -> list[Effects]:
    free = np.ones_like(records.matches)
    free[:, -1] = False
    if model not in _DIAGONAL_MODELS:
        parts = [(each(free), [0, *slopes])]
    elif model == "fixed-covariate":
        parts = [(each(free), [0]), (each(records.matches), slopes)]
    else:
        parts = [(each(free & ~records.matches), [0]), (where(records.matches), [0]), (each(records.matches), slopes)]
    return [_in_own_units("classification", groups, design, terms, _PAPER_CLASSIFICATION_SD) for groups, terms in parts]


def _default_classification(records: Records, design: Design, model: str, slopes: list[int]) -> list[Effects]:
    """Logits against the matching label: a level shared by all mistakes, then by state, then by pair."""
    matches, state = records.matches, np.arange(len(records.states))[:, None]
    matched = matches.any(axis=1, keepdims=True)
    missed, unmatched = matched & ~matches, ~matched & ~matches
    # `coarser` is no mistake, and has shared effects of its own.
    kind = records.is_error.astype(np.int64)
    terms = [0] if model in _DIAGONAL_MODELS else [0, *slopes]
    if model == "fixed-intercov":
        missed[:, -1] = False
        parts = [(where(matches), [0], _ALL_MISTAKES_SD)]
    else:
        parts = [(where(missed, kind), terms, _ALL_MISTAKES_SD)]
        parts += [(where(missed, 2 * state + kind), terms, _STATE_MISTAKES_SD)]
    if model in _DIAGONAL_MODELS:
        parts += [(where(matches), slopes, _ALL_MISTAKES_SD), (each(matches), slopes, _PAIR_SD)]
    # `pooled` has effects of its own for the pairs, and no slopes for them.
    if model not in POOLED_MODELS:
        parts += [(each(missed), terms, _PAIR_SD)]
    parts += [(each(unmatched), terms, _UNMATCHED_STATE_SD)]
    return [_standardised("classification", groups, design, terms, sds) for groups, terms, sds in parts]


def _expected_logits(records: Records) -> Floats:
    missed: Flags = records.matches.any(axis=1, keepdims=True) & ~records.matches
    return np.asarray(missed * (_MISTAKE_LOG_ODDS - np.log(records.is_mistake.sum(axis=1, keepdims=True).clip(1))))


def _dirichlet(records: Records, model: str) -> Gammas:
    counts = records.verified_counts()[: len(records.estimable_states)]
    if not counts.any(axis=1).all():
        raise TooFewRecordsError(
            f'No record is verified as "{records.states[counts.any(axis=1).argmin()]}", and the {model} model '
            f'shares nothing between states. Leave that state out, or use "{POOLED}".'
        )
    return Gammas(counts)


def _standardised(process: str, groups: Ints, design: Design, terms: list[int], sds: tuple[float, float]) -> Effects:
    return Effects(process, groups, np.eye(len(design.names))[:, terms], np.array([sds[term > 0] for term in terms]))


def _in_own_units(process: str, groups: Ints, design: Design, terms: list[int], sd: float) -> Effects:
    """Independent in the covariates' own units, but rotated so that a unit step is one in the logits too."""
    directions = design.standardiser[:, terms]
    axes, lengths, _ = np.linalg.svd(directions, full_matrices=False)
    # Rounding must not move an excluded slope off zero.
    return Effects(process, groups, axes * directions.any(axis=1, keepdims=True), sd * lengths)
