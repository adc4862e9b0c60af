import gzip
import json

import pytest
import requests

from idtrail.sandbox import World, serve


@pytest.fixture(scope="session")
def world():
    """The default world. Tests that change a world use `small`."""
    return World()


@pytest.fixture
def small():
    return World(seed=1, observations=150, sites=3)


@pytest.fixture(scope="module")
def services(world):
    with serve(world) as services:
        yield services


@pytest.fixture
def served(small):
    with serve(small) as services:
        yield services


@pytest.fixture
def http():
    with requests.Session() as session:
        session.trust_env = False
        yield session


@pytest.fixture
def parks(real_data):
    """Each file of recorded observations in turn."""
    files = sorted((real_data / "parks" / "observations").iterdir())
    return ([json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()] for path in files)
