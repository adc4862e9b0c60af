import io
import json
import shutil
from dataclasses import dataclass

import pytest

import idtrail
from idtrail.sandbox import World, serve
from idtrail.steps.analyses.job import Fitted
from idtrail.workers import Workers
from support.workspaces import configure, countries, refresh, settings_for, value


@dataclass
class Centre:
    """A workspace on a simulated world with two regions."""

    folder: object
    world: World
    services: object

    def configure(self, study="", operations="", regions=None, top=""):
        regions = regions or countries("NO", "DK")
        settings = settings_for(self.services, self.world.species, regions, study=study)
        return configure(self.folder, f"{top}{settings}[operations]\n{operations}\n")

    def dispute_one(self, region):
        sql = """select min(observation_id) from study_records join verifications using (record_id)
            where region = ? and left_out is null and verified_state is not null and independent_supporters = 1"""
        self.world.identify(value(self.folder, sql, region), "Aves", disagreement=True)

    def refit(self, **options):
        return [each.status for each in idtrail.refit(self.folder, **options)]


def small_world():
    return World(seed=6, observations=900, sites=1, visits=1)


@pytest.fixture
def centre(workspace):
    with serve(world := small_world()) as services:
        (made := Centre(workspace, world, services)).configure()
        yield made


@pytest.fixture(scope="session")
def first_night(tmp_path_factory):
    with serve(world := small_world()) as services:
        made = Centre(tmp_path_factory.mktemp("first-night"), world, services)
        refresh(made.configure())
    assert made.refit() == ["fitted", "fitted"]
    return made.folder


@pytest.fixture
def fitted(first_night, centre):
    """The centre once it has pulled and fitted."""
    shutil.copytree(first_night, centre.folder, symlinks=True, dirs_exist_ok=True)
    centre.configure()
    return centre


@pytest.fixture
def stand_in(fitted, monkeypatch):
    """Answer each job with the first night's fit, as changed by `stand_in.change(job, fit)`, without sampling."""
    folder = next((fitted.folder / "fits").iterdir())
    files = {file.name: file.read_bytes() for file in folder.iterdir()}

    class StandIn:
        def __init__(self):
            self.jobs, self.change = [], lambda job, fit: None

        def __call__(self, job, seconds):
            self.jobs.append(job)
            job.records.write_parquet(records := io.BytesIO())
            job.borrowed.write_parquet(borrowed := io.BytesIO())
            inputs = {"records.parquet": records.getvalue(), "borrowed.parquet": borrowed.getvalue()}
            self.change(job, fit := Fitted(json.loads(files["summary.json"]), files | inputs))
            return fit

    monkeypatch.setattr(Workers, "call", made := StandIn())
    return made
