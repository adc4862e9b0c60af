"""Calibration, the verification curve, and the commands."""

from dataclasses import asdict
from pathlib import Path

import polars as pl
import pytest
from scipy import stats

from idtrail.cli.occupancy import studies
from idtrail.cli.occupancy.fit import read_survey
from idtrail.modeling import local_workers
from idtrail.modeling.occupancy import OccupancyCalibration, OccupancySpec, Survey, calibrate_fit, calibrate_occupancy
from idtrail.modeling.occupancy.model import Model

CONSTANT, LOOKALIKE = OccupancySpec(occ="x"), OccupancySpec(occ="x", fp="w")


def made_up(cells, interval=0.95):
    """A study from each share verified's counts of fits that cover, that miss, and that did not converge."""
    rows = [
        asdict(Survey(frac_verified=share))
        | {"model": "m", "replicate": number, "process": "occ", "term": "x", "converged": outcome != 2}
        | {"truth": outcome, "mean": 0, "lower": -0.5, "upper": 0.5, "check_flagged": False}
        for share, counts in cells.items()
        for number, outcome in enumerate(kind for kind, count in enumerate(counts) for _ in range(count))
    ]
    return OccupancyCalibration(pl.DataFrame(rows), interval)


@pytest.mark.parametrize(
    ("counts", "interval", "verdict"),
    [
        ((94, 6, 0), 0.95, "ok"),
        ((10, 0, 0), 0.95, "unclear"),
        ((17, 3, 0), 0.95, "low"),
        ((18, 2, 0), 0.95, "unclear"),
        ((78, 22, 0), 0.95, "low"),
        ((780, 220, 0), 0.95, "low"),
        ((60, 40, 0), 0.95, "collapsed"),
        ((160, 40, 0), 0.8, "ok"),
        ((94, 1, 5), 0.95, "ok"),
        ((80, 0, 20), 0.95, "unconverged"),
    ],
)
def test_a_verdict_allows_for_chance_the_nominal_level_and_lost_fits(counts, interval, verdict):
    (row,) = made_up({0.3: counts}, interval).parameters.to_dicts()
    assert (row["verdict"], row["unconverged"], row["fits"]) == (verdict, counts[2], sum(counts[:2]))
    wilson = stats.binomtest(counts[0], sum(counts[:2])).proportion_ci(method="wilson")
    assert (row["coverage_lower"], row["coverage_upper"]) == pytest.approx(wilson)


def test_enough_is_the_least_share_from_which_nothing_fails():
    good, bad = (95, 5, 0), (50, 50, 0)
    assert made_up({0.9: good, 0.5: good, 0.3: bad, 0.1: good}).enough().row(0) == ("m", 0.5, "ok")
    assert made_up({0.1: good, 0.9: bad}).enough().row(0) == ("m", None, "collapsed")


def test_a_study_resumes_and_counts_the_fits_that_fail(tmp_path):
    surveys = [Survey(nsite=60, nocc=6), Survey(nsite=60, nocc=1, frac_verified=0)]
    with local_workers(1) as executor:
        first = calibrate_occupancy(tmp_path, executor, surveys, {"constant": CONSTANT}, replicates=2)
        times = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
        longer = calibrate_occupancy(tmp_path, executor, surveys, {"constant": CONSTANT}, replicates=3)
    assert times.items() < {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}.items()
    assert longer.replicates.filter(pl.col("replicate") < 2).equals(first.replicates)
    assert longer.scores_of().select("nocc", "unconverged", "verdict").rows() == [
        (6, 0, "unclear"),
        (1, 3, "unconverged"),
    ]


@pytest.mark.extended
def test_a_constant_rate_collapses_under_structured_confusion_in_worker_processes(tmp_path):
    survey = Survey(p10=0.2, conf_effect=1.5, conf_cor=0.7, frac_verified=0.9)
    with local_workers(2) as executor:
        study = calibrate_occupancy(
            tmp_path, executor, [survey], {"1": CONSTANT, "w": LOOKALIKE}, replicates=25, check=True
        )
    constant, lookalike = study.scores_of().to_dicts()
    assert (constant["verdict"], constant["flagged"]) == ("collapsed", 1)
    assert lookalike["coverage"] >= 0.84
    assert lookalike["flagged"] <= 0.2


@pytest.mark.extended
def test_a_real_design_is_calibrated_from_its_own_fit(fitted, tmp_path):
    with local_workers(1) as executor:
        study = calibrate_fit(tmp_path, executor, fitted, {"1": CONSTANT, "w": LOOKALIKE}, replicates=30)
    constant, lookalike = study.scores_of().to_dicts()
    assert constant["bias"] > 0.1 > abs(lookalike["bias"])
    assert study.parameters.filter(model="w")["coverage"].min() >= 0.8


