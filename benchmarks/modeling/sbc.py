"""Simulation-based calibration (Talts et al. 2018): truths drawn from the prior must rank uniformly.

python -m benchmarks.modeling.sbc [REPLICATES [PRIORS [MODEL...]]]

Records, votes and Dirichlet rows are simulated here, apart from the code that fits them.
"""

import sys
from collections import Counter

import numpy as np
import polars as pl
from scipy import special, stats

from idtrail import modeling
from idtrail.errors import TooFewRecordsError
from idtrail.modeling.inference.cache import load_family
from idtrail.modeling.misclassification.model import FAMILY, Model

RECORDS, RANKED_DRAWS, BINS = 150, 99, 10


def main(replicates=200, priors="default", *models):
    print("Simulated data\n| Model | Fits | Quantities | Smallest p, times their number | By NUTS | Unconverged |")
    for model in models or (*modeling.PAPER_MODELS, "score", *["pooled"] * (priors == "default")):
        ranks, tally = run(model, priors, int(replicates))
        print(model, *ranks.shape, round(adjusted_p(ranks), 3), tally["nuts"], tally["unconverged"], sep=" | ")
        sys.stdout.flush()


def adjusted_p(ranks):
    """Bonferroni's bound from a chi-squared test of each quantity's ranks."""
    counts = [np.bincount(column * BINS // (RANKED_DRAWS + 1), minlength=BINS) for column in ranks.T]
    return min(1.0, len(counts) * stats.chisquare(counts, axis=1).pvalue.min())


def run(name, priors, replicates):
    ranks, tally = [], Counter()
    for seed in range(replicates):
        rng = np.random.default_rng([seed, modeling.MODELS.index(name)])
        table, spec, truth = simulate(name, priors, rng)
        try:
            fit = modeling.fit_misclassification(table, spec)
        except TooFewRecordsError:
            # Choosing replicates by their data alone leaves the ranks uniform.
            continue
        tally.update(nuts="nuts" in fit.summary["method"], unconverged=not fit.summary["converged"])
        if problem := fit.summary["problem"]:
            wrong = (table["reported"] != table["true"]).mean()
            print(f"{name}, replicate {seed}, {wrong:.0%} wrong: {problem}", file=sys.stderr)
        model = fit.estimate.model
        draws = watched(model.unpack(fit.estimate.posterior.values[:: spec.draws // RANKED_DRAWS][:RANKED_DRAWS]))
        true = watched({process: values[None] for process, values in truth.items()})
        # Excluded slopes tie at zero.
        ranks.append((draws < true).sum(axis=0) + rng.integers((draws == true).sum(axis=0) + 1))
    return np.array(ranks), tally


def watched(values):
    """The ecological coefficients, the confusion probabilities at two covariate rows, and the habits."""
    classification = values["classification"]
    at = [classification[..., 0], classification.sum(axis=-1)]
    parts = [values["ecology"][:, :-1], *(special.softmax(logits, axis=-1) for logits in at), values["testimony"]]
    return np.hstack([part.reshape(len(part), -1) for part in parts]).round(9)


def simulate(name, priors, rng):
    is_pooled = name == "pooled"
    states = list("abc" if is_pooled else "ab")
    spec = modeling.ModelSpec(
        model=name,
        ecology="x",
        classification="z",
        priors=priors,
        states=states,
        count="n",
        draws=1000,
        region="region" if is_pooled else None,
        seed=int(rng.integers(2**31)),
    )
    scores = rng.dirichlet(np.ones(len(states)), RECORDS)
    # The first three rows count for nothing, and keep every label in the model.
    rows = pl.DataFrame({"x": rng.normal(size=RECORDS), "z": rng.integers(-2, 3, RECORDS)}).with_columns(
        region=np.arange(RECORDS) % 2, n=(np.arange(RECORDS) >= 3).astype(int)
    )
    rows = rows.hstack(pl.DataFrame(scores, [f"score_{state}" for state in states]))
    blank = rows.with_columns(
        reported=np.resize(list("abc"), RECORDS), verified=np.resize(states, RECORDS), votes=pl.lit("a")
    )
    model = Model(blank, spec)
    truth = draw_from_prior(model, rng)

    def choose(logits):
        return rng.multinomial(1, special.softmax(logits, axis=1)).argmax(axis=1)

    x, z = (own_units(rows, design.names) for design in model.designs.values())
    state = choose(x @ truth["ecology"].T + (name == "score") * np.log(scores + 0.01))
    label = choose(np.einsum("nkt,nt->nk", truth["classification"][state], z))
    label[:3] = range(3)
    table = rows.with_columns(reported=np.array(list("abc"))[label], true=np.array(states)[state])
    if is_pooled:
        habits = special.expit(truth["testimony"])
        return table.hstack(review(table, habits, rng)), spec, truth
    return table.with_columns(verified=pl.when(pl.Series(rng.random(RECORDS) < 0.7)).then("true")), spec, truth


def own_units(rows, names):
    columns = {"Intercept": np.ones(RECORDS), **{f"region[{n}]": rows["region"] == n for n in (0, 1)}, **rows.to_dict()}
    return np.column_stack([columns[name] for name in names])


def draw_from_prior(model, rng):
    included = model.inclusion_patterns[rng.integers(len(model.inclusion_patterns))]
    alternative, sd = model.alternative(load_family(FAMILY)[0], included), model.prior(included).arrays["sd"]
    point = alternative.density.start[None].copy()
    alternative.density.variables(point)["effect"][:] = sd * rng.normal(size=len(sd))
    truth = model.unpack(alternative.quantities(point)[0])
    if model.spec.model in ("constant", "main"):
        shapes = rng.exponential(size=truth["classification"].shape)
        truth["classification"] = stats.loggamma.rvs(shapes, random_state=rng)
    return truth


def review(table, habits, rng):
    """People vote until more than two thirds agree, or they lose interest: so verdicts are selective."""
    errs, repeats, *rest = habits
    revises, yields = ({True: wrong, False: right} for wrong, right in np.reshape(rest, (2, 2)))

    def opinion(true, ruled_out):
        return str(rng.choice(sorted(set("abc") - {true, ruled_out}))) if rng.random() < errs else true

    reviews = []
    for reported, true in table.select("reported", "true").rows():
        wrong, votes, own, verified = reported != true, [], reported, None
        if alone := bool(rng.random() < revises[wrong]):
            own = opinion(true, reported) if wrong else str(rng.choice(sorted(set("abc") - {true})))
        while rng.random() < (0.2 if verified else 0.8):
            votes.append(reported if wrong and rng.random() < repeats else opinion(true, reported))
            gives_way = not alone and votes[-1] != reported and rng.random() < yields[wrong]
            own = votes[-1] if gives_way else own
            name, support = Counter([own, *votes]).most_common(1)[0]
            verified = name if 3 * support > 2 * (len(votes) + 1) else None
            if gives_way:
                break
        reviews.append({"verified": verified, "votes": "|".join(votes), "revised": own, "revised_alone": alone})
    return pl.DataFrame(reviews, infer_schema_length=None)


if __name__ == "__main__":
    main(*sys.argv[1:])
