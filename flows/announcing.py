"""Telling Prefect how a run went: an artifact for people, and events for automations."""

import re

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from idtrail.digest import digest
from idtrail.errors import IdtrailError
from idtrail.flows.deployments import resource_id, suffixed
from idtrail.settings.operations import Operations
from idtrail.steps.outcome import Run
from idtrail.steps.status import read_status
from idtrail.steps.status_text import HEADINGS, cells, headline
from idtrail.workspace import Workspace


def announce(workspace: Workspace, run: Run) -> None:
    rows, name = read_status(workspace), workspace.settings.operations.name
    table = [HEADINGS, *map(cells, rows)]
    lines = [f"| {' | '.join(map(as_text, line))} |" for line in table]
    lines.insert(1, "|---" * len(HEADINGS) + "|")
    for line in table[1:]:
        get_run_logger().info("%s", ", ".join(filter(None, line)))
    paragraphs = [as_text(headline(rows)), "\n".join(lines), *map(as_text, run.general_problems)]
    create_markdown_artifact("\n\n".join(paragraphs), key=suffixed("idtrail-status", name))

    whole = {"prefect.resource.id": resource_id(name)}
    done = {(refit.study, refit.region, refit.status) for refit in run.refits}
    for row in rows:
        key = row.study, row.region
        region = {
            "prefect.resource.id": f"idtrail.region.{digest([name, *key])}",
            "prefect.resource.name": f"{row.study} in {row.region}",
            "idtrail.study": row.study,
            "idtrail.region": row.region,
        }
        happened = {
            "fitted": (*key, "fitted") in done,
            "failed": (*key, "failed") in done,
            "stale": row.is_stale and not row.is_ok,
        }
        for event in filter(happened.get, happened):
            related = [whole | {"prefect.resource.role": "workspace"}]
            emit_event(f"idtrail.region.{event}", region, related=related, payload=row.plain())
    emit_event(f"idtrail.run.{'failed' if run.problems else 'succeeded'}", whole, payload={"problems": run.problems})


def announce_failure(folder: str, problem: str) -> None:
    """Of a run that was stopped. Its workspace may be missing, or its settings unreadable."""
    try:
        announce(Workspace.open(folder), Run(problem=problem))
    except IdtrailError, OSError:
        name = Operations().name
        create_markdown_artifact(as_text(problem), key=suffixed("idtrail-status", name))
        emit_event("idtrail.run.failed", {"prefect.resource.id": resource_id(name)}, payload={"problems": [problem]})


def as_text(text: str) -> str:
    """Markdown that shows as this text, on one line. A dot or colon is escaped only where it could make a link."""
    return re.sub(r"[\\`*_\[\]<>|#~!&$@]|:(?=/)|(?<=www)\.", r"\\\g<0>", " ".join(text.split()))
