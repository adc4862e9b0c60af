"""`idtrail.toml`: what a workspace studies, where, and how it reaches the services."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from idtrail.errors import SettingsError

CHECKLISTS = {
    "col": "7ddf754f-d193-4cc9-b351-99906754a03b",
    "backbone": "d7dddbf4-2cf0-4f39-9b2a-bb099caae36c",
}
MAX_STATES = 200
# Columns of the table that a study's model is fitted to, which a covariate would overwrite.
RESERVED_NAMES = frozenset(
    {"experience", "latitude", "longitude", "record_id", "reported", "revised", "revised_alone", "verified", "votes"}
)


def load_settings(path: Path) -> "Settings":
    """Read and validate a settings file. Every fault found is named in one error."""
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingsError(f"{path} is not valid TOML in UTF-8: {error}") from error
    except ValidationError as error:
        faults = [
            ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")]))
            for fault in error.errors()
        ]
        raise SettingsError(f"{path}: {'; '.join(faults)}") from error


def suggest(word: str, known: Any) -> str:
    """A clause that offers the closest of the known words, or all of them."""
    if close := difflib.get_close_matches(word, list(known), n=1):
        return f'did you mean "{close[0]}"?'
    return f"choose from: {', '.join(known)}" if known else "none is defined"


def _country_code(code: str) -> str:
    import pycountry

    # Kosovo has no ISO code, but GBIF uses XK.
    if code.upper() != "XK" and pycountry.countries.get(alpha_2=code) is None:
        raise ValueError(f'"{code}" is not a two-letter ISO country code, such as "NO"')
    return code.upper()


def _address(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", url):
        raise ValueError("must be an address that starts with https:// or http://, with no login in it")
    # The clients add the API version themselves.
    return re.sub(r"(/v[12])?/*$", "", url)


def _scientific_name(name: str) -> str:
    if not name.strip():
        raise ValueError("a name cannot be empty")
    return " ".join(name.split()).capitalize()


type Address = Annotated[str, AfterValidator(_address)]
type ScientificName = Annotated[str, AfterValidator(_scientific_name)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and (unknown := [key for key in given if key not in cls.model_fields]):
            raise ValueError("; ".join(f'unknown key "{key}" ({suggest(key, cls.model_fields)})' for key in unknown))
        return given


class Service(Section):
    url: Address
    requests_per_minute: PositiveFloat
    timeout_seconds: PositiveFloat = 60
    attempts: PositiveInt = 6
    retry_seconds: float = Field(default=2, ge=0)


class INaturalist(Service):
    # Clients are asked to stay within 60 a minute and 10,000 a day, and are throttled even there.
    url: Address = "https://api.inaturalist.org"
    requests_per_minute: PositiveFloat = 50
    requests_per_day: PositiveInt = 9_000


class Gbif(Service):
    url: Address = "https://api.gbif.org"
    requests_per_minute: PositiveFloat = 120
    checklist: Literal["col", "backbone"] = "col"
    # GBIF asks for a download once a search would take 15 minutes: about this many records.
    download_above: int = Field(default=100_000, ge=0)
    download_wait_minutes: float = Field(default=30, ge=0)

    @property
    def checklist_key(self) -> str:
        return CHECKLISTS[self.checklist]


class Layers(Section):
    chelsa: Address = "https://os.unil.cloud.switch.ch/chelsa02/chelsa/global/bioclim"
    worldclim: Address = "https://geodata.ucdavis.edu/climate/worldclim/2_1"


class Services(Section):
    contact: str = Field(default="", pattern=r"^[ -~]*$")
    inaturalist: INaturalist = INaturalist()
    gbif: Gbif = Gbif()
    layers: Layers = Layers()


class Sync(Section):
    overlap_hours: float = Field(default=1, ge=0)
    reconcile_days: float = Field(default=7, ge=0)
    reread_records: int = Field(default=100_000, ge=0)
    max_shrink: float = Field(default=0.3, gt=0, le=1)


class Region(Section):
    country: Annotated[str, AfterValidator(_country_code)] | None = None
    place: PositiveInt | None = None
    polygons: Path | None = None
    layer: str | None = None
    where: dict[str, str | int] = {}

    @model_validator(mode="after")
    def _is_defined(self) -> Self:
        if not (self.country or self.place or self.polygons):
            raise ValueError("a region needs a country, a place or polygons")
        if (self.layer or self.where) and not self.polygons:
            raise ValueError("layer and where pick features of a polygons file, and none is named")
        return self


class Covariate(Section):
    raster: str = Field(min_length=1)
    band: PositiveInt = 1
    max_distance_km: float = Field(default=10, ge=0, le=500)


class Study(Section):
    states: list[ScientificName] = Field(min_length=1, max_length=MAX_STATES)
    regions: list[str] = Field(min_length=1)
    years: tuple[Annotated[int, Field(ge=1000, le=9999)], Annotated[int, Field(ge=1000, le=9999)]] | None = None
    covariates: list[str] = []
    target_group: ScientificName | None = None
    inaturalist_ids: dict[ScientificName, PositiveInt] = {}
    gbif_keys: dict[ScientificName, str] = {}
    model: Literal["pooled", "variable", "fixed-covariate", "fixed-intercov", "intercept", "constant", "main"] = (
        "pooled"
    )
    priors: Literal["default", "paper"] = "default"
    experience_cap: PositiveInt = 10
    min_age_days: float = Field(default=14, ge=0)
    grid_cells: int = Field(default=5_000, ge=0, le=1_000_000)
    grid_reach_km: float = Field(default=25, gt=0, le=1_000)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for key in ("states", "regions", "covariates"):
            names = getattr(self, key)
            if twice := {name for name in names if names.count(name) > 1}:
                raise ValueError(f'{key} names "{min(twice)}" twice')
        for outer in self.states:
            if outer in ("Other", "Coarser"):
                raise ValueError(f'"{outer.lower()}" is a label that idtrail adds, and cannot be a state')
            if inner := [state for state in self.states if state.startswith(f"{outer} ")]:
                raise ValueError(f'state "{inner[0]}" lies inside state "{outer}"; keep one of them')
        if self.model == "pooled" and self.priors == "paper":
            raise ValueError('the paper has no priors for the pooled model; name another, such as model = "variable"')
        if self.years and self.years[0] > self.years[1]:
            raise ValueError(f"years must be [first, last], not {list(self.years)}")
        named = [*self.states, *filter(None, [self.target_group])]
        for name in [*self.inaturalist_ids, *self.gbif_keys]:
            if name not in named:
                raise ValueError(f'a key is given for "{name}", which is no state ({suggest(name, named)})')
        return self


class Settings(Section):
    simulated: bool = False
    keep_fits: PositiveInt = 10
    services: Services = Services()
    sync: Sync = Sync()
    regions: dict[str, Region] = {}
    covariates: dict[str, Covariate] = {}
    studies: dict[str, Study] = {}

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        for name in self.covariates:
            if not re.fullmatch(r"[A-Za-z]\w*", name) or name.lower() in RESERVED_NAMES:
                raise ValueError(
                    f'covariates.{name}: use letters, digits and "_", and none of {", ".join(sorted(RESERVED_NAMES))}'
                )
        for name, study in self.studies.items():
            for key in ("regions", "covariates"):
                defined = getattr(self, key)
                for used in getattr(study, key):
                    if used not in defined:
                        raise ValueError(f"studies.{name}.{key}: there is no [{key}.{used}] ({suggest(used, defined)})")
        return self
