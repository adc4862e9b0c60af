import json
import subprocess
import sys

import polars as pl
import pytest
from click.testing import CliRunner

from idtrail.cli import main


@pytest.fixture
def run(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world.sites.head(400).write_csv("sites.csv", separator=";", decimal_comma=True)
    world.grid.write_parquet("grid.parquet")
    return lambda line: CliRunner().invoke(main, ["bias", *line.split()], catch_exceptions=False)


def test_thinning_writes_the_rows_back_and_loads_nothing_heavy(tmp_path):
    (tmp_path / "in.csv").write_text(
        "id,decimalLongitude,decimalLatitude,m\n007,-5.5,1.0,9\n008,-5.5,1.01,3\n009,NA,1.0,1\n"
    )
    code = (
        "import sys; from idtrail.cli import main; main(standalone_mode=False); "
        "assert not {'lightgbm', 'matplotlib', 'numba', 'pandas'} & set(sys.modules)"
    )
    line = ["bias", "thin", "in.csv", "--km", "10", "--priority", "m", "--lowest-first", "--out", "out.csv"]
    done = subprocess.run([sys.executable, "-c", code, *line], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("Kept 1 of 3 rows, at least 10 km apart")
    assert done.stderr == "Rows without coordinates, which are not kept: 1.\n"
    written = (tmp_path / "out.csv").read_text().splitlines()
    assert written[1:] == ["007,-5.5,1.0,9,false", "008,-5.5,1.01,3,true", "009,,1.0,1,false"]


def test_a_swept_distance_lowers_the_measured_index(run, tmp_path):
    assert (
        "km apart"
        in run("thin sites.csv --reference grid.parquet --covariates elevation --kept-only --out few.csv").output
    )
    indices = []
    for name in ("sites.csv", "few.csv"):
        assert run(f"measure {name} --reference grid.parquet --covariates elevation --out bias").exit_code == 0
        indices.append(json.loads((tmp_path / "bias" / "index.json").read_text())["index"])
    assert indices[1] < indices[0]
    assert (tmp_path / "bias" / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_model_writes_its_tables_and_leaves_none_of_an_earlier_one(run, tmp_path):
    line = "model sites.csv --covariates elevation,forest --folds 2 --out map"
    result = run(f"{line} --visits visits --day day --grid grid.parquet --survey grid.parquet --survey-response truth")
    assert "The map to use is weighted." in result.output
    assert pl.read_parquet("map/survey.parquet")["variant"].to_list() == ["none", "thinned", "weighted", "both"]
    assert pl.read_parquet("map/maps.parquet").height == 3600
    assert (tmp_path / "map" / "maps.png").exists()
    assert "would replace map/survey.parquet" in run(f"{line} --survey map/survey.parquet").output
    run(f"{line} --variants none")
    names = sorted(path.name for path in (tmp_path / "map").glob("[!.]*"))
    assert names == ["held_out.parquet", "importance.parquet", "importance.png", "scores.parquet", "summary.json"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("thin sites.csv --out x.csv", "Give a distance"),
        ("thin sites.csv --km 1 --km 2 --out x.csv", "Give --reference"),
        ("thin sites.csv --km 0 --out x.csv", "x>0"),
        ("thin sites.csv --km 1 --out x.doc", "the ending picks the format"),
        ("thin sites.csv --km 1 --coordinates x --out x.csv", "Name two columns"),
        ("measure sites.csv --reference grid.parquet", "Name at least one covariate"),
        ("model sites.csv --covariates forest --variants target_group --out x", "no variant"),
        ("model sites.csv --covariates forest --species Loxia --out x", "No row of column"),
    ],
)
def test_a_mistake_is_explained_and_writes_nothing(run, tmp_path, line, message):
    result = run(line)
    assert result.exit_code
    assert message in result.output
    assert not list(tmp_path.glob("x*"))


def test_thinning_keeps_namibia_and_writes_over_no_rows(run, tmp_path):
    given = "lon,lat,countryCode\n17,-22,NA\nNA,NA,NA\n18,-25,ZA\n19,-26,\n"
    (tmp_path / "in.csv").write_text(given)
    run("thin in.csv --km 1 --out out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == ["17,-22,NA,true", "18,-25,ZA,true", "19,-26,,true"]
    assert "would be lost" in run("thin in.csv --km 900 --kept-only --out in.csv").output
    assert (tmp_path / "in.csv").read_text() == given


def test_a_survey_in_two_files_is_matched_by_their_shared_columns(run, world):
    survey = world.sites.tail(300).with_row_index("id")
    survey.write_csv("whole.csv")
    survey.select("id", "forest").write_csv("env.csv")
    survey.select("id", "present").reverse().write_csv("found.csv")
    survey.select("id", "present").head(9).write_csv("few.csv")
    survey.select("present", id=1).write_csv("twice.csv")
    survey.select("present", id=pl.lit("a")).write_csv("words.csv")
    line = "model sites.csv --covariates forest --folds 2 --variants none --out map --survey"
    apart = run(f"{line} env.csv --survey found.csv").output
    assert "On the survey" in apart
    assert apart == run(f"{line} whole.csv").output
    for name in ("few.csv", "twice.csv", "words.csv", "sites.csv"):
        assert "do not match row for row" in run(f"{line} found.csv --survey {name}").output
