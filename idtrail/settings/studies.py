"""What is studied, where, and with which covariates."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from idtrail.settings.section import Section, suggest

type Analysis = Literal["misclassification", "occupancy", "bias"]

# The analysis that every study has.
MAIN: Analysis = "misclassification"
MAX_STATES = 200
# Columns of the tables that a study's models are fitted to, which a covariate would overwrite.
RESERVED_NAMES = frozenset(
    {
        *("experience", "expert", "fold", "observer", "latitude", "longitude", "record_id", "reported", "revised"),
        *("revised_alone", "verified", "votes"),
        *("count", "day", "detected", "effort", "is_checkable", "left_out", "method", "present", "years"),
        *("recorder", "true_seen", "false_seen", "season", "site", "taxa", "visit", "visits"),
    }
)


def _country_code(code: str) -> str:
    import pycountry

    # Kosovo has no ISO code, but GBIF uses XK.
    if code.upper() != "XK" and pycountry.countries.get(alpha_2=code) is None:
        raise ValueError(f'"{code}" is not a two-letter ISO country code, such as "NO"')
    return code.upper()


def _scientific_name(name: str) -> str:
    if not name.strip():
        raise ValueError("a name cannot be empty")
    return " ".join(name.split()).capitalize()


type ScientificName = Annotated[str, AfterValidator(_scientific_name)]
type Model = Literal[
    "fused", "pooled", "variable", "fixed-covariate", "fixed-intercov", "intercept", "constant", "main"
]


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


class Sites(Section):
    """How the target group's records are divided into sites and visits."""

    km: float = Field(default=2, ge=0.1, le=500)
    months: tuple[Annotated[int, Field(ge=1, le=12)], Annotated[int, Field(ge=1, le=12)]] = (1, 12)
    min_visits: PositiveInt = 2


class Study(Section):
    states: list[ScientificName] = Field(min_length=1, max_length=MAX_STATES)
    regions: list[str] = Field(min_length=1)
    years: tuple[Annotated[int, Field(ge=1000, le=9999)], Annotated[int, Field(ge=1000, le=9999)]] | None = None
    covariates: list[str] = []
    target_group: ScientificName | None = None
    inaturalist_ids: dict[ScientificName, PositiveInt] = {}
    gbif_keys: dict[ScientificName, str] = {}
    # By default "fused" in a region that has scores, and "pooled" elsewhere.
    model: Model | None = None
    priors: Literal["default", "paper"] = "default"
    classifier: str | None = None
    classifier_version: str | None = None
    experience_cap: PositiveInt = 10
    min_age_days: float = Field(default=14, ge=0)
    grid_cells: int = Field(default=5_000, ge=0, le=1_000_000)
    grid_reach_km: float = Field(default=25, gt=0, le=1_000)
    cross_validate: bool = False
    occupancy: bool = False
    bias: bool = False
    bias_absences: bool = False
    sites: Sites = Sites()
    seed: int = Field(default=0, ge=0)

    @property
    def analyses(self) -> list[Analysis]:
        asked: dict[Analysis, bool] = {MAIN: True, "occupancy": self.occupancy, "bias": self.bias}
        return [name for name in asked if asked[name]]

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
        if self.model in (None, "pooled", "fused") and self.priors == "paper":
            raise ValueError(
                f"the paper has no priors for the {self.model or 'pooled'} model; "
                'name another, such as model = "variable"'
            )
        if (self.occupancy or self.bias) and not self.target_group:
            raise ValueError('occupancy and bias infer visits from a target_group, such as target_group = "Aves"')
        if self.bias_absences and not self.bias:
            raise ValueError("bias_absences needs bias = true")
        if self.bias and not self.covariates:
            raise ValueError("bias is measured along covariates, and the study has none")
        if self.classifier_version and not self.classifier:
            raise ValueError("classifier_version needs a classifier")
        if self.years and self.years[0] > self.years[1]:
            raise ValueError(f"years must be [first, last], not {list(self.years)}")
        named = [*self.states, *filter(None, [self.target_group])]
        for name in [*self.inaturalist_ids, *self.gbif_keys]:
            if name not in named:
                raise ValueError(f'a key is given for "{name}", which is no state ({suggest(name, named)})')
        return self
