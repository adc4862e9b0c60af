"""Storing files in a workspace, and publishing."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from idtrail.digest import digest
from idtrail.errors import InputError
from idtrail.ingest.files import ImportAs, find_units, read_unit, source_id
from idtrail.ingest.own_tables.scores import Classifier
from idtrail.steps.link_inputs import input_files
from idtrail.steps.publishing import commit_and_publish
from idtrail.steps.querying import query
from idtrail.store.kinds import SOURCES
from idtrail.store.reading import read_stored
from idtrail.store.tombstones import Tombstones
from idtrail.store.transaction import transaction
from idtrail.workspace import SETTINGS_FILE, Workspace, example_settings


@dataclass(frozen=True)
class Imported:
    path: Path
    # None if the same file had been imported before, and so was not read again.
    format: str | None = None
    rows_kept: int = 0
    rejected: dict[str, int] = field(default_factory=dict)


def import_files(
    paths: Iterable[str | Path] | str | Path,
    workspace: Workspace | str | Path = ".",
    *,
    import_as: ImportAs = None,
    classifier: str | None = None,
    classifier_version: str | None = None,
    trained_on: str | Path | None = None,
) -> list[Imported]:
    """Store files, archives or folders and publish, making the workspace if need be.

    All are stored or none is: if one cannot be read, the workspace stays as it was. The last three
    arguments describe scores: whose they are, and a table of the records that the classifier was trained on.
    """
    if import_as not in (None, "reports", "scores", "verdicts"):
        raise InputError(
            f'Cannot import as "{import_as}". Use "reports", "scores", "verdicts" or nothing to go by the content.'
        )
    if import_as != "scores" and (classifier or classifier_version or trained_on):
        raise InputError("A classifier, its version and its training records describe scores. Add --as scores.")
    stated = Classifier.stated(classifier, classifier_version, trained_on)
    files = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    with _opened_or_made(workspace) as opened:
        input_files(opened)
        with opened.waiting_for("import"), transaction(opened) as staged:
            known = set(read_stored(opened, SOURCES).collect()["source_id"])
            results, tombstones = [], Tombstones(opened)
            for unit in [unit for path in files for unit in find_units(path)]:
                checksum = source_id(unit, import_as, stated)
                if import_as == "verdicts":
                    # Whether a row can be used depends on the records and names that are stored by now.
                    checksum = digest([checksum, opened.manifest().revision])
                if checksum in known:
                    results.append(Imported(unit.path))
                    continue
                known.add(checksum)
                intake = read_unit(
                    unit,
                    import_as,
                    stated,
                    checksum,
                    staged,
                    tombstones,
                    lambda sql, params: query(sql, opened, params),
                )
                results.append(Imported(unit.path, intake.format, intake.rows_kept, dict(intake.rejected)))
            commit_and_publish(staged)
    return results


@contextmanager
def _opened_or_made(workspace: Workspace | str | Path) -> Iterator[Workspace]:
    """A workspace made here has no study yet, and is removed again if the import fails."""
    if isinstance(workspace, Workspace) or (Path(workspace) / SETTINGS_FILE).exists():
        yield Workspace.open(workspace)
        return
    root = Path(workspace).resolve()
    ours = [path for path in (*reversed(root.parents), root, root / "store") if not path.exists()][:1]
    lines = example_settings().splitlines()
    made = Workspace.create(root, "\n".join(line if line[:1] in ("", "#") else f"# {line}" for line in lines) + "\n")
    try:
        yield made
    except BaseException:
        if not made.manifest().batches:
            made.settings_path.unlink()
            for path in ours:
                shutil.rmtree(path)
        raise
