"""Prefect flows: wiring only. The work is in `idtrail.steps`."""

import os

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}

# Prefect reads these when it is first imported. A value that the user has set stands.
os.environ.update(NO_TELEMETRY | {name: os.environ[name] for name in NO_TELEMETRY if name in os.environ})
