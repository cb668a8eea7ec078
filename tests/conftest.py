import hypothesis
import pytest

from support.model import Model
from support.world import World

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def model():
    model = Model()
    yield model
    model.close()


@pytest.fixture
def world(tmp_path, model):
    world = World(tmp_path, model)
    yield world
    world.close()
