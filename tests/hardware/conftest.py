import pytest

from tests.hardware.support import Wired


@pytest.fixture
def wired():
    """Makes `Wired` arms, and closes them."""
    made = []

    def make(*arguments, **options):
        made.append(Wired(*arguments, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture(params=["so101", "ur5e"])
def kind(request):
    return request.param
