"""What to fit, and what to simulate."""

import math
import re
from dataclasses import dataclass, fields

from idtrail.errors import InputError
from idtrail.modeling.spec import check_sampling

OCC, DET, FP, VER, CERT = PROCESSES = ("occ", "det", "fp", "ver", "cert")
# As the formula of `fp`: there are no false positives. As the season: the whole table is one.
NONE = "none"

AUTO, VERIFIED = "auto", "verified"
SITE, METHOD, OCCASION, DETECTED, COUNT, RECORDER = "site", "method", "occasion", "detected", "count", "recorder"
TRUE_SEEN, FALSE_SEEN = "true_seen", "false_seen"

# The simulator's occasions are held in memory.
MOST_OCCASIONS = 20_000_000
_SITE_EFFECT = re.compile(r"\+?\s*\(\s*1\s*\|\s*site\s*\)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class OccupancySpec:
    """An occupancy model. Column names match in any case.

    The formulas are those of occupancy, detection at an occupied site, false positives ("none" for a model
    without them), detection on a verified occasion, and the chance that a detection is certain.

    `three_state` reads `detected` as none, uncertain or certain; by default, if the table holds a 2. Recorders get a
    random effect on detection if there is a `recorder` column. `random_fp` and `random_det` give sites one, as does
    `+ (1 | site)` in that formula.

    The gap, by which the logit of detection exceeds that of a false positive, has a normal prior cut off at zero.
    A site counts as a new one in each value of the column `season`. A table whose sites span several years needs
    that column, or "none" to hold each site's state the same throughout.
    """

    occ: str = "1"
    det: str = "1"
    fp: str = "1"
    ver: str = "1"
    cert: str = "1"
    three_state: bool | None = None
    random_recorder: bool = True
    random_fp: bool = False
    random_det: bool = False
    gap_mean: float = 2.0
    gap_sd: float = 1.5
    site: str = SITE
    season: str | None = None
    seed: int = 0
    draws: int = 4000

    def __post_init__(self) -> None:
        check_sampling(self.seed, self.draws)
        if not (math.isfinite(self.gap_mean) and 0 < self.gap_sd < math.inf):
            raise InputError(f"The gap's prior is {self.gap_mean} with sd {self.gap_sd}. Give a positive, finite sd.")
        for process in (FP, DET):
            if _SITE_EFFECT.search(text := getattr(self, process)):
                object.__setattr__(self, process, _SITE_EFFECT.sub("", text).strip())
                object.__setattr__(self, f"random_{process}", True)
        if self.random_fp and FP not in self.formulas:
            raise InputError("A model without false positives cannot have a site effect on them. Drop one of the two.")

    @property
    def formulas(self) -> dict[str, str]:
        """By process, without R's leading tilde, and without `fp` if there are no false positives."""
        texts = {process: getattr(self, process).strip().removeprefix("~").strip() or "1" for process in PROCESSES}
        return {process: text for process, text in texts.items() if (process, text.lower()) != (FP, NONE)}

    @property
    def season_column(self) -> str | None:
        return None if self.season is None or self.season.lower() == NONE else self.season


@dataclass(frozen=True, kw_only=True)
class Survey:
    """A survey to simulate, with the argument names and defaults of the R package crywolf."""

    nsite: int = 300
    nocc: int = 20
    psi: float = 0.5
    b1: float = -0.8
    p11: float = 0.6
    p10: float = 0.05
    sigma_p10: float = 0.0
    p10_conc: float | None = None
    conf_effect: float = 0.0
    conf_cor: float = 0.0
    r11: float = 0.6
    frac_verified: float = 0.3
    nver: int = 3
    a_bio: float = 0.0
    a_aci: float = 0.0
    sd_recorder: float = 0.0
    nrec: int = 5
    frac_confirmed: float = 0.0

    def __post_init__(self) -> None:
        rules = (
            (("nsite",), lambda value: value >= 2 and value % 1 == 0, "a whole number from 2"),
            (("nocc", "nver", "nrec"), lambda value: value >= 1 and value % 1 == 0, "a whole number from 1"),
            (("psi", "p11", "r11"), lambda value: 0 < value < 1, "above 0 and below 1"),
            (("p10",), lambda value: 0 <= value < 1, "from 0 to below 1"),
            (("frac_verified", "frac_confirmed"), lambda value: 0 <= value <= 1, "from 0 to 1"),
            (("sigma_p10", "sd_recorder"), lambda value: 0 <= value < math.inf, "zero or more"),
            (("p10_conc",), lambda value: value is None or 0 < value < math.inf, "above 0"),
            (("conf_cor",), lambda value: -1 <= value <= 1, "from -1 to 1"),
            (("b1", "conf_effect", "a_bio", "a_aci"), math.isfinite, "a finite number"),
        )
        for names, holds, wanted in rules:
            for name in names:
                if not holds(value := getattr(self, name)):
                    raise InputError(f"{name} is {value}. It must be {wanted}.")
        # Equal surveys must be equal as jobs too, however their numbers were typed.
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None:
                object.__setattr__(self, field.name, int(value) if field.type is int else float(value))
        if self.p10_conc and not self.p10:
            raise InputError("A Beta distribution cannot have the mean 0. Raise p10, or drop p10_conc.")
        if max(self.nsite * (self.nocc + self.nver), self.nrec) > MOST_OCCASIONS:
            raise InputError(f"That is over {MOST_OCCASIONS:,} occasions or recorders. Simulate fewer.")
