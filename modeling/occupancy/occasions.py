"""A long table as checked occasions and sites."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from idtrail.errors import InputError, TooFewRecordsError
from idtrail.modeling.columns import as_flags, as_numbers, as_text, find_column, refuse_values, require_column
from idtrail.modeling.formula import CheckedFormula, parse_formula
from idtrail.modeling.inference.density import Flags, Floats, Ints
from idtrail.modeling.occupancy.spec import (
    AUTO,
    COUNT,
    DETECTED,
    FALSE_SEEN,
    FP,
    METHOD,
    NONE,
    OCC,
    RECORDER,
    SITE,
    TRUE_SEEN,
    VERIFIED,
    OccupancySpec,
)

_METHODS = dict.fromkeys((AUTO, "automated", "automatic"), False) | dict.fromkeys((VERIFIED, "ver"), True)
_DETECTIONS = {"0": 0, "1": 1, "2": 2, "false": 0, "true": 1, "no": 0, "yes": 1}
_MOST_COUNT = 10**9
_USUAL_SEASONS = ("year", "yr", "season")


@dataclass(frozen=True)
class Occasions:
    """The rows that say something, each of which stands for `count` equal occasions."""

    covariates: pl.DataFrame
    site: Ints
    count: Floats
    is_verified: Flags
    detected: Ints
    # Whether someone went through the occasion's observations, and found a true one, and a false one.
    is_checked: Flags
    true_seen: Flags
    false_seen: Flags
    recorder: pl.Series | None
    is_three_state: bool
    # A row for every site, surveyed or not.
    site_names: pl.DataFrame
    site_covariates: pl.DataFrame
    is_kept: Flags  # For each row of the table

    @property
    def is_certain(self) -> Flags:
        """The rows that prove their site occupied."""
        return np.asarray(self.true_seen | (self.detected == 2) | (self.is_verified & (self.detected > 0)))

    def by_site(self, chosen: Flags | bool = True) -> Floats:
        """How many of the chosen occasions each site has."""
        return np.asarray(np.bincount(self.site, self.count * chosen, self.site_names.height), dtype=np.float64)


def read_occasions(table: pl.DataFrame, spec: OccupancySpec) -> Occasions:
    formulas = {process: parse_formula(text, needs_intercept=False) for process, text in spec.formulas.items()}
    site, site_names = _sites(table, spec)
    detected = as_detections(require_column(table, DETECTED, "what each occasion found (0, 1 or 2)"))
    is_verified, count = _is_verified(table), _counts(table, detected)
    is_checked, true_seen, false_seen = _checks(table, detected, is_verified)
    is_three_state = bool(((detected == 2) & ~is_verified).any()) if spec.three_state is None else spec.three_state
    if not is_three_state:
        refuse_values(detected, (detected == 2) & ~is_verified, "Use 0 and 1, or the three-state model.")
    if is_checked.any() and (is_three_state or FP not in formulas or (spec.random_fp and spec.random_det)):
        raise InputError(
            f"Checked occasions ({TRUE_SEEN}, {FALSE_SEEN}) need detections of 0 or 1, a model with false positives, "
            "and at most one site effect. Change the model, or remove those columns."
        )
    columns = {column.name: column for formula in formulas.values() for column in _covariates(table, formula)}
    if COUNT in map(str.lower, columns):
        raise InputError(
            f'"{COUNT}" says how many equal occasions a row stands for. To use it as a covariate, rename it.'
        )
    kept = detected.is_not_null() & (count > 0)
    if spec.season is None:
        _check_one_season(table, site, kept, site_names)
    # The first column gives a table without covariates its height.
    covariates = pl.DataFrame([pl.Series("__site", site), *columns.values()])
    site_covariates = _site_covariates(covariates, formulas[OCC], site, site_names)
    # The other formulas may hold a site's covariate too, on whichever row it was given.
    covariates = covariates.with_columns(site_covariates[name].gather(site) for name in formulas[OCC].columns)
    recorder = find_column(table, RECORDER) if spec.random_recorder else None
    occasions = Occasions(
        covariates=rows_of(covariates, kept.to_numpy()),
        site=site[kept.to_numpy()],
        count=count.filter(kept).to_numpy(),
        is_verified=is_verified.filter(kept).to_numpy(),
        detected=detected.filter(kept).to_numpy(),
        is_checked=is_checked.filter(kept).to_numpy(),
        true_seen=true_seen.filter(kept).to_numpy(),
        false_seen=false_seen.filter(kept).to_numpy(),
        recorder=None if recorder is None else as_text(recorder).filter(kept),
        is_three_state=is_three_state,
        site_names=site_names,
        site_covariates=site_covariates,
        is_kept=kept.to_numpy(),
    )
    _check_enough(occasions)
    return occasions


def rows_of(table: pl.DataFrame, chosen: Flags) -> pl.DataFrame:
    """As `filter`, less the millisecond that planning a query takes."""
    return table if chosen.all() else table[np.flatnonzero(chosen)]


def as_detections(column: pl.Series) -> pl.Series:
    """0, 1 or 2, and null for an occasion that did not take place."""
    advice = "Use 0 for no detection, 1 for a detection and 2 for a certain one. Leave a missed occasion empty."
    if column.dtype.is_integer():
        refuse_values(column, ~column.is_between(0, 2), advice)
        return column.cast(pl.Int64)
    text = as_text(column).str.to_lowercase()
    refuse_values(column, ~text.is_in(list(_DETECTIONS)), advice)
    return text.replace_strict(_DETECTIONS, default=None, return_dtype=pl.Int64)


def _sites(table: pl.DataFrame, spec: OccupancySpec) -> tuple[Ints, pl.DataFrame]:
    """Each row's site, and the sites' names in order of first appearance."""
    keys = []
    for name, role in ((spec.site, SITE), (spec.season_column, "season")):
        if name is not None:
            column = require_column(table, name, f"each occasion's {role}")
            column = column if column.dtype.is_integer() else as_text(column)
            refuse_values(column, column.is_null(), f"Every row needs its {role}.")
            keys.append(column.alias(role))
    if table.is_empty():
        raise TooFewRecordsError("The table has no occasions.")
    ranks = np.array([key.rank("dense").to_numpy() for key in keys])
    _, first, ranks = np.unique(np.ravel_multi_index(ranks, ranks.max(axis=1) + 1), True, True)
    return np.argsort(np.argsort(first))[ranks], pl.DataFrame(keys)[np.sort(first)]


def _check_one_season(table: pl.DataFrame, site: Ints, kept: pl.Series, names: pl.DataFrame) -> None:
    """Pooled over years, occupancy means "ever occupied", and each year of absence reads as missed detections."""
    for name in (name for name in table.columns if name.lower() in _USUAL_SEASONS):
        seasons = pl.DataFrame({SITE: site, "season": as_text(table[name])}).filter(kept).drop_nulls()
        sites = seasons.unique(maintain_order=True)[SITE]
        if len(spanning := sites.filter(sites.is_duplicated())):
            raise InputError(
                f'Site {names[SITE][spanning[0]]} was surveyed in more than one "{name}". Give --season {name} to let '
                f"a site's state change between them, or --season {NONE} to hold it the same throughout."
            )


def _is_verified(table: pl.DataFrame) -> pl.Series:
    column = find_column(table, METHOD)
    if column is None:
        return pl.repeat(False, table.height, eager=True)
    spellings = column.unique()
    meanings = [_METHODS.get(str(spelling).strip().lower()) for spelling in spellings]
    if None in meanings:
        known = spellings.filter([meaning is not None for meaning in meanings])
        refuse_values(column, ~column.is_in(known.implode()).fill_null(False), f'Use "{AUTO}" or "{VERIFIED}".')
    return column.is_in(spellings.filter(pl.Series(meanings)).implode())


def _counts(table: pl.DataFrame, detected: pl.Series) -> pl.Series:
    column = find_column(table, COUNT)
    if column is None:
        return pl.repeat(1.0, table.height, eager=True)
    advice = "It says how many equal occasions a row stands for: give whole numbers from 0, or rename the column."
    count = as_numbers(column, advice)
    is_whole = ((count % 1 == 0) & count.is_between(0, _MOST_COUNT)).fill_null(False)
    refuse_values(column, detected.is_not_null() & ~is_whole, advice)
    if len(misses := count.filter(detected == 0)) and not misses.sum():
        raise InputError(
            f'Column "{column.name}" is 0 wherever nothing was detected, as if it counted animals. {advice}'
        )
    return count


def _checks(table: pl.DataFrame, detected: pl.Series, is_verified: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series]:
    if find_column(table, TRUE_SEEN) is None and find_column(table, FALSE_SEEN) is None:
        never = pl.repeat(False, table.height, eager=True)
        return never, never, never
    true, false = (require_column(table, name, "checked occasions") for name in (TRUE_SEEN, FALSE_SEEN))
    is_checked = as_text(true).is_not_null()
    refuse_values(false, is_checked != as_text(false).is_not_null(), f"Fill both it and {TRUE_SEEN}, or neither.")
    refuse_values(true, is_checked & is_verified, f"Only {AUTO} occasions can be checked. Leave it empty.")
    true_seen, false_seen = as_flags(true), as_flags(false)
    refuse_values(
        detected,
        is_checked & (detected > 0).ne_missing(true_seen | false_seen),
        f"On a checked occasion it must be 1 if {TRUE_SEEN} or {FALSE_SEEN} is, and otherwise 0.",
    )
    return is_checked, true_seen, false_seen


def as_covariate(column: pl.Series, name: str, formula: CheckedFormula) -> pl.Series:
    """Checked before any row is dropped, while a message can still give its number in the user's table."""
    advice = f"A covariate must be a number; write C({name}) for categories."
    return (as_text(column) if name in formula.categorical else as_numbers(column, advice)).alias(name)


