"""What a region's fit borrows from the others: their records, collapsed to counts.

Counts need no fit to make and cannot hold a region's own records twice, as a posterior passed round would.
They enter the likelihood as one more region, with species shares of its own.
"""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from idtrail.errors import InputError
from idtrail.modeling.columns import as_flags, as_text, find_column, require_column
from idtrail.modeling.formula import formula_columns
from idtrail.modeling.misclassification.photo_scores import has_scores, score_columns
from idtrail.modeling.misclassification.pooling import REGION_SDS
from idtrail.modeling.misclassification.records import BORROWED, read_counts
from idtrail.modeling.misclassification.testimony import COLUMNS, EXPERT, REVISED_ALONE, SEPARATOR, VOTES, split_votes
from idtrail.modeling.spec import COARSER, FUSED, POOLED, POOLED_MODELS, ModelSpec

COUNT = "(records)"
# The scores of this many reviewed records are lent. They do not collapse, and only their weights are wanted.
_MOST_SCORED = 2000


def lend(table: pl.DataFrame, spec: ModelSpec) -> pl.DataFrame:
    """Other regions' records as a small sorted table of counts, for `fit_misclassification(borrowed=...)`.

    It names no record, observer or place. `table` must hold none of the borrower's own records.
    Rows that `spec` holds out are not lent.
    """
    if spec.holdout is not None and (held_out := find_column(table, spec.holdout)) is not None:
        table = table.filter(~as_flags(held_out))
    counts = _mistake_columns(table, spec).filter(pl.col(COUNT) > 0)
    if spec.model == FUSED:
        counts = _with_few_scores(counts, spec)
    keys = pl.exclude(COUNT)
    return counts.group_by(keys).agg(pl.col(COUNT).sum().cast(pl.Int64)).sort(keys)


def borrowed_shift(old: pl.DataFrame, new: pl.DataFrame, spec: ModelSpec) -> float:
    """How far what `lend` gave has moved, in standard deviations of what it tells a borrower.

    It tells of each label's rate of doubt, as a normal on the log scale. The shift is the root of twice the
    largest Kullback-Leibler divergence, so gains in precision count too. Below 0.25 it hardly moves a fit.
    """
    both = _doubts(old, spec).join(_doubts(new, spec), on="label", how="full", suffix="_new").fill_null(0)
    if both.is_empty():
        return 0.0
    doubted, checked = (both.select(name, f"{name}_new").to_numpy() for name in ("doubted", "checked"))
    doubted, checked = (np.vstack([counts, counts.sum(axis=0)]) for counts in (doubted, checked))
    mean = np.log((doubted + 0.5) / (checked + 5)).T
    variance = (1 / (doubted + 0.5) + 2 * REGION_SDS["region_level"] ** 2).T
    ratio = variance[1] / variance[0]
    return float(np.sqrt(((mean[1] - mean[0]) ** 2 / variance[0] + ratio - 1 - np.log(ratio)).max()))


def join_borrowed(table: pl.DataFrame, spec: ModelSpec, borrowed: pl.DataFrame) -> tuple[pl.DataFrame, ModelSpec]:
    """The table followed by the borrowed rows, and the spec that reads it."""
    if spec.model not in POOLED_MODELS or spec.region is not None:
        raise InputError(f'Only a "{POOLED}" or "{FUSED}" model of a single region can borrow from others.')
    if COUNT not in borrowed.columns:
        raise InputError("What is borrowed must come from `lend`.")
    if borrowed.is_empty() or table.is_empty():
        return table, spec
    own = _mistake_columns(table, spec)
    wanted = [*formula_columns(spec.ecology), *filter(None, (spec.holdout, spec.observer))]
    own = own.with_columns(require_column(table, name, "the model").alias(name) for name in set(wanted))
    joined = pl.concat([own, borrowed.with_columns(pl.lit(True).alias(BORROWED))], how="diagonal_relaxed")
    return joined, replace(spec, count=COUNT, region=BORROWED)


def _mistake_columns(table: pl.DataFrame, spec: ModelSpec) -> pl.DataFrame:
    """The columns that bear on mistakes, in one spelling and type."""
    names = [as_text(require_column(table, name, "the names")).alias(name) for name in (spec.reported, spec.verified)]
    covariates = [
        require_column(table, name, "the formula").alias(name) for name in formula_columns(spec.classification)
    ]
    testimony = {name: as_text(column) for name in COLUMNS if (column := find_column(table, name)) is not None}
    if VOTES in testimony:
        testimony[VOTES] = split_votes(testimony[VOTES]).list.sort().list.join(SEPARATOR)
    testimony |= {name: as_flags(testimony[name]) for name in (REVISED_ALONE, EXPERT) if name in testimony}
    scores = score_columns(table).get_columns() if spec.model == FUSED else []
    count = read_counts(table, spec.count).alias(COUNT)
    return pl.DataFrame([*names, *covariates, *scores, count]).with_columns(**testimony)


def _with_few_scores(table: pl.DataFrame, spec: ModelSpec) -> pl.DataFrame:
    """Keep the scores of evenly spaced reviewed rows, whatever order they came in."""
    table = table.sort(pl.all())
    scores = score_columns(table)
    votes = table.get_column(VOTES, default=table[spec.verified])
    eligible = has_scores(scores) & (table[spec.verified].is_not_null() | votes.is_not_null())
    stride = max(1, math.ceil(eligible.sum() / _MOST_SCORED))
    kept = eligible & (eligible.cum_sum() % stride == 0)
    return table.with_columns(column.set(~kept, None) for column in scores)


def _doubts(lent: pl.DataFrame, spec: ModelSpec) -> pl.DataFrame:
    """For each label, the records that anyone checked, and those that a verdict or every vote contradicts."""
    label, verdict = pl.col(spec.reported), pl.col(spec.verified)
    doubted = verdict != label
    if VOTES in lent.columns:
        doubted = doubted.fill_null(~pl.col(VOTES).str.split(SEPARATOR).list.contains(label))
    return (
        lent.filter(label != COARSER)
        .group_by(label=label)
        .agg(doubted=(doubted * pl.col(COUNT)).sum(), checked=(doubted.is_not_null() * pl.col(COUNT)).sum())
    )
