"""A run from start to end: it waits its turn, and leaves word of how it went."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from idtrail.errors import IdtrailError, explain
from idtrail.steps.outcome import Run
from idtrail.steps.publishing import publish_status
from idtrail.steps.status import read_status
from idtrail.store.journal import EndedRun
from idtrail.workspace import Workspace


@contextmanager
def running(workspace: Workspace, *, is_partial: bool = False) -> Iterator[Run]:
    """Yield the outcome to fill in. New fits and the status are published at the end, also after an error.

    A run that is only of some regions does not, by succeeding, hide how the last whole one went.
    """
    with workspace.waiting_for("run"):
        run, started = Run(), datetime.now(UTC)
        with workspace.noting() as journal:
            journal.note_kill()
            journal.running_since = started
        try:
            yield run
            ended = EndedRun(started, "failed" if run.problems else "succeeded", " ".join(run.general_problems) or None)
            kept = journal.last_run if is_partial and not run.general_problems else None
            run.was_rebuilt |= _publish(workspace, kept or ended)
            _note(workspace, kept or ended)
        except Exception as error:
            ended = EndedRun(started, "failed", explain(error))
            # What stopped the run, such as a full disk, may stop these too. It is the error to raise.
            with suppress(IdtrailError, OSError):
                _note(workspace, ended)
                _publish(workspace, ended)
            raise


def _publish(workspace: Workspace, ended: EndedRun) -> bool:
    journal = workspace.journal()
    journal.last_run, journal.running_since = ended, None
    return publish_status(workspace, read_status(workspace, journal))


def _note(workspace: Workspace, ended: EndedRun) -> None:
    with workspace.noting() as journal:
        journal.last_run, journal.running_since = ended, None
