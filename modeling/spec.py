"""What to fit."""

from collections.abc import Sequence
from dataclasses import dataclass

from idtrail.errors import InputError

MODELS = ("variable",)
PRIORS = ("default", "paper")

OTHER = "other"
COARSER = "coarser"


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A misclassification model, and the columns that it reads. Column names match in any case.

    `ecology` and `classification` are formulas; "" or "1" means no covariates. `states` defaults to the
    verified names. `study_inclusion` says that the table holds only records reported or verified as one
    of `states`.
    """

    model: str = "variable"
    ecology: str = ""
    classification: str = ""
    priors: str = "default"
    seed: int = 0
    reported: str = "reported"
    verified: str = "verified"
    count: str | None = None
    holdout: str | None = None
    states: Sequence[str] | None = None
    study_inclusion: bool = False

    def __post_init__(self) -> None:
        for name, value, known in (("model", self.model, MODELS), ("priors", self.priors, PRIORS)):
            if value not in known:
                raise InputError(f'Unknown {name} "{value}". Choose from: {", ".join(known)}.')
        if self.seed < 0:
            raise InputError(f"The seed is {self.seed}. Give zero or a positive whole number.")
        if self.states is not None:
            object.__setattr__(self, "states", tuple(self.states))
        if self.study_inclusion and (not self.states or {OTHER, COARSER} & set(self.states)):
            raise InputError(f'A study must name its states, and none may be "{OTHER}" or "{COARSER}".')
