"""What borrowing does for a simulated region of 100 records, beside two of 1,500.

python -m benchmarks.modeling.small_region [REPLICATES]

Regions differ: each has its own species shares, and its own level and pattern of mistakes.
"""

import sys
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import special

from idtrail import modeling

STATES = list("abcd")
LEVELS = pl.DataFrame({"experience": range(1, 11)})
SPEC = modeling.ModelSpec(
    model="pooled", ecology="x", classification="experience", states=STATES, count="n", draws=1000
)


def main(replicates=40):
    print("Simulated data\n| Regions differ by, in logits | RMSE of pooled | Of variable |")
    for spread in (0, 0.25, 0.5, 1):
        errors = np.sqrt(np.mean([squared_errors(seed, spread) for seed in range(int(replicates))], axis=0))
        print(f"| {spread} |", *(f"{error:.4f} |" for error in errors), flush=True)


def squared_errors(seed, spread):
    """The mean over states, labels and levels of experience, for each model."""
    rng = np.random.default_rng(seed)
    # About a tenth of reports are wrong, more for novices, and some pairs are confused far more than others.
    shared = rng.normal(-3.8, 1, (4, 4))
    (small, truth), *others = (simulate_region(size, shared, spread, rng) for size in (100, 1500, 1500))
    borrowed = modeling.lend(pl.concat(table for table, _ in others), SPEC)
    fits = [
        modeling.fit_misclassification(small, SPEC, borrowed=borrowed),
        modeling.fit_misclassification(small, replace(SPEC, model="variable")),
    ]
    return [((fit.confusion(LEVELS)["mean"] - truth.ravel()) ** 2).mean() for fit in fits]


def simulate_region(size, shared, spread, rng):
    """Its records, four in five verified, and its confusion probabilities as (experience, state, label)."""
    logits = shared + spread * (rng.normal() + rng.normal(size=(4, 4))) - 0.15 * np.arange(-4.5, 5)[:, None, None]
    confusion = special.softmax(logits * (1 - np.eye(4)), axis=-1)
    x, level = rng.normal(size=size), rng.integers(10, size=size)
    shares = special.softmax(rng.normal(0, 0.5, 4) + x[:, None] * [-0.8, 0, 0.3, 0.7], axis=1)
    state = rng.multinomial(1, shares).argmax(axis=1)
    label = rng.multinomial(1, confusion[level, state]).argmax(axis=1)
    table = pl.DataFrame({"x": x, "experience": level + 1, "reported": np.array(STATES)[label], "n": 1})
    table = table.with_columns(
        verified=pl.when(pl.Series(rng.random(size) < 0.8)).then(pl.Series(STATES).gather(state))
    )
    return pl.concat([table, pl.DataFrame({"reported": STATES, "n": 0})], how="diagonal_relaxed"), confusion


if __name__ == "__main__":
    main(*sys.argv[1:])
