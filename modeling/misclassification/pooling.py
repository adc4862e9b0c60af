"""The effects through which `pooled` shares strength: across pairs of species, regions and observers."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from idtrail.modeling.columns import UNKNOWN
from idtrail.modeling.design import Design
from idtrail.modeling.inference.density import Ints
from idtrail.modeling.misclassification.effects import Effects, each, where
from idtrail.modeling.misclassification.evidence import HABITS
from idtrail.modeling.misclassification.records import BORROWED, Records

# Standard deviations on the logit scale. For a learnt one, this is the prior's median.
_PAIR_SD = 0.7
_LOOKALIKE_SD = 0.7
_LABEL_SD = 0.5
_OBSERVER_SD = 0.7
_HABIT_SD = 1.0
_REGION_SHARE_SD = 1.5
REGION_SDS = {"region_level": 0.2, "region_pair": 0.18}
# Fewer pairs than this say next to nothing of their own spread.
_PAIRS_TO_LEARN_FROM = 50


def pooled_effects(records: Records, classification: Design, spreads: Mapping[str, float]) -> list[Effects]:
    """What `pooled` adds to the levels and slopes that all mistakes, and each state's, already share.

    Where there are many pairs their sds are free, unless `spreads` fixes them.
    """
    effects = [
        *_pairs(records, classification, spreads),
        *_regions(records, classification, spreads),
        _observers(records),
    ]
    if records.testimony.is_given:
        effects.append(Effects("testimony", np.arange(len(HABITS)), np.eye(1), _HABIT_SD))
    return effects


def _pairs(records: Records, design: Design, spreads: Mapping[str, float]) -> list[Effects]:
    """Look-alikes are confused both ways, and some labels draw the mistakes of every state."""
    matches, (state, label) = records.matches, np.indices(records.matches.shape)
    missed = matches.any(axis=1, keepdims=True) & ~matches
    # A study's `other` is seen one way only as a product, so it has no mirror image.
    namesake = matches.argmax(axis=0)[label]
    mirrored = missed & matches.any(axis=0) & (np.maximum(state, namesake) < len(records.estimable_states))
    couple = np.minimum(state, namesake) * len(matches) + np.maximum(state, namesake)
    parts = {
        "pair": (each(missed), _PAIR_SD),
        "lookalike": (where(mirrored, couple), _LOOKALIKE_SD),
        "label": (where(records.is_error, np.arange(len(records.labels))), _LABEL_SD),
    }
    intercept, counts = np.eye(len(design.names), 1), records.verified_counts()
    is_learnt = "pair" not in spreads and missed.sum() >= _PAIRS_TO_LEARN_FROM
    return [
        Effects("classification", groups, intercept, spreads.get(name, sd), *((name, counts) if is_learnt else ()))
        for name, (groups, sd) in parts.items()
    ]


def regional_shares(records: Records, ecology: Design) -> Effects:
    return _by_region("ecology", np.arange(len(records.states)), ecology, _REGION_SHARE_SD)


def _regions(records: Records, design: Design, spreads: Mapping[str, float]) -> list[Effects]:
    missed = ~records.matches
    parts = {"region_level": where(missed, records.is_error.astype(np.int64)), "region_pair": each(missed)}
    return [
        replace(_by_region("classification", groups, design, spreads.get(name, REGION_SDS[name])), spread=name)
        for name, groups in parts.items()
    ]


def _by_region(process: str, groups: Ints, design: Design, sd: float) -> Effects:
    """Each region departs from what they share. Borrowed rows carry both their departure and this region's."""
    departures = 2 if design.group_column == BORROWED else 1
    return Effects(process, groups, np.eye(len(design.names))[:, len(design.terms) :], sd * departures**0.5)


def _observers(records: Records) -> Effects:
    known = np.arange(len(records.observers) + 1) < len(records.observers)
    wrong = (records.state != UNKNOWN) & records.is_mistake[records.state, records.label]
    events = np.bincount(records.observer % len(known), records.count * wrong, len(known)).astype(np.float64)
    return Effects("observer", each(known), np.eye(1), _OBSERVER_SD, "observer", events)
