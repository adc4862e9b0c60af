"""What a fit must show before it is published."""

from collections.abc import Mapping
from typing import Any

import polars as pl

BASELINE = "smoothed counts"
STANDARD_ERRORS = 2
# The standard error knows only the wrong reports that were seen. Where there are none it is nearly zero, and any
# model that expects a few would fail. So a loss this small, summed over the records, is always taken for noise.
NOISE_NATS = 4


def gain_over_counts(evaluation: pl.DataFrame) -> dict[str, Any]:
    """By how much the model's out-of-sample log loss is below that of smoothed confusion counts."""
    row = evaluation.filter(predictor=BASELINE).row(0, named=True)
    return {"log_loss_gain": row["log_loss_gap"], "log_loss_gain_se": row["log_loss_gap_se"], "scored": row["records"]}


def objection(figures: Mapping[str, Any]) -> str | None:
    """Why a fit with this summary and gain may not be published, if it may not."""
    if not figures["converged"]:
        return str(figures["problem"])
    gain, error = figures["log_loss_gain"], figures["log_loss_gain_se"] or 0
    if gain is None:
        return "Its out-of-sample log loss is not finite."
    if -gain > max(STANDARD_ERRORS * error, NOISE_NATS / figures["scored"]):
        return f"Its out-of-sample log loss is {-gain:.3g} above that of smoothed counts (standard error {error:.2g})."
    return None
