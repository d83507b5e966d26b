import pytest

from tests.support import panda
from vla.collect.episodes import Job, collect
from vla_sim.suites import TRAINING_SEEDS


@pytest.fixture(scope="session")
def demonstrations(tmp_path_factory):
    root = tmp_path_factory.mktemp("demonstrations")
    list(collect(Job(panda()), root, 4, TRAINING_SEEDS, workers=1))
    return root
