"""The folder in which the manual's snippets run: the demo, and simulated files under the names that the pages use."""

import shutil
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import idtrail
from idtrail.modeling import bias, occupancy
from idtrail.sandbox import serve
from idtrail.steps.simulated import demo_world, simulated_workspace
from support.network import watched_network
from support.workspaces import command

GULLS = ("Larus argentatus", "Larus canus", "Larus fuscus", "Larus marinus")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """`stand_ins` has what takes the place of each real name in a snippet."""
    home = tmp_path_factory.mktemp("manual")
    folder, world = home / "idtrail-demo", demo_world()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        assert command("demo").exit_code == 0
    write_records(folder, world)
    write_model_tables(folder, world.species[:2])
    held = idtrail.query("from observations", folder).select("observation_id")
    people = world.truth().join(held, on="observation_id").sort("observation_id")
    people = people.unique("observer_id", keep="first", maintain_order=True)
    stand_ins = dict(zip(GULLS, world.species, strict=True)) | {
        "precipitation": "rainfall",
        "chelsa/bio12": str(folder / "simulated-rainfall.tif"),
        "observations/123456": f"observations/{people['observation_id'][0]}",
        "forget 98765": f"forget {people['observer_id'][1]}",
        "--replicates 20": "--replicates 2 --workers 1",
        "replicates=20": "replicates=2",
    }
    with serve(world) as services:
        simulated_workspace(folder, world, services)
        yield SimpleNamespace(folder=folder, services=services, stand_ins=stand_ins)


@pytest.fixture
def in_a_copy(demo, workspace, tmp_path, monkeypatch):
    """A request for any host but this one would end at a proxy that passes nothing on."""
    monkeypatch.chdir(shutil.copytree(demo.folder, workspace, symlinks=True))
    with watched_network(tmp_path) as network:
        for name, value in (network.environment | dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1")).items():
            monkeypatch.setenv(name, value)
        yield
    assert network.proxied == []


def write_records(folder, world):
    world.write_dwca(folder / "download.zip")
    (folder / "observations").mkdir()
    world.write_api_json(folder / "observations" / "gulls.json")
    reports = """select gbif_id, reported_name as reported, accepted_name as verified from verifications
        where gbif_id is not null and reported_name is not null order by all"""
    reports = idtrail.query(reports, folder)
    reports.write_csv(folder / "reports.csv")
    reports.select("gbif_id", taxon_1="reported", score_1=0.9).write_csv(folder / "classifier_top5.csv")


def write_model_tables(folder, species):
    rng, size, names = np.random.default_rng(0), 600, np.array(species)
    rain = rng.normal(size=size)
    state = (rng.logistic(size=size) < rain).astype(int)
    score = rng.beta(2 + 4 * state, 6 - 4 * state)
    records = {
        "country": rng.choice(["NO", "DK"], size),
        "rain": rain,
        "experience": rng.integers(1, 11, size),
        "reported": names[state ^ (rng.random(size) < 0.1)],
        "verified": pl.Series(names[state]).scatter(range(0, size, 4), None),
        **{f"score_{name.replace(' ', '_')}": each for name, each in zip(species, (1 - score, score), strict=True)},
    }
    pl.DataFrame(records).write_csv(folder / "records.csv")

    land = bias.simulate_survey(sites=size)
    land.grid.rename({"elevation": "rain"}).write_csv(folder / "area.csv")
    birds = land.sites.select("x", "y", "forest", rain="elevation", species=pl.Series(names[land.sites["present"]]))
    birds.write_csv(folder / "birds.csv")
    date = pl.date(2024, 1, 1) + pl.duration(days=pl.col("day").cast(int))
    visits = land.sites.select("x", "y", "elevation", "forest", detected="present", year=2024, date=date)
    visits.write_csv(folder / "visits.csv")

    survey, _ = occupancy.simulate_occupancy(occupancy.Survey(conf_effect=1.5, conf_cor=0.7))
    survey.write_csv(folder / "survey.csv")
