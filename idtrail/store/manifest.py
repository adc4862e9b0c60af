"""The one file that says what a workspace holds. A fact exists once the manifest names its batch."""

from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from idtrail.errors import WorkspaceError
from idtrail.files import replacing
from idtrail.settings.studies import MAIN, Analysis

FORMAT_VERSION = 1
RESTORE = "Restore the whole workspace from a copy: its files belong together."


class Batch(msgspec.Struct, frozen=True):
    kind: str
    file: str
    rows: int


class Attempt(msgspec.Struct, frozen=True):
    """One try at one of a study's analyses in a region."""

    study: str
    region: str
    fingerprint: str
    # A digest of the fingerprint's other parts than the records, and of the settings that select those.
    settings: str
    made_at: datetime
    fit_id: str | None = None
    problem: str | None = None
    failed: bool = False
    # False if the same inputs might do better another time, as after an error in the sampler.
    is_final: bool = True
    analysis: Analysis = MAIN

    @property
    def key(self) -> tuple[str, str, Analysis]:
        return self.study, self.region, self.analysis


class Manifest(msgspec.Struct):
    format: int = FORMAT_VERSION
    batches: list[Batch] = []
    # Rises with every commit of facts that linking reads. Compaction leaves it alone.
    revision: int = 0
    # Where each pull has got to. They move in the same commit as the rows they account for.
    cursors: dict[str, Any] = {}
    # The latest attempt for each study, region and analysis, and the fits whose folders are kept, oldest first.
    attempts: list[Attempt] = []
    fits: list[Attempt] = []
    # What the published database was built from.
    database_id: str | None = None
    linked_from: str | None = None
    fitted_from: str | None = None
    refreshes: int = 0
    # How many tombstones there were at the last redaction, and whether a pull has since kept one from being made.
    applied_tombstones: int = 0
    is_redaction_put_off: bool = False

    def last_attempt(self, key: tuple[str, str, Analysis]) -> Attempt | None:
        return next((each for each in self.attempts if each.key == key), None)

    def good_fits(self) -> dict[tuple[str, str, Analysis], Attempt]:
        """The latest fit that passed the gates, by study, region and analysis."""
        return {fit.key: fit for fit in self.fits if not fit.failed}


class _Versioned(msgspec.Struct):
    format: int


def read_manifest(path: Path) -> Manifest:
    content = path.read_bytes()
    try:
        version = msgspec.json.decode(content, type=_Versioned).format
        if version > FORMAT_VERSION:
            raise WorkspaceError(
                f"{path} is in format {version}, and this idtrail reads up to format {FORMAT_VERSION}. Upgrade idtrail."
            )
        return msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise WorkspaceError(f"{path} is damaged ({error}). {RESTORE}") from error


def write_manifest(manifest: Manifest, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(manifest), indent=1))
