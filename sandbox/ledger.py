"""The simulated iNaturalist's own bookkeeping: what each edit does to a record."""

from datetime import datetime
from itertools import count

from idtrail.sandbox import community
from idtrail.sandbox.documents import observation_json
from idtrail.sandbox.index import Index
from idtrail.sandbox.records import Identification, Observation, User
from idtrail.sandbox.taxonomy import Taxon, Taxonomy


class Ledger:
    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy
        self.observations: dict[int, Observation] = {}  # deleted ones too
        self._identification_ids = count(500_000_001)
        self._taxon_change_ids = count(1)
        self._index = Index()
        self._unindexed: set[int] = set()

    def index(self) -> Index:
        """The search index. Records are rendered only here, so a world that is never served is quick."""
        while self._unindexed:
            observation = self.observations[self._unindexed.pop()]
            if observation.is_deleted:
                self._index.remove(observation.id)
            else:
                self._index.put(observation_json(observation, self.taxonomy))
        return self._index

    def surviving(self) -> list[Observation]:
        return [each for each in self.observations.values() if not each.is_deleted]

    def save(self, observation: Observation, at: datetime | None) -> None:
        """Take in an edit. Without a time it leaves `updated_at` alone, as account-wide changes do."""
        observation.updated_at = at or observation.updated_at
        community.decide(observation, self.taxonomy)
        self.observations[observation.id] = observation
        self._unindexed.add(observation.id)

    def identify(
        self,
        observation: Observation,
        user: User,
        taxon: Taxon,
        at: datetime,
        *,
        objects: bool = False,
        is_from_vision: bool = False,
    ) -> Identification:
        """Add an identification. `objects` makes a coarser one count against the displayed taxon."""
        previous = observation.taxon
        identification = self._append(observation, user, taxon, at)
        identification.is_from_vision = is_from_vision
        identification.previous_taxon = previous or taxon
        if previous:
            is_coarser = taxon is not previous and taxon.contains(previous)
            identification.disagreement = taxon.conflicts_with(previous) or (objects and is_coarser)
        observation.truth.first_identification = observation.truth.first_identification or identification
        self.save(observation, at)
        return identification

    def withdraw(self, observation: Observation, identification: Identification, at: datetime) -> None:
        identification.is_current = False
        self.save(observation, at)

    def hide(self, observation: Observation, identification: Identification, at: datetime) -> None:
        identification.is_hidden = True
        self.save(observation, at)

    def delete(self, observation: Observation, identification: Identification, at: datetime) -> None:
        """Remove an identification without trace. Its author's previous one becomes current again."""
        observation.identifications.remove(identification)
        earlier = [each for each in observation.identifications if each.user is identification.user]
        if identification.is_current and earlier:
            earlier[-1].is_current = True
        self.save(observation, at)

    def swap(self, old: Taxon, name: str, at: datetime) -> Taxon:
        """Replace current identifications of a taxon in their authors' names. Withdrawn ones stay on it."""
        new = self.taxonomy.swap(old, name)
        change_id = next(self._taxon_change_ids)
        for observation in self.surviving():
            retired = [each for each in observation.identifications if not each.taxon.is_active]
            moving = [e for e in retired if e.is_current and not e.is_hidden and old.contains(e.taxon)]
            for each in moving:
                generated = self._append(observation, each.user, self.taxonomy.today(each.taxon), at)
                generated.taxon_change_id = change_id
                generated.disagreement = bool(each.disagreement)
                generated.previous_taxon = each.previous_taxon and self.taxonomy.today(each.previous_taxon)
            if retired:
                self.save(observation, at if moving else None)
        return new

    def _append(self, observation: Observation, user: User, taxon: Taxon, at: datetime) -> Identification:
        if replaced := observation.current_of(user):
            replaced.is_current = False
        identification = Identification(next(self._identification_ids), user, taxon, at)
        observation.identifications.append(identification)
        return identification
