"""Erasing a person from everything stored."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from idtrail.errors import InputError
from idtrail.steps.link_inputs import input_files
from idtrail.steps.people import Finder
from idtrail.steps.publishing import publish
from idtrail.steps.redacting import follow_links, owes_erasure, photos_of, stored_parts
from idtrail.store.erasure import Erasure
from idtrail.store.kinds import OBSERVATIONS, OCCURRENCES, TOMBSTONES
from idtrail.store.manifest import Manifest
from idtrail.store.pseudonyms import Pseudonyms
from idtrail.store.reading import reading
from idtrail.store.tombstones import Tombstones
from idtrail.store.transaction import transaction
from idtrail.workspace import Workspace


@dataclass(frozen=True)
class Forgotten:
    # The keys of their records, which are stored nowhere once they are erased.
    record_ids: list[str]
    photos: int
    # On other people's records. They stay as votes.
    identifications: int
    notes: list[str]


def forget(
    who: str | int | Sequence[str | int],
    workspace: Workspace | str | Path = ".",
    *,
    even_if_absent: bool = False,
    confirm: Callable[[Forgotten], bool] = lambda _: True,
) -> Forgotten | None:
    """Erase a person for good, and keep them out of later pulls and imports.

    `who` is one or more of: an iNaturalist user id, a login, a name as in `recordedBy`, a pseudonym, and the
    address or `record_id` of one of their records. `confirm` is shown what would go. If it declines, nothing
    changes and None is returned.
    """
    workspace = Workspace.open(workspace)
    known_as = [str(each) for each in ([who] if isinstance(who, str | int) else who)]
    if not known_as:
        raise InputError("Nobody was named. Give a user id, a login, a name, a pseudonym or a record's address.")
    input_files(workspace)
    tombstones, found = _plan(workspace, known_as, even_if_absent=even_if_absent)
    if not confirm(found):
        return None
    with _alone(workspace):
        # From this commit on, any publish carries the erasure out.
        with workspace.waiting_for("pull"), transaction(workspace) as staged:
            staged.add(TOMBSTONES, tombstones.take_new())
            with staged.committing():
                pass
        publish(workspace)
        while owes_erasure(workspace.manifest()):
            with workspace.waiting_for("pull"):
                pass
            publish(workspace)
    return found


@contextmanager
def _alone(workspace: Workspace) -> Iterator[None]:
    """Work that has read the person's records could otherwise commit them again afterwards."""
    with ExitStack() as locks:
        for job in ("run", "score", "import"):
            locks.enter_context(workspace.waiting_for(job))
        yield


def _plan(workspace: Workspace, known_as: list[str], *, even_if_absent: bool) -> tuple[Tombstones, Forgotten]:
    # The lock keeps the batches from being merged while they are read.
    with workspace.lock("publish"), workspace.scratch() as scratch:
        manifest, tombstones = workspace.manifest(), Tombstones(workspace)
        with reading(workspace, manifest, scratch) as db:
            finder = Finder(db, Pseudonyms(workspace.pseudonym_key()), tombstones)
            person = finder.find(known_as, even_if_absent=even_if_absent)
        tombstones.add_people(person.accounts | person.names)
        tombstones.add("observation", person.observation_ids)
        follow_links(tombstones, workspace, manifest)
        erasure = Erasure(tombstones)
        records, identifications = _count(workspace, manifest, erasure)
        return tombstones, Forgotten(
            records, len(photos_of(workspace, manifest, erasure)), identifications, person.notes
        )


def _count(workspace: Workspace, manifest: Manifest, erasure: Erasure) -> tuple[list[str], int]:
    records: set[str] = set()
    identifications: set[int] = set()
    for rows in stored_parts(workspace, manifest, OCCURRENCES, erasure.reads):
        records.update(rows["record_id"].filter(erasure.is_theirs(rows)))
    for rows in stored_parts(workspace, manifest, OBSERVATIONS, erasure.reads):
        is_theirs = erasure.is_theirs(rows)
        records.update(f"inat:{each}" for each in rows["observation_id"].filter(is_theirs))
        votes = rows.filter(~is_theirs).select(pl.col("identifications").explode()).unnest("identifications")
        identifications.update(votes["identification_id"].filter(erasure.tombstones.is_erased(votes["identifier"])))
    return sorted(records), len(identifications)
