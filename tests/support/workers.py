"""What the child processes of the crash tests do."""

from idtrail.ingest import mirror
from idtrail.steps.publishing import publish
from idtrail.steps.pulling import pull
from idtrail.store import compaction


def refresh_repeatedly(workspace, publish_first):
    """Commit and compact often, so that a kill is likely to land in one."""
    mirror.CHECKPOINT_ROWS, compaction.FAN_IN = 2, 2
    if publish_first:
        publish(workspace)
    while True:
        pull(workspace)
        publish(workspace)
