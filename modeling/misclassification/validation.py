"""Cross-validation that refits without each fold."""

from dataclasses import replace

import polars as pl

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