def _covariates(table: pl.DataFrame, formula: CheckedFormula) -> list[pl.Series]:
    role = f'the formula "{formula.text}"'
    return [as_covariate(require_column(table, name, role), name, formula) for name in formula.columns]


def _site_covariates(
    covariates: pl.DataFrame, formula: CheckedFormula, site: Ints, names: pl.DataFrame
) -> pl.DataFrame:
    """A value may be given on any of a site's rows."""
    columns = [pl.Series("__site", np.arange(names.height))]
    for name in formula.columns:
        column, is_given = covariates[name], covariates[name].is_not_null()
        of_sites = column.clear(names.height).scatter(site[is_given.to_numpy()], column.filter(is_given))
        if len(differing := (column != of_sites.gather(site)).arg_true()):
            raise InputError(
                f'"{name}" is a covariate of occupancy, but varies within site {names[SITE][int(site[differing[0]])]}. '
                "Give it one value a site, or name the column of seasons if sites were surveyed in several."
            )
        columns.append(of_sites)
    return pl.DataFrame(columns)


def _check_enough(occasions: Occasions) -> None:
    visits = occasions.by_site()
    if (visits > 0).sum() < 2:
        raise TooFewRecordsError("Fewer than two sites were surveyed. Occupancy is estimated across many.")
    if visits.max() < 2:
        raise TooFewRecordsError("No site has a second occasion, so a miss cannot be told from an absence.")
    if not occasions.detected.any():
        raise TooFewRecordsError("Nothing was ever detected, so a miss cannot be told from an absence.")
    if occasions.is_verified.all():
        raise TooFewRecordsError(
            f'Every occasion is verified. For a model without false positives, call them "{AUTO}" and set fp to none.'
        )
