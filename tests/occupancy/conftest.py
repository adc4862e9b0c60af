import importlib.util
from pathlib import Path

import pytest
from click.testing import CliRunner

from idtrail.cli import main
from idtrail.modeling.occupancy import OccupancySpec, Survey, fit_occupancy, simulate_occupancy


@pytest.fixture(scope="session")
def structured():
    """A survey whose false positives follow a lookalike, and its truth."""
    return simulate_occupancy(Survey(nsite=200, nocc=10, conf_effect=1.5, conf_cor=0.7), seed=1)


@pytest.fixture(scope="session")
def fitted(structured):
    return fit_occupancy(structured[0], OccupancySpec(occ="x", fp="w"))


@pytest.fixture
def occupancy(tmp_path, monkeypatch):
    """Runs `idtrail occupancy` in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, ["occupancy", *map(str, arguments)], catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.output

    return run


@pytest.fixture(scope="session")
def sbc():
    """The long check of the sampler, of which the tests run a short version."""
    spec = importlib.util.spec_from_file_location("sbc", Path(__file__).parents[2] / "benchmarks/occupancy/sbc.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
