"""What to fit."""

from collections.abc import Sequence
from dataclasses import dataclass

from idtrail.errors import InputError

PAPER_MODELS = ("variable", "fixed-covariate", "fixed-intercov", "intercept", "constant", "main")
SCORE, POOLED, FUSED = "score", "pooled", "fused"
# These share strength between regions, and read the identifications.
POOLED_MODELS = (POOLED, FUSED)
SCORE_MODELS = (SCORE, FUSED)
# Takes every report to be right. It gives the shares that the others' are set beside.
NAIVE = "naive"
MODELS = (*PAPER_MODELS, POOLED, SCORE, FUSED)
# `pooled` for a table with identifications, which the paper's models would pass over, and otherwise `variable`.
AUTO = "auto"
PRIORS = ("default", "paper")
REGIMES = ("full", "reduced", "correlation")

OTHER = "other"
COARSER = "coarser"

FEWEST_DRAWS = 1000


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A misclassification model, and the columns that it reads. Column names match in any case.

    `ecology` and `classification` are formulas; "" or "1" means no covariates. `states` defaults to the
    verified names. `study_inclusion` says that the table holds only records reported or verified as one
    of `states`. `region` and `observer` name columns by which `pooled` and `fused` let the mistakes vary.
    """

    model: str = AUTO
    ecology: str = ""
    classification: str = ""
    priors: str = "default"
    seed: int = 0
    draws: int = 4000
    reported: str = "reported"
    verified: str = "verified"
    count: str | None = None
    holdout: str | None = None
    region: str | None = None
    observer: str | None = None
    states: Sequence[str] | None = None
    study_inclusion: bool = False

    def __post_init__(self) -> None:
        for name, value, known in (("model", self.model, MODELS), ("priors", self.priors, PRIORS)):
            if value not in known and not (name == "model" and value in (AUTO, NAIVE)):
                raise InputError(f'Unknown {name} "{value}". Choose from: {", ".join(known)}.')
        check_sampling(self.seed, self.draws)
        if self.model in POOLED_MODELS and self.priors == "paper":
            raise InputError(
                f"The paper has no priors for the {self.model} model. Use the default ones, or another model."
            )
        if self.model in (*PAPER_MODELS, SCORE) and (self.region or self.observer):
            raise InputError(f'The {self.model} model does not vary by region or observer. Use "{POOLED}".')
        if self.states is not None:
            object.__setattr__(self, "states", tuple(self.states))
        if self.study_inclusion and (not self.states or {OTHER, COARSER} & set(self.states)):
            raise InputError(f'A study must name its states, and none may be "{OTHER}" or "{COARSER}".')


def check_sampling(seed: int, draws: int) -> None:
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give zero or a positive whole number.")
    if draws < FEWEST_DRAWS or draws % 4:
        raise InputError(f"{draws:,} draws were asked for. Give a multiple of four, from {FEWEST_DRAWS:,}.")
