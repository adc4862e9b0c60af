"""Models: tables in, tables out. Names load on first use, so importing the package costs nothing."""

from typing import TYPE_CHECKING

from idtrail.lazy import lazy_names
from idtrail.modeling.spec import MODELS, PAPER_MODELS, POOLED_MODELS, PRIORS, REGIMES, ModelSpec

if TYPE_CHECKING:
    from idtrail.modeling.folds import folds_by, latest_fold, split_by
    from idtrail.modeling.formula import formula_columns
    from idtrail.modeling.misclassification.borrowing import borrowed_shift, lend
    from idtrail.modeling.misclassification.calibration import Calibration, calibrate
    from idtrail.modeling.misclassification.comparison import compare
    from idtrail.modeling.misclassification.fitting import compile_models, fit_misclassification
    from idtrail.modeling.misclassification.results import Fit
    from idtrail.modeling.misclassification.scoring import reliability, score
    from idtrail.modeling.misclassification.shares import predict_shares
    from idtrail.modeling.misclassification.simulator import simulate_records
    from idtrail.modeling.misclassification.validation import cross_validate
    from idtrail.modeling.replicates import local_workers, run_replicates
    from idtrail.modeling.version import engine_version

__all__ = [
    "MODELS",
    "PAPER_MODELS",
    "POOLED_MODELS",
    "PRIORS",
    "REGIMES",
    "Calibration",
    "Fit",
    "ModelSpec",
    "borrowed_shift",
    "calibrate",
    "compare",
    "compile_models",
    "cross_validate",
    "engine_version",
    "fit_misclassification",
    "folds_by",
    "formula_columns",
    "latest_fold",
    "lend",
    "local_workers",
    "predict_shares",
    "reliability",
    "run_replicates",
    "score",
    "simulate_records",
    "split_by",
]

_HOMES = {
    "Calibration": "misclassification.calibration",
    "Fit": "misclassification.results",
    "borrowed_shift": "misclassification.borrowing",
    "calibrate": "misclassification.calibration",
    "compare": "misclassification.comparison",
    "compile_models": "misclassification.fitting",
    "cross_validate": "misclassification.validation",
    "engine_version": "version",
    "fit_misclassification": "misclassification.fitting",
    "folds_by": "folds",
    "formula_columns": "formula",
    "latest_fold": "folds",
    "lend": "misclassification.borrowing",
    "local_workers": "replicates",
    "predict_shares": "misclassification.shares",
    "reliability": "misclassification.scoring",
    "run_replicates": "replicates",
    "score": "misclassification.scoring",
    "simulate_records": "misclassification.simulator",
    "split_by": "folds",
}

__getattr__ = lazy_names(__name__, _HOMES)
