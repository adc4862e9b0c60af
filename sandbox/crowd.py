"""Simulated observers and identifiers, acting on the ledger in order of time."""

import heapq
import math
import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import accumulate, count

from idtrail.sandbox.behaviour import Behaviour
from idtrail.sandbox.geography import ELSEWHERE, REGIONS, Point, Region, obscured, wetness
from idtrail.sandbox.ledger import Ledger
from idtrail.sandbox.records import Identification, Observation, Truth, User
from idtrail.sandbox.species import LOOKALIKES, SONGBIRDS, STUDY_SPECIES, first_name
from idtrail.sandbox.taxonomy import SPECIES_LEVEL, Taxon

Action = Callable[[datetime], object]

_IDENTIFIERS = 40
_LICENCES = {"cc-by-nc": 70, "cc-by": 17, "cc0": 8, "cc-by-sa": 3, "cc-by-nc-nd": 2}
_SHARES = STUDY_SPECIES | LOOKALIKES
_MINUTE, _DAY = 60, 86_400


class Crowd:
    def __init__(self, ledger: Ledger, behaviour: Behaviour, rng: random.Random, observers: int) -> None:
        """`observers` is the number in each region."""
        self._ledger, self._taxonomy, self._behaviour, self._rng = ledger, ledger.taxonomy, behaviour, rng
        self._agenda: list[tuple[datetime, int, Action]] = []
        self._turns = count()
        self._birds = [self._taxonomy.named(first_name(name)) for name in _SHARES]
        self._songbird = self._taxonomy.named(SONGBIRDS[0])
        user_ids = count(1)
        self._identifiers = [User(next(user_ids), "identifier") for _ in range(_IDENTIFIERS)]
        self._observers = {
            region: [User(next(user_ids), "observer", self._licence()) for _ in range(observers)]
            for region in (*REGIONS, ELSEWHERE)
        }
        # A few observers upload much, and most upload little.
        self._activity = list(accumulate(1 / (rank + 3) for rank in range(observers)))

    def plan(self, at: datetime, action: Action) -> None:
        heapq.heappush(self._agenda, (at, next(self._turns), action))

    def act_until(self, end: datetime) -> None:
        """Do what is planned up to `end`, and forget the rest: young records have had less review."""
        while self._agenda and self._agenda[0][0] <= end:
            at, _, action = heapq.heappop(self._agenda)
            action(at)
        self._agenda.clear()

    def upload(self, observation_id: int, region: Region, at: datetime) -> None:
        self._post(self.sighting(observation_id, region, at), at)

    def outing(self, ids: Iterable[int], birds: Iterable[Taxon], region: Region, point: Point, at: datetime) -> None:
        """One observer uploads each of the birds that they met at a place, as well as they can name it."""
        observer = self._observer(region)
        for observation_id, bird in zip(ids, birds, strict=False):
            self._post(replace(self._record(observation_id, region, at, observer, point, bird), observed_at=at), at)

    def _post(self, observation: Observation, at: datetime) -> None:
        """Upload a record with its chance flaws, and plan what follows."""
        odds = self._behaviour
        observation.is_captive = self._chance(odds.captive)
        if self._chance(odds.no_date):
            observation.observed_at = None
        if self._chance(odds.no_photo):
            observation.photos = 0
        if self._chance(odds.no_coordinates):
            observation.point = observation.accuracy_m = None
        elif self._chance(odds.obscured):
            observation.is_obscured, observation.point = True, obscured(observation.truth.point, self._rng)
        self._ledger.save(observation, at)
        if not self._chance(odds.unknown):
            self.report(observation, at)
        elif self._chance(0.6):
            self._later(at, _DAY, partial(self.report, observation))
        if self._chance(odds.first_review):
            self._later(at, _DAY, partial(self.review, observation))
        if self._chance(odds.deleted):
            self._later(at, 30 * _DAY, partial(self.delete_observation, observation))

    def sighting(self, observation_id: int, region: Region, at: datetime) -> Observation:
        """A flawless record that nobody has identified or saved yet."""
        observer, point = self._observer(region), region.random_point(self._rng)
        return self._record(observation_id, region, at, observer, point, self._bird_at(point))

    def _observer(self, region: Region) -> User:
        return self._rng.choices(self._observers[region], cum_weights=self._activity)[0]

    def _record(
        self, observation_id: int, region: Region, at: datetime, observer: User, point: Point, bird: Taxon
    ) -> Observation:
        rng = self._rng
        truth = Truth(bird, point, observer.uploads, self._behaviour.error_probability(observer.uploads))
        observer.uploads += 1
        return Observation(
            id=observation_id,
            observer=observer,
            region=region,
            created_at=at,
            updated_at=at,
            observed_at=at - self._delay(_DAY / 4),
            point=point,
            accuracy_m=rng.choice((None, 4, 8, 15, 30, 100, 250, 1500)),
            license_code=observer.license_code,
            photos=rng.choice((1, 1, 1, 2, 3)),
            truth=truth,
        )

    def report(self, observation: Observation, at: datetime) -> None:
        """The observer names the bird."""
        odds, observer = self._behaviour, observation.observer
        taxon = self._opinion(observation, observation.truth.error_probability, odds.coarse)
        self._ledger.identify(observation, observer, taxon, at, is_from_vision=self._chance(odds.vision))
        if taxon.conflicts_with(self._true(observation)) and self._chance(odds.self_corrects):
            self._later(at, 5 * _MINUTE, partial(self._rename, observation, observation.truth.species))

    def review(self, observation: Observation, at: datetime) -> None:
        """Someone else names the bird. A record that is still unresolved draws more people."""
        odds, shown = self._behaviour, observation.taxon
        if observation.is_deleted:
            return
        if shown and self._chance(odds.identifier_copies):
            taxon = shown
        else:
            taxon = self._opinion(observation, odds.identifier_error, odds.identifier_coarse)
        identifier = self.identifier(observation)
        added = self._ledger.identify(observation, identifier, taxon, at, objects=self._chance(0.3))
        if self._chance(odds.identifier_withdraws):
            self._later(at, _DAY, partial(self._ledger.withdraw, observation, added))
        if self._chance(odds.hidden):
            self._later(at, _DAY, partial(self._post_nonsense, observation))
        self._later(at, _DAY / 2, partial(self._respond, observation, added))
        is_resolved = observation.quality_grade == "research"
        if self._chance(odds.review_research_grade if is_resolved else odds.review_unresolved):
            self._later(at, 3 * _DAY, partial(self.review, observation))

    def identifier(self, observation: Observation) -> User:
        """Someone who has not identified this record, while there is such a person."""
        taken = {each.user for each in observation.identifications}
        return self._rng.choice([user for user in self._identifiers if user not in taken] or self._identifiers)

    def delete_observation(self, observation: Observation, at: datetime) -> None:
        observation.is_deleted = True
        self._ledger.save(observation, at)

    def _respond(self, observation: Observation, suggestion: Identification, at: datetime) -> None:
        odds, own = self._behaviour, observation.current_of(observation.observer)
        suggested = self._taxonomy.today(suggestion.taxon)
        if own is None or suggested.contains(own.taxon):
            return
        draw = self._rng.random()
        if draw < odds.echoes:
            self._rename(observation, suggested, at)
        elif not own.taxon.conflicts_with(suggested):
            return
        elif draw < odds.echoes + odds.withdraws:
            self._ledger.withdraw(observation, own, at)
        elif draw < odds.echoes + odds.withdraws + odds.deletes:
            self._ledger.delete(observation, own, at)
            self._rename(observation, suggested, at)

    def _rename(self, observation: Observation, taxon: Taxon, at: datetime) -> None:
        self._ledger.identify(observation, observation.observer, self._taxonomy.today(taxon), at)

    def _post_nonsense(self, observation: Observation, at: datetime) -> None:
        songbird = self._taxonomy.today(self._songbird)
        nonsense = self._ledger.identify(observation, self.identifier(observation), songbird, at)
        self._ledger.hide(observation, nonsense, at)

    def _opinion(self, observation: Observation, error: float, coarse: float) -> Taxon:
        taxon = self._true(observation)
        if self._chance(coarse):
            return self._taxonomy[self._rng.choice(taxon.lineage[-4:-1])]
        if self._chance(error):
            taxon = self._mistaken_for(taxon)
        if taxon.rank_level == SPECIES_LEVEL and self._chance(self._behaviour.subspecies):
            return self._rng.choice(self._taxonomy.children(taxon) or [taxon])
        return taxon

    def _mistaken_for(self, bird: Taxon) -> Taxon:
        """Closer relatives and commoner birds are named more often."""
        others = [self._taxonomy.today(each) for each in self._birds]
        weights = [
            0 if other is bird else math.exp(level) * 2 ** len(set(other.lineage) & set(bird.lineage))
            for other, (level, _) in zip(others, _SHARES.values(), strict=True)
        ]
        return self._rng.choices(others, weights)[0]

    def _bird_at(self, point: Point) -> Taxon:
        wet = wetness(point)
        weights = [math.exp(level + slope * wet) for level, slope in _SHARES.values()]
        return self._rng.choices(self._birds, weights)[0]

    def _true(self, observation: Observation) -> Taxon:
        return self._taxonomy.today(observation.truth.species)

    def _licence(self) -> str | None:
        if self._chance(self._behaviour.unlicensed):
            return None
        return self._rng.choices(list(_LICENCES), list(_LICENCES.values()))[0]

    def _later(self, at: datetime, median_seconds: float, action: Action) -> None:
        self.plan(at + self._delay(median_seconds), action)

    def _delay(self, median_seconds: float) -> timedelta:
        return timedelta(seconds=math.ceil(median_seconds * self._rng.lognormvariate(0, 1.5)))

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability
