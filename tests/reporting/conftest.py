import shutil

import pytest

import idtrail
from benchmarks.reporting import review_queue
from idtrail.sandbox import World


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
def fitted(fitted_original, workspace):
    """A copy to change."""
    return shutil.copytree(fitted_original, workspace, symlinks=True, ignore=shutil.ignore_patterns("world.*"))


@pytest.fixture
def append_settings():
    def append(folder, text):
        with (folder / "idtrail.toml").open("a", encoding="utf-8") as settings:
            settings.write(f"\n{text}\n")

    return append
