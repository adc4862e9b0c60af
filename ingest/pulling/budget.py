"""A day's allowance of requests or bytes, shared by every region and remembered across restarts."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from idtrail.errors import ServiceError
from idtrail.workspace import Workspace


class BudgetSpentError(ServiceError):
    """Today's allowance is used up. Nothing is wrong: the next pull goes on from here."""


@dataclass(frozen=True)
class Budget:
    """Each unit spent appends one byte to the day's file, which survives a kill with no locking or parsing."""

    folder: Path
    per_day: int
    # What the message calls the allowance, if it is not one of requests.
    called: str | None = None

    @property
    def spent(self) -> int:
        return self._today.stat().st_size if self._today.exists() else 0

    def check(self) -> None:
        if self.spent >= self.per_day:
            allowance = self.called or f"{self.per_day:,} iNaturalist requests"
            raise BudgetSpentError(f"Today's {allowance} are spent. The next run after 00:00 UTC goes on from here.")

    def spend(self, units: int = 1) -> None:
        today = self._today
        if not today.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            for earlier in self.folder.iterdir():
                earlier.unlink()
        with today.open("ab") as tally:
            tally.write(b"." * units)

    @property
    def _today(self) -> Path:
        return self.folder / datetime.now(UTC).date().isoformat()


def request_budget(workspace: Workspace) -> Budget:
    return Budget(workspace.store / "requests", workspace.settings.services.inaturalist.requests_per_day)
