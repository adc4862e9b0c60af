"""Models: tables in, tables out. Names load on first use, so importing the package costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

from idtrail.modeling.spec import MODELS, PRIORS, ModelSpec

if TYPE_CHECKING:
    from idtrail.modeling.formula import formula_columns
    from idtrail.modeling.misclassification.fitting import compile_models, fit_misclassification
    from idtrail.modeling.misclassification.results import Fit
    from idtrail.modeling.version import engine_version

__all__ = [
    "MODELS",
    "PRIORS",
    "Fit",
    "ModelSpec",
    "compile_models",
    "engine_version",
    "fit_misclassification",
    "formula_columns",
]

_HOMES = {
    "Fit": "misclassification.results",
    "compile_models": "misclassification.fitting",
    "engine_version": "version",
    "fit_misclassification": "misclassification.fitting",
    "formula_columns": "formula",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
