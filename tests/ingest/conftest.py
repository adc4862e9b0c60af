import pytest

from idtrail.sandbox import World, serve
from support.workspaces import configure, countries, settings_for


@pytest.fixture
def world():
    return World(seed=2, observations=900, sites=4, visits=2)


@pytest.fixture
def services(world):
    with serve(world) as served:
        served.faults.retry_after = 0
        yield served


@pytest.fixture
def study(workspace, world, services):
    """Give the workspace a study of the simulated species, by default in Norway."""

    def define(regions=None, states=None, **settings):
        return configure(
            workspace, settings_for(services, states or world.species, regions or countries("NO"), **settings)
        )

    return define
