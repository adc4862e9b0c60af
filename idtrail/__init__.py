"""What citizen-science records were first reported as, and species models that allow for the mistakes.

Names load on first use, so that importing the package loads neither Prefect nor PyMC.
"""

from typing import TYPE_CHECKING

from idtrail.errors import IdtrailError
from idtrail.lazy import lazy_names

if TYPE_CHECKING:
    from idtrail.flows.launch import run
    from idtrail.flows.serving import serve
    from idtrail.steps.citing import cite
    from idtrail.steps.examining import doctor
    from idtrail.steps.forgetting import forget
    from idtrail.steps.histories import detection_histories
    from idtrail.steps.importing import import_files
    from idtrail.steps.outputs import export, report, review
    from idtrail.steps.pinning import pin
    from idtrail.steps.publishing import publish
    from idtrail.steps.pulling import pull
    from idtrail.steps.querying import query
    from idtrail.steps.rebuilding import rebuild
    from idtrail.steps.refitting import refit
    from idtrail.steps.scoring import score
    from idtrail.steps.status import read_status
    from idtrail.store.pins import list_pins
    from idtrail.workspace import Workspace

__all__ = [
    "IdtrailError",
    "Workspace",
    "cite",
    "detection_histories",
    "doctor",
    "export",
    "forget",
    "import_files",
    "list_pins",
    "pin",
    "publish",
    "pull",
    "query",
    "read_status",
    "rebuild",
    "refit",
    "report",
    "review",
    "run",
    "score",
    "serve",
]

_HOMES = {
    "Workspace": "workspace",
    "cite": "steps.citing",
    "detection_histories": "steps.histories",
    "doctor": "steps.examining",
    "export": "steps.outputs",
    "report": "steps.outputs",
    "review": "steps.outputs",
    "import_files": "steps.importing",
    "forget": "steps.forgetting",
    "list_pins": "store.pins",
    "pin": "steps.pinning",
    "rebuild": "steps.rebuilding",
    "publish": "steps.publishing",
    "pull": "steps.pulling",
    "query": "steps.querying",
    "refit": "steps.refitting",
    "run": "flows.launch",
    "read_status": "steps.status",
    "serve": "flows.serving",
    "score": "steps.scoring",
}

__getattr__ = lazy_names(__name__, _HOMES)
