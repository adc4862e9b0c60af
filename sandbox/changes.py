"""Single changes to a world. Each moves the clock on by a second and returns the id of what it changed.

Without an id a change picks a record that it applies to, within `region` if that is given.
"""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import count

from idtrail.errors import InputError
from idtrail.sandbox.geography import ELSEWHERE, REGIONS, Region, obscured
from idtrail.sandbox.occurrences import OPEN_LICENCES, occurrence_id
from idtrail.sandbox.past import Past
from idtrail.sandbox.records import Identification, Observation
from idtrail.sandbox.taxonomy import SPECIES_LEVEL

Where = Region | str | None  # a region, its name or its country code

_LATE_BY = timedelta(days=30)


class NothingToChangeError(InputError):
    """The world holds no record that the change applies to."""


class Changes(Past):
    def add_observation(
        self, *, region: Where = None, true_name: str | None = None, reported: str | None = None
    ) -> int:
        """Upload a dated, placed, photographed record with the observer's identification."""
        observation = self._crowd.sighting(self._next_id(), self._region(region), self._tick())
        if true_name:
            observation.truth.species = self.taxonomy.named(true_name)
        if reported:
            self._ledger.identify(observation, observation.observer, self.taxonomy.named(reported), self.now)
        else:
            self._crowd.report(observation, self.now)
        self._crowd.act_until(self.now)
        return observation.id

    def late_arrival(self, *, region: Where = None) -> int:
        """A record appears among old ids, last updated at least 30 days ago."""
        old = [each for each in self._ledger.observations.values() if each.created_at < self.now - 2 * _LATE_BY]
        neighbour = self._one_of(old, "observation older than 60 days")
        free_id = next(each for each in count(neighbour.id) if each not in self._ledger.observations)
        self._last_id = max(self._last_id, free_id)
        self._crowd.upload(free_id, self._region(region), neighbour.created_at)
        self._crowd.act_until(neighbour.created_at + _LATE_BY)
        self._tick()
        return free_id

    def identify(
        self,
        observation_id: int | None = None,
        name: str | None = None,
        *,
        by_observer: bool = False,
        disagreement: bool = False,
        region: Where = None,
    ) -> int:
        """Add an identification: `name`, or its author's fallible opinion.

        `disagreement` makes a coarser name an objection to the displayed taxon.
        """
        observation = self._pick(observation_id, region)
        if name:
            user = observation.observer if by_observer else self._crowd.identifier(observation)
            taxon = self.taxonomy.named(name)
            self._ledger.identify(observation, user, taxon, self._tick(), objects=disagreement)
        else:
            (self._crowd.report if by_observer else self._crowd.review)(observation, self._tick())
            self._crowd.act_until(self.now)
        return observation.id

    def withdraw(self, observation_id: int | None = None, *, by_observer: bool = False, region: Where = None) -> int:
        """Withdraw a current identification: anyone's, or the observer's."""
        observation, identification = self._pick_identification(
            observation_id, region, lambda o, i: i.is_current and (i.user is o.observer or not by_observer)
        )
        self._ledger.withdraw(observation, identification, self._tick())
        return observation.id

    def hide_identification(self, observation_id: int | None = None, *, region: Where = None) -> int:
        """A moderator hides another user's identification, never the record's first."""
        observation, identification = self._pick_identification(
            observation_id,
            region,
            lambda o, i: not i.is_hidden and i.user is not o.observer and i is not o.truth.first_identification,
        )
        self._ledger.hide(observation, identification, self._tick())
        return observation.id

    def delete_identification(
        self, observation_id: int | None = None, *, first_report: bool = False, region: Where = None
    ) -> int:
        """Delete any current identification, or the observer's first report."""

        def applies(observation: Observation, each: Identification) -> bool:
            is_report = each is observation.truth.first_identification and each.user is observation.observer
            return is_report if first_report else each.is_current

        observation, identification = self._pick_identification(observation_id, region, applies)
        self._ledger.delete(observation, identification, self._tick())
        return observation.id

    def delete_observation(self, observation_id: int | None = None, *, region: Where = None) -> int:
        observation = self._pick(observation_id, region)
        self._crowd.delete_observation(observation, self._tick())
        return observation.id

    def swap_taxon(self, name: str | None = None, new_name: str | None = None) -> str:
        """Retire a species, by default a look-alike outside the study, and return its successor's name."""
        old = self.taxonomy.named(name) if name else self.taxonomy.today(self._rng.choice(self._lookalikes))
        if old.rank_level > SPECIES_LEVEL:
            raise InputError(f'"{old.name}" is a {old.rank}; swap a species or a subspecies.')
        return self._ledger.swap(old, new_name or f"{old.name}ior", self._tick()).name

    def move(self, observation_id: int | None = None, to: Where = None, *, region: Where = None) -> int:
        """Move a record into the region `to`, or by default out of all regions."""
        target = self._region(to) if to else ELSEWHERE
        observation = self._pick(observation_id, region, lambda each: each.region != target)
        point = observation.truth.point = target.random_point(self._rng)
        observation.region = target
        observation.point = obscured(point, self._rng) if observation.is_obscured else point
        return self._save(observation)

    def obscure(self, observation_id: int | None = None, *, silent: bool = False, region: Where = None) -> int:
        observation = self._pick(observation_id, region, lambda each: bool(each.point) and not each.is_obscured)
        observation.is_obscured, observation.point = True, obscured(observation.truth.point, self._rng)
        return self._save(observation, silent)

    def relicense(self, observation_id: int | None = None, *, silent: bool = False, region: Where = None) -> int:
        """Reserve an openly licensed record, or open any other. `silent` leaves `updated_at` alone."""
        observation = self._pick(observation_id, region)
        observation.license_code = None if observation.license_code in OPEN_LICENCES else "cc-by"
        return self._save(observation, silent)

    def flip_captive(self, observation_id: int | None = None, *, silent: bool = False, region: Where = None) -> int:
        """Turn a wild record captive, and so casual, or a captive one wild."""
        observation = self._pick(observation_id, region)
        observation.is_captive = not observation.is_captive
        return self._save(observation, silent)

    def reassign_gbif_id(self, observation_id: int | None = None, *, region: Where = None) -> int:
        """GBIF gives an observation that it lists a new id, at once."""
        listed = self._gbif.by_occurrence_id
        observation = self._pick(observation_id, region, lambda each: occurrence_id(each.id) in listed)
        self._gbif.reassign_key(listed[occurrence_id(observation.id)], self._tick())
        return observation.id

    def add_target_records(self, *, region: Where = None) -> list[str]:
        """Visit a survey site today, and return the new records' `occurrenceID`s."""
        wanted = self._region(region)
        site = self._one_of([each for each in self._survey.sites if each.region == wanted], "survey site")
        return [record.occurrence_id for record in self._survey.visit(site, self._tick().date())]

    def remove_target_record(self, *, region: Where = None) -> str:
        """A publisher drops one survey record. Returns its `occurrenceID`."""
        country = self._region(region).country
        record = self._one_of([each for each in self._survey.records if each.country == country], "survey record")
        self._survey.records.remove(record)
        self._tick()
        return record.occurrence_id

    def _pick(
        self, observation_id: int | None, region: Where, applies: Callable[[Observation], bool] = bool
    ) -> Observation:
        within = region and self._region(region)
        fitting = [
            each
            for each in self._ledger.surviving()
            if observation_id in (None, each.id) and within in (None, each.region) and applies(each)
        ]
        return self._one_of(fitting, f"observation {observation_id}" if observation_id else "observation")

    def _pick_identification(
        self,
        observation_id: int | None,
        region: Where,
        applies: Callable[[Observation, Identification], bool],
    ) -> tuple[Observation, Identification]:
        def fitting(observation: Observation) -> list[Identification]:
            return [each for each in observation.identifications if applies(observation, each)]

        observation = self._pick(observation_id, region, lambda each: bool(fitting(each)))
        return observation, self._rng.choice(fitting(observation))

    def _one_of[Thing](self, things: Sequence[Thing], what: str) -> Thing:
        if not things:
            raise NothingToChangeError(f"The world has no {what} that this change applies to; pick another.")
        return self._rng.choice(things)

    def _region(self, wanted: Where) -> Region:
        if wanted is None:
            return self._rng.choice(REGIONS)
        for region in (*REGIONS, ELSEWHERE):
            if wanted in (region, region.name, region.country):
                return region
        raise InputError(f'No region is called "{wanted}"; use one of {[each.name for each in REGIONS]}.')

    def _save(self, observation: Observation, silent: bool = False) -> int:
        at = self._tick()
        self._ledger.save(observation, None if silent else at)
        return observation.id

    def _tick(self) -> datetime:
        self.now += timedelta(seconds=1)
        return self.now
