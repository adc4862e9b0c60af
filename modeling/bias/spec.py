"""What to map."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from idtrail.errors import InputError

DEGREES = "degrees"
UNITS = (DEGREES, "m", "km")

PRESENCE_ONLY, PRESENCE_ABSENCE = "presence-only", "presence-absence"
NONE, THINNED, WEIGHTED, BOTH, TARGET_GROUP = "none", "thinned", "weighted", "both", "target_group"
VARIANTS = {
    PRESENCE_ONLY: (NONE, THINNED, TARGET_GROUP, BOTH),
    PRESENCE_ABSENCE: (NONE, THINNED, WEIGHTED, BOTH),
}

MOST_FOLDS = 100


@dataclass(frozen=True, kw_only=True)
class MapSpec:
    """A species' distribution model, and the columns that it reads. Column names match in any case.

    `response` holds 1 and 0, counts, or each row's probability of being the species. With `species` it holds
    names. In a presence-only table the rows are the records of the whole target group. That is the `design`
    when `species` is given, and otherwise rows are presences and absences.

    `visits` and `day` give each row's effort. With `per`, rows are single visits, and those at one place that
    share these columns are combined first. `km` is the thinning distance, and `fold` a column of folds to use in
    place of spatial blocks. `variants` defaults to all of the design's that the tables allow.
    """

    covariates: Sequence[str]
    response: str = "present"
    species: str | None = None
    design: str | None = None
    categorical: Sequence[str] = ()
    weight: str | None = None
    visits: str | None = None
    day: str | None = None
    per: Sequence[str] = ()
    variants: Sequence[str] = ()
    km: float | None = None
    block_km: float | None = None
    folds: int = 5
    fold: str | None = None
    coordinates: tuple[str, str] | None = None
    units: str | None = None
    seed: int = 0
    threads: int = 1

    def __post_init__(self) -> None:
        design = self.design or (PRESENCE_ONLY if self.species else PRESENCE_ABSENCE)
        if design not in VARIANTS:
            raise InputError(f'Unknown design "{design}". Choose from: {", ".join(VARIANTS)}.')
        object.__setattr__(self, "design", design)
        for name in ("covariates", "categorical", "per", "variants"):
            object.__setattr__(self, name, as_names(getattr(self, name)))
        if unknown := [name for name in self.variants if name not in VARIANTS[design]]:
            raise InputError(
                f'{design} data have no variant "{unknown[0]}". Choose from: {", ".join(VARIANTS[design])}.'
            )
        if self.is_presence_only and self.has_effort:
            raise InputError("Visits and their days weight absences, and presence-only records have none.")
        if self.response.lower() in map(str.lower, [*self.covariates, *self.categorical]):
            raise InputError(f'"{self.response}" is the response, so it cannot be a covariate too.')
        if not 2 <= self.folds <= MOST_FOLDS:
            raise InputError(f"{self.folds} folds were asked for. Give from 2 to {MOST_FOLDS}.")
        if self.threads < 1:
            raise InputError(f"{self.threads} threads were asked for. Give one or more.")
        check_seed(self.seed)
        check_size("thinning distance", self.km or None)
        check_size("block size", self.block_km)

    @property
    def is_presence_only(self) -> bool:
        return self.design == PRESENCE_ONLY

    @property
    def has_effort(self) -> bool:
        return bool(self.visits or self.day or self.per)


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """Each name once. A lone string is one name, not its letters."""
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def check_seed(seed: int) -> None:
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give zero or a positive whole number.")


def check_size(what: str, size: float | None) -> None:
    if size is not None and not 1e-9 <= size < math.inf:
        raise InputError(f"The {what} is {size:g}. Give a positive number, from 1e-9.")
