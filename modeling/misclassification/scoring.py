"""Scores of out-of-sample predictions, from the rows that `forecasts.forecast` gives."""

import polars as pl

from idtrail.modeling.inference.pareto import MAX_PARETO_K

_CONFIDENCE_BINS = 10
# Most reports are nearly certain, so the bins of doubt are narrow near zero.
_DOUBT_EDGES = (0.003, 0.01, 0.03, 0.1, 0.3, 0.7)

_records = pl.col("records") * pl.col("is_scored")


def score(*forecasts: pl.DataFrame) -> pl.DataFrame:
    """A row for each scheme and predictor, the model first. A rate with no records, or an infinite loss, is null."""
    hit, sampled, loss, gap = pl.col("is_hit"), pl.col("probability"), pl.col("loss"), pl.col("gap")
    among = {"accuracy": pl.lit(True), "correction": pl.col("is_wrong"), "retention": pl.col("is_right")}
    bin_ = (pl.col("confidence") * _CONFIDENCE_BINS).floor().clip(upper_bound=_CONFIDENCE_BINS - 1)
    table = (
        pl.concat(forecasts)
        .with_columns(loss=pl.when("is_scored").then(-sampled.log()).otherwise(0))
        .with_columns(
            gap=loss - loss.first().over("scheme", "row"),
            miscalibration=_mean(hit - pl.col("confidence")).over("scheme", "predictor", bin_).abs().fill_nan(0),
        )
        .group_by("predictor", "scheme", maintain_order=True)
        .agg(
            records=_records.sum().cast(pl.Int64),
            wrong_reports=(_records * pl.col("is_wrong")).sum().cast(pl.Int64),
            **{name: _mean(hit, rows) for name, rows in among.items()},
            **{f"sampled_{name}": _mean(sampled, rows) for name, rows in among.items()},
            log_loss=_mean(loss),
            log_loss_gap=_mean(gap),
            log_loss_gap_se=(_mean((gap - _mean(gap)) ** 2) / (_records.sum() - 1)).sqrt(),
            calibration_error=_mean(pl.col("miscalibration")),
            unscored_records=(pl.col("records") - _records).sum().cast(pl.Int64),
            high_pareto_k_records=(_records * (pl.col("pareto_k") > MAX_PARETO_K)).sum().cast(pl.Int64),
        )
    )
    return table.with_columns(pl.when(pl.col(pl.Float64).is_finite()).then(pl.col(pl.Float64)))


def reliability(forecasts: pl.DataFrame) -> pl.DataFrame:
    """The share of reports that were wrong, beside the share predicted, in bins of the prediction."""
    upper = pl.coalesce(*(pl.when(pl.col("doubt") <= edge).then(edge) for edge in _DOUBT_EDGES), 1.0)
    return (
        forecasts.filter("is_scored")
        .group_by("predictor", doubt_up_to=upper)
        .agg(
            records=_records.sum().cast(pl.Int64), predicted=_mean(pl.col("doubt")), observed=_mean(pl.col("is_wrong"))
        )
        .sort("predictor", "doubt_up_to")
    )


def _mean(values: pl.Expr, rows: pl.Expr | None = None) -> pl.Expr:
    weights = _records if rows is None else _records * rows
    return (values * weights).sum() / weights.sum()
