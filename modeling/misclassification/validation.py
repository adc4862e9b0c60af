"""Cross-validation that holds out whole observers, regions or periods."""

from dataclasses import replace

import polars as pl
import xxhash

from idtrail.errors import FitError, InputError
from idtrail.modeling.columns import as_flags, as_text, require_column
from idtrail.modeling.misclassification.fitting import fit_misclassification
from idtrail.modeling.spec import ModelSpec
from idtrail.progress import progress

_HELD_OUT = "(held out)"


def cross_validate(
    table: pl.DataFrame, spec: ModelSpec, folds: pl.Series, *, borrowed: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Refit with each fold held out, and give the forecasts for `score`. A null fold is never held out.

    The folds' name is the scheme's. Rows that `spec` holds out stay hidden throughout, and are not scored.
    """
    if spec.holdout is not None:
        hidden = as_flags(require_column(table, spec.holdout, "the hold-out flags"))
        folds = folds.set(hidden, None)
    else:
        hidden = pl.repeat(False, table.height, eager=True)
    verified = as_text(require_column(table, spec.verified, "the verified names")).is_not_null()
    names = folds.filter(verified).drop_nulls().unique().sort()
    if names.is_empty():
        raise InputError(f'No verified record is held out under "{folds.name}". Choose another column.')
    forecasts = []
    with progress("Cross-validating", len(names), "folds") as advance:
        for name in names:
            held_out = folds.eq_missing(name)
            flagged = table.with_columns((held_out | hidden).alias(_HELD_OUT))
            fit = fit_misclassification(flagged, replace(spec, holdout=_HELD_OUT), borrowed=borrowed)
            if problem := fit.summary["problem"]:
                raise FitError(f"The fit without fold {name} did not converge. {problem} Try more draws.")
            forecasts.append(fit.forecasts.filter(held_out.gather(fit.forecasts["row"])))
            advance(1)
    return pl.concat(forecasts).with_columns(scheme=pl.lit(folds.name))


def folds_by(table: pl.DataFrame, column: str, folds: int = 5, seed: int = 0) -> pl.Series:
    """Folds that keep each value's rows together. A value's fold stays put as the table grows."""
    groups = as_text(require_column(table, column, "the folds"))
    names = groups.drop_nulls().unique().sort()
    numbers = [xxhash.xxh3_64_intdigest(name.encode(), seed) % folds for name in names]
    return groups.replace_strict(names, numbers, default=None, return_dtype=pl.Int64).alias(f"by {column}")


def split_by(table: pl.DataFrame, column: str, folds: int = 5, seed: int = 0) -> pl.Series:
    """Each value as a fold of its own where there are no more than `folds`, and otherwise `folds_by`."""
    groups = as_text(require_column(table, column, "the folds"))
    if groups.drop_nulls().n_unique() > folds:
        return folds_by(table, column, folds, seed)
    return (groups.rank("dense").cast(pl.Int64) - 1).alias(f"by {column}")


def latest_fold(table: pl.DataFrame, column: str, share: float = 0.2) -> pl.Series:
    """One fold of the latest rows by a date, year or ISO text: about `share` of them, with ties together."""
    times = require_column(table, column, "the times")
    if times.dtype == pl.String and not as_text(times).drop_nulls().str.contains(r"^\d{4}(-|$)").all():
        raise InputError(f'Column "{column}" must hold dates, numbers, or text that starts as 2024-12-31 does.')
    is_late = times.rank("max") > (1 - share) * times.count()
    return pl.select(pl.when(is_late).then(0).alias(f"latest by {column}")).to_series()
