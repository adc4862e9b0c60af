"""The simulated records of Adjei, O'Hara, Koch & Finstad: two states, three labels, three covariates."""

import numpy as np
import polars as pl
from scipy import special

from idtrail.errors import InputError
from idtrail.modeling.inference.density import Floats, Ints
from idtrail.modeling.misclassification.estimate import grid
from idtrail.modeling.spec import OTHER, REGIMES

STATES = ["simulated 1", "simulated 2"]
LABELS = [*STATES, OTHER]
_ECOLOGY = np.array([[-1.0, 4, -2], [0, 0, 0]])
_INTERCEPTS = np.array([[2, 0.5, 0], [1, 1, 0]])
_SLOPES = np.array([[3.0, -1, 0], [-1, 1, 0]])
_CORRELATION = -0.8


def simulate_records(
    regime: str = "full",
    boost: float = 0.0,
    *,
    records: int = 1000,
    held_out: float = 0.2,
    seed: int = 0,
    covariate_seed: int | None = None,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The records, and the true parameters as a fit names them.

    `boost` is added to the right label's logit: the paper's 0 leaves half of the reports wrong, and its 6
    under 3%. `reduced` has no classification slopes, and `correlation` ties z to x2. The share `held_out` is
    flagged in `heldout`. The paper's replicates share their covariates, which `covariate_seed` allows.
    """
    if regime not in REGIMES:
        raise InputError(f'Unknown regime "{regime}". Choose from: {", ".join(REGIMES)}.')
    if records < 1 or not 0 <= held_out <= 1 or not np.isfinite(boost):
        raise InputError("A simulation needs a record or more, a held-out share from 0 to 1, and a finite boost.")
    x1, x2, z = np.random.default_rng([0, seed if covariate_seed is None else covariate_seed]).normal(size=(3, records))
    if regime == "correlation":
        z = _CORRELATION * x2 + np.sqrt(1 - _CORRELATION**2) * z
    classification = np.stack([_INTERCEPTS + boost * np.eye(2, 3), _SLOPES * (regime != "reduced")], axis=-1)

    rng = np.random.default_rng([1, seed])
    state = _choose(np.column_stack([np.ones(records), x1, x2]) @ _ECOLOGY.T, rng)
    label = _choose(classification[state, :, 0] + classification[state, :, 1] * z[:, None], rng)
    table = pl.DataFrame({"x1": x1, "x2": x2, "z": z}).with_columns(
        reported=pl.Series(LABELS).gather(label),
        verified=pl.Series(STATES).gather(state),
        heldout=(rng.permutation(records) < round(held_out * records)).astype(np.int8),
    )
    truth = [
        grid(process=["ecology"], state=STATES[:1], term=["Intercept", "x1", "x2"]).with_columns(truth=_ECOLOGY[0]),
        grid(process=["classification"], state=STATES, label=STATES, term=["Intercept", "z"]).with_columns(
            truth=classification[:, :2].ravel()
        ),
    ]
    return table, pl.concat(truth, how="diagonal").select("process", "state", "label", "term", "truth")


def _choose(logits: Floats, rng: np.random.Generator) -> Ints:
    return rng.multinomial(1, special.softmax(logits, axis=1)).argmax(axis=1)
