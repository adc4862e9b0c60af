"""How the latest runs went. `status` is read from this; losing it loses no record, cursor or fit."""

from datetime import datetime
from typing import Literal

import msgspec

from idtrail.settings.studies import MAIN, Analysis

type RefitStatus = Literal["fitted", "unchanged", "not due", "too few records", "waiting", "paused", "failed"]
type RunOutcome = Literal["succeeded", "failed", "killed"]


class Refit(msgspec.Struct, frozen=True):
    """What was done about a study's fit in a region, and why."""

    study: str
    region: str
    status: RefitStatus
    detail: str = ""
    fit_id: str | None = None
    analysis: Analysis = MAIN

    @property
    def subject(self) -> str:
        return f"{self.study} in {self.region}" + f", {self.analysis}" * (self.analysis != MAIN)


class RegionNotes(msgspec.Struct):
    # When the latest pull that went through began.
    pulled_at: datetime | None = None
    rows_expected: int | None = None
    rows_received: int | None = None
    pull_problem: str | None = None
    # Whether that problem was the region's own, which keeps it from being refitted.
    is_held_back: bool = False
    refits: dict[Analysis, Refit] = {}
    checked_at: datetime | None = None
    # When the runs that have found it still waiting for a pull began to.
    waiting_since: datetime | None = None


class EndedRun(msgspec.Struct, frozen=True):
    started_at: datetime
    outcome: RunOutcome
    # What went wrong besides single regions.
    problem: str | None = None


class Journal(msgspec.Struct):
    studies: dict[str, dict[str, RegionNotes]] = {}
    last_run: EndedRun | None = None
    # Set by a run while it holds the run lock. With the lock free, that run was killed.
    running_since: datetime | None = None

    def of(self, study: str, region: str) -> RegionNotes:
        return self.studies.setdefault(study, {}).setdefault(region, RegionNotes())

    def note_kill(self) -> None:
        if self.running_since:
            self.last_run = EndedRun(self.running_since, "killed", "The last run was killed before it finished.")
            self.running_since = None
