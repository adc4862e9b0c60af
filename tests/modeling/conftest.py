import numpy as np
import polars as pl
import pytest
from scipy.special import softmax


@pytest.fixture(scope="session")
def simulate():
    """Draws records from logits given as functions of the covariates. `true` holds every state."""

    def simulate(size, states, labels, state_logits, label_logits, *, seed, verified=1.0):
        rng = np.random.default_rng(seed)
        rain, experience = rng.normal(800, 200, size).round(-1), rng.integers(1, 11, size)

        def choose(logits):
            return rng.multinomial(1, softmax(np.array(logits, dtype=float), axis=1)).argmax(axis=1)

        state = choose([state_logits(r) for r in rain])
        label = choose([label_logits(e)[s] for e, s in zip(experience, state, strict=True)])
        table = pl.DataFrame(
            {
                "rain": rain,
                "experience": experience,
                "true": np.array(states)[state],
                "reported": np.array(labels)[label],
                "chance": rng.random(size),
            }
        )
        return table.with_columns(verified=pl.when(pl.col("chance") < verified).then("true"))

    return simulate


@pytest.fixture(scope="session")
def records(simulate):
    """Two states and three labels, with a third of the records unverified."""
    return simulate(
        400,
        ["a", "b"],
        ["a", "b", "genus"],
        lambda rain: [(rain - 800) / 150, 0],
        lambda experience: [[1 + 0.3 * experience, 0, 0], [0, 1 + 0.3 * experience, 0]],
        seed=1,
        verified=0.67,
    )
