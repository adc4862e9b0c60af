"""What the simulated iNaturalist holds, together with the truth that it does not show."""

from dataclasses import dataclass, field
from datetime import datetime

from idtrail.sandbox.geography import Point, Region
from idtrail.sandbox.taxonomy import Taxon


@dataclass(slots=True, eq=False)
class User:
    id: int
    role: str
    license_code: str | None = None
    uploads: int = 0

    @property
    def login(self) -> str:
        return f"simulated-{self.role}-{self.id}"

    @property
    def name(self) -> str:
        return f"Simulated {self.role.title()} {self.id}"


@dataclass(slots=True, eq=False)
class Identification:
    id: int
    user: User
    taxon: Taxon
    created_at: datetime
    previous_taxon: Taxon | None = None
    disagreement: bool | None = None
    is_current: bool = True
    is_hidden: bool = False
    is_from_vision: bool = False
    taxon_change_id: int | None = None


@dataclass(slots=True, eq=False)
class Truth:
    species: Taxon
    point: Point
    prior_observations: int
    error_probability: float
    first_identification: Identification | None = None  # whoever made it, and kept if it is deleted


@dataclass(slots=True, eq=False)
class Observation:
    id: int
    observer: User
    region: Region
    created_at: datetime
    updated_at: datetime
    observed_at: datetime | None
    point: Point | None  # as shown to the public
    accuracy_m: int | None
    license_code: str | None
    photos: int
    truth: Truth
    is_obscured: bool = False
    is_captive: bool = False
    is_deleted: bool = False
    identifications: list[Identification] = field(default_factory=list)  # in order of id
    taxon: Taxon | None = None
    community_taxon: Taxon | None = None
    quality_grade: str = "needs_id"

    @property
    def public_accuracy_m(self) -> int | None:
        # The diagonal of a 0.2 degree cell at 60 degrees north.
        return 24_850 if self.is_obscured else self.accuracy_m

    @property
    def photo_ids(self) -> range:
        return range(self.id * 10, self.id * 10 + self.photos)

    @property
    def photo_license_code(self) -> str | None:
        """A photo's licence is its own: every tenth record reserves its photos, whatever it says itself."""
        return self.license_code if self.id % 10 else None

    def current_of(self, user: User) -> Identification | None:
        return next((each for each in self.identifications if each.user is user and each.is_current), None)
