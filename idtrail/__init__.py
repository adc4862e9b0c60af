"""What citizen-science records were first reported as, and species models that allow for the mistakes.

Names load on first use, so that importing the package loads neither Prefect nor PyMC.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from idtrail.errors import IdtrailError

if TYPE_CHECKING:
    from idtrail.flows.launch import run
    from idtrail.steps.importing import import_files
    from idtrail.steps.publishing import publish
    from idtrail.steps.pulling import pull
    from idtrail.steps.querying import query
    from idtrail.steps.refitting import refit
    from idtrail.workspace import Workspace

__all__ = ["IdtrailError", "Workspace", "import_files", "publish", "pull", "query", "refit", "run"]

_HOMES = {
    "Workspace": "workspace",
    "import_files": "steps.importing",
    "publish": "steps.publishing",
    "pull": "steps.pulling",
    "query": "steps.querying",
    "refit": "steps.refitting",
    "run": "flows.launch",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
