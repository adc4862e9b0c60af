import pytest

from idtrail.modeling.bias import simulate_survey


@pytest.fixture(scope="session")
def world():
    """A simulated survey, and the grid with its truth."""
    return simulate_survey(1200, seed=1)
