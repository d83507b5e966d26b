import pytest

from vla.perception import weights


@pytest.fixture(scope="session")
def published():
    """The real weights, which the first run fetches."""
    if not weights.obtainable():
        pytest.skip("the backbone's weights are not at hand, and the hub is out of reach")
    weights.fetch()
