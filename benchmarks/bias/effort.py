"""What absence weights do: to the importance of effort in the Swiss surveys, and to the map of a simulated species.

python -m benchmarks.bias.effort
"""

from dataclasses import replace
from unittest import mock

import polars as pl

from benchmarks.bias.real_data import read, show
from idtrail.modeling.bias import MapSpec, model_distribution, simulate_survey, trees

SEEDS, WORLDS = 5, 20


def swiss_surveys():
    grid = read("swiss/switzerland_grid").rename({"x": "coordx", "y": "coordy"})
    lists = read("swiss/woodpecker_checklists").join(grid, on=["coordx", "coordy"], how="left", maintain_order="left")
    return {
        "crossbill": (
            read("swiss/crossbill_visits"),
            MapSpec(covariates=["elev", "forest"], response="detected", day="day_of_year", per="year"),
        ),
        "woodpecker": (
            lists,
            MapSpec(
                covariates=["elevation", "forest", "water"], response="y", visits="nsurvey", day="jdate", per="year"
            ),
        ),
    }


def swiss():
    tables = []
    for name, (table, spec) in swiss_surveys().items():
        for seed in range(SEEDS):
            fit = model_distribution(table, replace(spec, variants="none", seed=seed))
            tables.append(
                fit.effort_importance.with_columns(survey=pl.lit(name), seed=seed, sites=fit.summary["sites"])
            )
    wide = pl.concat(tables).pivot("variant", index=["survey", "sites", "covariate", "seed"], values="importance")
    cut = 1 - pl.col("weighted") / pl.col("none")
    return wide.group_by("survey", "sites", "covariate", maintain_order=True).agg(
        (pl.col("none", "weighted").mean() * 1000).name.suffix(" x 1000"),
        cut=cut.mean(),
        least=cut.min(),
        most=cut.max(),
    )


def tree_counts():
    """What choosing the count for each data set could gain."""
    rows = []
    for name, (table, spec) in swiss_surveys().items():
        for count in (50, trees.TREES, 400, 1000):
            with mock.patch.object(trees, "TREES", count):
                scores = model_distribution(table, replace(spec, variants="none")).scores
            rows.append((name, count, *scores.select("auc", "auc_se", "brier").row(0)))
    return pl.DataFrame(rows, schema=["survey", "trees", "auc", "auc_se", "brier"], orient="row")


def simulated():
    rows = []
    for seed in range(WORLDS):
        world = simulate_survey(seed=seed)
        spec = MapSpec(covariates=["elevation", "forest"], visits="visits", day="day", folds=2, seed=seed)
        fit = model_distribution(world.sites, spec, world.grid)
        for name in fit.summary["variants"]:
            error = fit.maps[name] - fit.maps["truth"]
            rows.append((name, seed, (error**2).mean() ** 0.5, fit.maps.select(pl.corr(name, "truth")).item()))
    table = pl.DataFrame(rows, schema=["variant", "seed", "rmse", "correlation"], orient="row")
    table = table.with_columns(closer=pl.col("rmse") < pl.col("rmse").first().over("seed"))
    return table.group_by("variant", maintain_order=True).agg(pl.mean("rmse", "correlation"), pl.sum("closer"))


if __name__ == "__main__":
    show(swiss())
    show(tree_counts())
    show(simulated())