def test_simulate_and_then_fit_as_the_command_says(occupancy):
    advice = occupancy(
        "simulate", "--out", "s.csv", "--truth", "t.csv", "--nsite", 120, "--nocc", 8, "--conf-effect", 1.5
    )
    Path("grid.csv").write_text("name;X\nlow;-1,5\nhigh;1,5\n")
    printed = occupancy(
        *advice.split()[advice.split().index("idtrail") + 2 :], "--grid", "grid.csv", "--compare", "none"
    )
    assert "Believing every detection" in printed
    found = pl.read_parquet("fit/parameters.parquet").join(pl.read_csv("t.csv"), on=["process", "term"])
    assert found.height == 5
    assert ((found["mean"] - found["truth"]).abs() < 3 * found["sd"]).all()
    assert pl.read_parquet("fit/predictions.parquet")["psi"].is_sorted(descending=True)
    assert pl.read_parquet("fit/comparison.parquet")["model"].to_list() == ["fp ~ w", "fp ~ none"]
    occupancy("fit", "s.csv", "--out", "fit", "--draws", 1000)
    assert not Path("fit/comparison.parquet").exists()


def test_a_file_as_typed_keeps_its_sites_and_its_checks(tmp_path):
    rows = [
        "Site;Detected;True seen;False-Seen",
        "plot 1.1;1;1;0",
        "plot\xa01.1;0;;",
        "plot  1.10;1;0;1",
        "plot 1.10;0;NA;NA",
    ]
    (tmp_path / "s.csv").write_text("\n".join(rows), "utf-8")
    model = Model(read_survey(tmp_path / "s.csv", CONSTANT, None, None), OccupancySpec())
    assert model.occasions.site_names["site"].to_list() == ["plot 1.1", "plot 1.10"]
    assert model.tallies.is_certain.tolist() == [True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "s.csv", "--plot", "x"], 'No formula of this model holds "x"'),
        (["fit", "s.csv", "--auto", "y"], "Drop --auto"),
        (["fit", "s.csv", "--occ", "x", "--grid", "grid.csv"], 'no column "x"'),
        (["fit", "s.csv", "--fp", "none", "--random-fp"], "cannot have a site effect"),
        (["calibrate", "--fp", "wind"], 'no column "wind"'),
        (["calibrate", "--p10", 5], "p10 is 5"),
        (["calibrate", "--interval", 95, "--workers", 1], "such as 0.95"),
        (["calibrate", "--like", "s.csv", "--nsite", 50], "Drop --nsite"),
        (["curve", "--occ", "w"], 'Keep "x"'),
    ],
)
def test_a_mistaken_command_says_why_and_writes_nothing(occupancy, arguments, message):
    Path("s.csv").write_text("site,detected,x\na,1,1\na,0,1\nb,0,2\n")
    Path("grid.csv").write_text("cell,height\n1,20\n")
    assert message in occupancy(*arguments, "--out", "out", fails=True)
    assert not Path("out").exists()


@pytest.mark.parametrize("arguments", [["sites.parquet"], ["s.parquet", "--grid", "sites.parquet"]])
def test_results_never_replace_a_table_that_was_given(occupancy, structured, arguments):
    for name in ("s.parquet", "sites.parquet"):
        structured[0].write_parquet(name)
    assert "would replace sites.parquet" in occupancy("fit", *arguments, "--out", ".", fails=True)
    assert pl.read_parquet("sites.parquet").equals(structured[0])


@pytest.mark.extended
def test_a_curve_does_not_pass_a_model_by_its_slope_alone(occupancy, monkeypatch):
    good, bad = (made_up({0.125: counts}).replicates for counts in ((95, 5, 0), (50, 50, 0)))
    parts = (
        each.with_columns(term=pl.lit(term), model=pl.lit(model), problem=pl.lit(None, pl.String))
        for model, level in (("sound", good), ("inflated", bad))
        for term, each in (("x", good), ("Intercept", level))
    )
    Path("c").mkdir()
    monkeypatch.setattr(studies, "_run", lambda *_, **__: OccupancyCalibration(pl.concat(parts), 0.95))
    sound, inflated = occupancy("curve", "--out", "c", "--frac-verified", 0.125).splitlines()[-2:]
    assert sound == "sound: 12.5% of sites verified is enough for the slope."
    assert inflated.endswith("intercept cannot be trusted even at 12.5%: its coverage is collapsed.")


@pytest.mark.extended
def test_a_study_says_why_its_fits_were_left_out(occupancy):
    printed = occupancy("curve", "--out", "c", "--nocc", 1, "--frac-verified", 0, "--reps", 2, "--workers", 1)
    assert "Fits left out: 2. The first one's reason: No site has a second occasion" in printed


@pytest.mark.extended
def test_the_studies_and_a_fit_draw_their_plots(occupancy):
    design = ["--nsite", 150, "--p10", 0.2, "--conf-effect", 1.5, "--conf-cor", 0.7]
    shares = ["--frac-verified", 0.5, "--frac-verified", 0.9]
    assert "even 90% of sites verified is not enough" in occupancy(
        "curve", "--out", "c", *design, *shares, "--reps", 8, "--workers", 1
    )
    occupancy("simulate", "--out", "s.parquet", *design)
    occupancy("calibrate", "--out", "l", "--like", "s.parquet", "--occ", "x", "--fp", "w", "--reps", 2, "--workers", 1)
    occupancy("fit", "s.parquet", "--out", "f", "--occ", "x", "--fp", "w + x", "--plot", "x")
    assert all(Path(name).stat().st_size > 10_000 for name in ("c/curve.png", "l/coverage.png", "f/effects.png"))
