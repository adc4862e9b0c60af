"""Whether a posterior can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from idtrail.modeling.inference.density import Floats
from idtrail.modeling.inference.draws import MIN_ESS, Draws

# Vehtari et al. 2021, for four chains.
MAX_RHAT = 1.01
MAX_PROBABILITY_ERROR = 0.05


@dataclass(frozen=True)
class Diagnostics:
    method: str
    ess: Floats  # (quantity,)
    rhat: Floats  # (quantity,); NaN where no chains were run
    pareto_k: float | None
    divergences: int
    probability_error: float  # The largest standard error of an alternative's probability

    @property
    def min_ess(self) -> float:
        return float(self.ess.min())

    @property
    def max_rhat(self) -> float | None:
        return None if np.isnan(self.rhat).all() else float(np.nanmax(self.rhat))

    @property
    def problem(self) -> str | None:
        """A sentence on the first check that fails."""
        if self.max_rhat is not None and self.max_rhat > MAX_RHAT:
            return f"The chains disagree: R-hat is {self.max_rhat:.3f}, above {MAX_RHAT}."
        if self.divergences:
            return f"The sampler diverged in {self.divergences} of its draws."
        if not self.min_ess >= MIN_ESS:
            return f"The smallest effective sample size is {self.min_ess:.0f}, below {MIN_ESS}."
        if self.probability_error > MAX_PROBABILITY_ERROR:
            return f"A model's probability is known only to within {self.probability_error:.2f}."
        return None

    def summary(self) -> dict[str, Any]:
        return {
            "converged": self.problem is None,
            "problem": self.problem,
            "method": self.method,
            "min_ess": self.min_ess,
            "max_rhat": self.max_rhat,
            "pareto_k": self.pareto_k,
            "divergences": self.divergences,
        }


def diagnose(parts: Sequence[tuple[float, Draws]]) -> Diagnostics:
    """Judge a mixture from each part's probability and draws.

    Effective sizes combine as a harmonic mean, which errs low. The rest is the worst of any part.
    """
    return Diagnostics(
        method="+".join(sorted({draws.method for _, draws in parts})),
        ess=1 / np.sum([share / draws.ess for share, draws in parts], axis=0),
        rhat=np.fmax.reduce([draws.rhat for _, draws in parts]),
        pareto_k=max((draws.pareto_k for _, draws in parts if draws.pareto_k is not None), default=None),
        divergences=sum(draws.divergences for _, draws in parts),
        probability_error=max(share * (1 - share) * draws.log_evidence_error for share, draws in parts),
    )
