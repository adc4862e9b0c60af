"""A workspace: the folder that holds settings, stored facts, fits and the published database."""

import errno
import logging
import os
import re
import secrets
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import msgspec
from filelock import FileLock, Timeout

from idtrail.errors import WorkspaceError
from idtrail.files import move_durably, replacing
from idtrail.store.journal import Journal
from idtrail.store.manifest import RESTORE, Manifest, read_manifest, write_manifest

if TYPE_CHECKING:
    from idtrail.settings import Settings

SETTINGS_FILE = "idtrail.toml"

type Job = Literal["commit", "import", "pull", "publish", "run", "score", "serve"]


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, folder: str | Path | Workspace = ".") -> Workspace:
        """The workspace in a folder. Settings are read when first used, and then stay as read."""
        if isinstance(folder, Workspace):
            return folder
        workspace = cls(Path(folder).resolve())
        if not workspace.settings_path.is_file():
            raise WorkspaceError(
                f"{workspace.root} is not a workspace: it has no {SETTINGS_FILE}. "
                "Name one with -w, or make one with `idtrail init`."
            )
        workspace.manifest()
        return workspace

    @classmethod
    def create(cls, folder: str | Path = ".", settings: str | None = None) -> Self:
        """Make a workspace with the given settings, by default a commented example: the gull study."""
        workspace = cls(Path(folder).resolve())
        if workspace.settings_path.exists():
            raise WorkspaceError(f"{workspace.settings_path} already exists. Edit it, or name another folder.")
        workspace.root.mkdir(parents=True, exist_ok=True)
        with replacing(workspace.settings_path) as partial:
            partial.write_text(example_settings() if settings is None else settings, encoding="utf-8")
        workspace._prepare()
        return workspace

    @property
    def settings_path(self) -> Path:
        return self.root / SETTINGS_FILE

    @property
    def database_path(self) -> Path:
        """The database that analysts open."""
        return self.root / "idtrail.duckdb"

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def own_database_path(self) -> Path:
        """idtrail's copy of the database, which no analyst's connection can lock."""
        return self.store / "database" / "current.duckdb"

    @property
    def batches(self) -> Path:
        return self.store / "batches"

    @property
    def fits(self) -> Path:
        return self.root / "fits"

    @property
    def pins(self) -> Path:
        return self.root / "pins"

    @property
    def report_path(self) -> Path:
        return self.root / "report" / "index.html"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @cached_property
    def settings(self) -> Settings:
        from idtrail.settings import load_settings

        return load_settings(self.settings_path)

    def study_regions(self) -> list[tuple[str, str]]:
        return [(name, region) for name, study in self.settings.studies.items() for region in study.regions]

    def manifest(self) -> Manifest:
        path = self.store / "manifest.json"
        try:
            manifest = read_manifest(path)
        except FileNotFoundError:
            if any(self.batches.glob("*.parquet")):
                raise WorkspaceError(f"{path} is missing, though there are stored batches. {RESTORE}") from None
            return Manifest()
        # A fit whose folder has been removed is as if never made, so that its region is due again.
        held = {None, *(folder.name for folder in self.fits.glob("*"))}
        manifest.fits = [fit for fit in manifest.fits if fit.fit_id in held]
        manifest.attempts = [attempt for attempt in manifest.attempts if attempt.fit_id in held]
        return manifest

    def journal(self) -> Journal:
        """One that is lost or damaged reads as if nothing had run, and the next run writes it afresh."""
        try:
            return msgspec.json.decode((self.store / "journal.json").read_bytes(), type=Journal)
        except FileNotFoundError, msgspec.DecodeError:
            return Journal()

    @contextmanager
    def noting(self) -> Iterator[Journal]:
        """Yield the journal to edit. It is written on a clean exit."""
        with self.lock("commit"):
            journal = self.journal()
            yield journal
            with replacing(self.store / "journal.json") as partial:
                partial.write_bytes(msgspec.json.encode(journal))

    def pseudonym_key(self) -> bytes:
        self._prepare()
        path = self.store / "pseudonym.key"
        if not path.exists():
            raise WorkspaceError(f"{path} is missing, so observers could not be recognised. Restore it from a copy.")
        return path.read_bytes()

    def lock(self, job: Job) -> FileLock:
        """A lock that dies with its process. Only `commit` guards data; the rest stop work being doubled."""
        return FileLock(self.store / "locks" / job)

    @contextmanager
    def waiting_for(self, job: Job) -> Iterator[None]:
        """Hold a lock, saying so if it has to be waited for."""
        lock = self.lock(job)
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            logging.getLogger("idtrail").info("Waiting for the %s that is under way.", job)
            held = lock.acquire()
        with held:
            yield

    @contextmanager
    def committing(self) -> Iterator[Manifest]:
        """Yield the manifest to edit. It is written, and what it no longer names removed, on a clean exit."""
        self._prepare()
        with self.lock("commit"):
            manifest = self._whole_manifest()
            yield manifest
            write_manifest(manifest, self.store / "manifest.json")
            self._sweep(manifest)

    def sweep(self) -> None:
        """Remove what a commit superseded, if it was killed before it could."""
        with self.lock("commit"):
            self._sweep(self._whole_manifest())

    def _whole_manifest(self) -> Manifest:
        """One from another time would have the sweep remove the batches that took the missing ones' place."""
        manifest = self.manifest()
        if missing := {batch.file for batch in manifest.batches} - {file.name for file in self.batches.glob("*")}:
            raise WorkspaceError(f"The manifest names {self.batches / min(missing)}, which is missing. {RESTORE}")
        return manifest

    def _sweep(self, manifest: Manifest) -> None:
        for abandoned in self.store.glob(".*.partial.*"):
            abandoned.unlink()
        for batch in _unnamed(self.batches, {batch.file for batch in manifest.batches}):
            batch.unlink()
        for folder in _unnamed(self.fits, {fit.fit_id for fit in manifest.fits}):
            # Ours is moved first, so that a kill leaves no part of it here.
            if _is_fit(folder):
                move_durably(folder, doomed := self.store / "scratch" / uuid.uuid4().hex)
                shutil.rmtree(doomed)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on the workspace's own disk for work in progress. Those of dead processes are cleared."""
        parent = self.store / "scratch"
        folder = parent / uuid.uuid4().hex
        in_use = FileLock(folder / "in-use")
        with self.lock("commit"):
            for other in parent.glob("*/"):
                with suppress(Timeout), FileLock(other / "in-use", blocking=False):
                    shutil.rmtree(other, ignore_errors=True)
            in_use.acquire()
        try:
            yield folder
        except Exception as error:
            # Polars, DuckDB and HDF5 each wrap a failed write in an error of their own.
            for cause in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
                if cause in str(error):
                    raise WorkspaceError(
                        f"{self.root} could not be written to: {cause}. Nothing stored was lost. "
                        "Make room, and run again."
                    ) from error
            raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            in_use.release()

    def _prepare(self) -> None:
        """Give a folder that holds only settings its key and its manifest."""
        path = self.store / "manifest.json"
        if path.exists():
            return
        with self.lock("commit"):
            manifest = self.manifest()
            if not path.exists():
                with replacing(self.store / "pseudonym.key") as partial:
                    partial.touch(mode=0o640)
                    partial.write_bytes(secrets.token_bytes(32))
                write_manifest(manifest, path)


def example_settings() -> str:
    return resources.files("idtrail").joinpath("template.toml").read_text(encoding="utf-8")


def _is_fit(folder: Path) -> bool:
    """A user's own folder, or their copy of a fit, may have a name like a fit's."""
    try:
        return msgspec.json.decode((folder / "inputs.json").read_bytes(), type=dict).get("fit_id") == folder.name
    except OSError, msgspec.DecodeError:
        return False


def _unnamed(folder: Path, names: set[str] | set[str | None]) -> list[Path]:
    """Superseded entries, and those of a commit that died."""
    ours = re.compile(r"[\w-]+-[0-9a-f]{12}(\.parquet)?")
    return [entry for entry in folder.glob("*") if entry.name not in names and ours.fullmatch(entry.name)]
