import itertools
import logging
from pathlib import Path

import pytest
from hypothesis import settings

import idtrail
from benchmarks.reporting import review_queue
from idtrail.sandbox import World
from support.records import write_lines

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.real_data)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which is not part of the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is not here")
    return SHARED_DATA


@pytest.fixture(scope="session")
def world():
    return World(sites=1, visits=1)


@pytest.fixture(scope="session")
def fitted_original(world, tmp_path_factory):
    """The simulated world, imported from both sources and fitted with a covariate."""
    folder = tmp_path_factory.mktemp("fitted")
    world.write_rainfall(folder / "rain.tif")
    review_queue.imported(world, folder, 'covariates = ["rain"]\n[covariates.rain]\nraster = "rain.tif"\n')
    idtrail.import_files(world.write_dwca(folder / "world.zip"), folder)
    assert {refit.status for refit in idtrail.refit(folder)} == {"fitted"}
    return folder


@pytest.fixture
def workspace(tmp_path):
    """Where a workspace can be made. Its name has characters that SQL and file patterns give a meaning to."""
    return tmp_path / "centre's [work]=1 ø"


@pytest.fixture
def import_records(tmp_path, workspace):
    """Import API records into the workspace, each call as a file of its own."""
    numbers = itertools.count()

    def store(*records, name=None):
        path = write_lines(tmp_path / (name or f"records-{next(numbers)}.jsonl"), records)
        idtrail.import_files(path, workspace)
        return workspace

    return store


@pytest.fixture(autouse=True)
def _restore_logging(monkeypatch):
    """A command that runs in this process sets up logging for good."""
    log = logging.getLogger("idtrail")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, name, getattr(log, name))
