"""What photo scores add: on the real gulls, and under simulated classifiers.

python -m benchmarks.modeling.fusion gulls [SPLITS] | simulated [WORLDS]
"""

import itertools
import sys
from dataclasses import replace

import numpy as np
import polars as pl
from scipy import special

from benchmarks.modeling.real_data import GULL_STUDY
from benchmarks.modeling.real_data import gulls as real_gulls
from idtrail import modeling

GULLS = modeling.ModelSpec(
    model="fused", ecology="precipitation_mm", classification="experience", region="country", draws=1000
)
STATES = list("abcd")
SIMULATED = modeling.ModelSpec(model="fused", states=STATES, holdout="held", draws=1000)


def gulls(splits=5):
    """Intervals are 95% ones from resampling observers, of the mean over splits."""
    records, rng = real_gulls().filter(pl.col("country") != "NO"), np.random.default_rng(0)
    observer = records["observer"].rank("dense").to_numpy() - 1
    observers = observer.max() + 1
    weights = np.vstack([np.ones(observers), rng.multinomial(observers, [1 / observers] * observers, 2000)])
    found = [gull_forecasts(records, split) for split in range(int(splits))]
    measured = {
        name: np.mean([measures(each[name], weights[:, observer]) for each in found], axis=0) for name in found[0]
    }
    for name in ("fused", "fused, study"):
        measured[f"{name}, less believing"] = measured[name] - measured["believe the report"]
    measured["shuffled less pooled"] = measured["fused, shuffled"] - measured["pooled"]
    print("| Predictor | Log loss | Accuracy | Wrong reports in the most doubted tenth |")
    for name, rows in measured.items():
        cells = (
            f"{row[0]:.4f} ({np.quantile(row[1:], 0.025):.4f} to {np.quantile(row[1:], 0.975):.4f}) |" for row in rows
        )
        print(f"| {name} |", *cells)


def gull_forecasts(records, split):
    folds = modeling.folds_by(records, "observer", seed=split)
    runs = {
        "fused": (records, GULLS),
        "pooled": (records, replace(GULLS, model="pooled")),
        "fused, shuffled": (shuffled(records, split), GULLS),
    }
    found = {}
    for name, (table, spec) in runs.items():
        forecasts = modeling.cross_validate(table, spec, folds).sort("row")
        found[name] = forecasts.filter(predictor=spec.model)
    return found | {
        "believe the report": forecasts.filter(predictor="believe the report"),
        "fused, study": study(split),
    }


def study(split):
    """Each country as a study fits it, borrowing from the other two but nothing of a held-out observer."""
    records = real_gulls().with_columns(score_trained=pl.col("country") == "NO")
    spec, folds = (
        replace(GULL_STUDY, model="fused", draws=1000, holdout="held"),
        modeling.folds_by(records, "observer", seed=split),
    )
    forecasts = []
    for fold, country in itertools.product(range(5), ("DK", "FI")):
        flagged = records.with_row_index("place").with_columns(held=folds == fold)
        own, others = flagged.filter(country=country), flagged.filter(pl.col("country") != country)
        fit = modeling.fit_misclassification(own, spec, borrowed=modeling.lend(others, spec))
        assert fit.summary["converged"], fit.summary["problem"]
        found = fit.forecasts.filter(predictor="fused")
        forecasts.append(found.with_columns(row=own["place"].gather(found["row"])))
    return pl.concat(forecasts).sort("row")


def measures(forecasts, weights):
    """For each row of weights on the records."""
    doubt, wrong = forecasts["doubt"].to_numpy(), forecasts["is_wrong"].to_numpy()
    most_doubted = np.isin(np.arange(len(doubt)), np.argsort(-doubt)[: len(doubt) // 10])
    shares = weights / weights.sum(axis=1, keepdims=True)
    loss = -np.log(forecasts["probability"].to_numpy().clip(1e-300))
    found = wrong.sum() * (weights @ (wrong & most_doubted)) / (weights @ wrong)
    return [shares @ loss, shares @ forecasts["is_hit"].to_numpy(), found]


def shuffled(records, seed):
    return records.with_columns(records.select("^score_.*$").sample(fraction=1, shuffle=True, seed=seed))


def simulated(worlds=30):
    """1,400 verified records teach, and 4,000 are held out."""
    print("Simulated data\n| Predictor | Log loss | Wrong reports predicted, over those there were |")
    rows = []
    for seed in range(int(worlds)):
        table = simulate(np.random.default_rng(seed), 5400).with_columns(held=np.arange(5400) >= 1400)
        runs = {
            "fused": (table, SIMULATED),
            "pooled": (table, replace(SIMULATED, model="pooled")),
            "fused, shuffled": (shuffled(table, seed), SIMULATED),
            "score": (table, replace(SIMULATED, model="score")),
        }
        for name, (records, spec) in runs.items():
            fit = modeling.fit_misclassification(records, spec)
            own = fit.forecasts.filter(predictor=spec.model)
            rows.append((name, fit.evaluation["log_loss"][0], own["doubt"].sum(), own["is_wrong"].sum()))
    table = pl.DataFrame(rows, ["name", "loss", "doubt", "wrong"], orient="row")
    for name, loss, doubt, wrong in table.group_by("name", maintain_order=True).mean().rows():
        print(f"| {name} | {loss:.4f} | {doubt / wrong:.2f} |")


def simulate(rng, size):
    """A classifier of random skill and boldness. Some reports copy another that is fooled by the same photos."""
    states = len(STATES)
    alike = rng.uniform(0, 0.7, (states, states))
    alike = np.where(np.eye(states), 1, (alike + alike.T) / 2 * rng.uniform(0.3, 1.2))
    true = rng.choice(states, size, p=rng.dirichlet(np.full(states, 6)))
    clarity = rng.uniform(2.2, 5) * rng.lognormal(0, rng.uniform(0.2, 0.6), (size, 1))
    misleading, shared = rng.normal(size=(size, states)), rng.uniform(0.2, 0.9)

    def logits():
        noise = shared**0.5 * misleading + 0.8 * (1 - shared) ** 0.5 * rng.standard_t(5, (size, states))
        return clarity * alike[true] + noise + rng.normal(0, 0.3, states)

    scores = special.softmax(rng.uniform(1, 5) * logits(), axis=1)
    suggested = (logits() + 2 * np.eye(states)[true]).argmax(axis=1)
    # A few photos show another bird, and faint scores may go unlisted.
    astray = rng.random(size) < rng.choice([0, 0.03, 0.08])
    scores[astray] = scores[rng.integers(size, size=astray.sum())]
    scores[scores < rng.integers(2) * rng.lognormal(-8, 3, (size, 1)).clip(max=0.05)] = np.nan

    rate = rng.choice([0.008, 0.015, 0.04])
    mistakes = np.exp(2 * alike + rng.normal(0, 0.5, alike.shape)) * (1 - np.eye(states))
    mistakes = np.column_stack([mistakes / mistakes.sum(axis=1, keepdims=True), np.full(states, 0.2)]) / 1.2
    own = rng.multinomial(1, (rate * mistakes + (1 - rate) * np.eye(states, states + 1))[true]).argmax(axis=1)
    copies = rng.random(size) < rng.uniform(0, 0.2)
    names = np.array([*STATES, "other"])
    columns = {f"score_{state}": column for state, column in zip(STATES, scores.T, strict=True)}
    table = pl.DataFrame({"reported": names[np.where(copies, suggested, own)], "verified": names[true], **columns})
    return table.fill_nan(None)


if __name__ == "__main__":
    {"gulls": gulls, "simulated": simulated}[sys.argv[1]](*sys.argv[2:])
