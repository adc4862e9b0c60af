"""Published data. Ontario's independent survey is left to the benchmark, so that nothing is ever tuned to it."""

import polars as pl
import pytest

from idtrail.modeling.bias import MapSpec, measure_bias, model_distribution, thin


@pytest.fixture
def read(real_data):
    return lambda name: pl.read_csv(real_data / "bias" / f"{name}.csv", null_values="NA", infer_schema_length=None)


def test_thinning_keeps_as_many_as_the_best_known(read):
    mice, turtles = read("thinning/heteromys"), read("thinning/caretta")
    assert {thin(mice, km=10, seed=seed).sum() for seed in range(10)} == {124}
    assert min(thin(turtles, km=50, seed=seed).sum() for seed in range(10)) >= 340


def test_ontario_has_the_index_that_a_separate_program_found(read):
    records = read("ontario/CANtrain_po")
    summary = measure_bias(records, read("ontario/CANtrain_bg"), records[:, 6:].drop("ontveg").columns).summary
    assert (summary["sites"], round(summary["index"], 3)) == (3573, 0.635)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("crossbill_visits", {"response": "detected", "day": "day_of_year", "covariates": ["elevation", "forest"]}),
        (
            "woodpecker_checklists",
            {"response": "y", "day": "jdate", "visits": "nsurvey", "covariates": ["elevation", "forest", "water"]},
        ),
    ],
)
def test_weights_halve_the_importance_of_effort(read, name, columns):
    spec = MapSpec(per="year", variants="none", **columns)
    fit = model_distribution(read(f"swiss/{name}"), spec, read("swiss/switzerland_grid"))
    before, after = fit.effort_importance.filter(covariate="effort")["importance"]
    assert after < before / 2
