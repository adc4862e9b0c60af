"""The one definition of the deployments, behind prefect.yaml, `idtrail deployments` and `idtrail serve`."""

from typing import Any

import yaml

from idtrail.errors import WorkspaceError
from idtrail.flows import NO_TELEMETRY
from idtrail.settings.operations import Operations

WORK_POOL = "idtrail"
REFIT_REQUESTED = "idtrail.refit.requested"
FROM_ENVIRONMENT = "{{ $IDTRAIL_WORKSPACE }}"
# A worker has imported Prefect before it loads a flow, so its runs are told these from outside.
RUN_ENVIRONMENT = NO_TELEMETRY | {"PREFECT_LOGGING_EXTRA_LOGGERS": "idtrail"}


def deployments(workspace: str, operations: Operations) -> list[dict[str, Any]]:
    """A schedule has a slug and no `active`, so deploying again neither doubles it nor undoes a pause."""

    def deployment(name: str, flow: str, description: str, **parameters: object) -> dict[str, Any]:
        return {
            "name": suffixed(name, operations.name),
            "entrypoint": f"idtrail.flows.refresh.{flow}",
            "description": description,
            "parameters": {"workspace": workspace, **parameters},
        }

    def schedule(cron: str) -> dict[str, Any]:
        return {"schedules": [{"slug": "main", "cron": cron, "timezone": operations.timezone}]}

    on_request = {
        "type": "event",
        "expect": [REFIT_REQUESTED],
        "match": {"prefect.resource.id": resource_id(operations.name)},
        "parameters": {key: f"{{{{ event.payload.get('{key}', '') }}}}" for key in ("study", "region")},
    }
    return [
        deployment("nightly", "refresh", "Pull, link, score, refit the regions that are due, and publish.")
        | schedule(operations.refresh_cron),
        deployment("reconciliation", "refresh", "A refresh that also looks for silent changes.", reconcile=True)
        | schedule(operations.reconcile_cron),
        deployment("region", "refit", "Refit one region, if it is due.") | {"triggers": [on_request]},
    ]


def prefect_yaml(workspace: str = FROM_ENVIRONMENT, operations: Operations | None = None) -> str:
    if "{{" in workspace and workspace != FROM_ENVIRONMENT:
        raise WorkspaceError(f"Prefect would take the braces in {workspace} for a template. Rename the folder.")
    listed = [
        each | {"work_pool": {"name": WORK_POOL, "job_variables": {"env": dict(RUN_ENVIRONMENT)}}}
        for each in deployments(workspace, operations or Operations())
    ]
    # The flows are imported from the installed package, so there is no code to pull.
    document = yaml.safe_dump({"name": "idtrail", "pull": [], "deployments": listed}, sort_keys=False, width=120)
    return f"# Written by `idtrail deployments`. See docs/operations.md.\n{document}"


def suffixed(text: str, name: str) -> str:
    return f"{text}-{name}" if name else text


def resource_id(name: str) -> str:
    return suffixed("idtrail.workspace", name)
