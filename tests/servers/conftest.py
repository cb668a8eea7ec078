import pytest

from support import npm
from support.host import configure
from support.web_server import WebServer


@pytest.fixture(scope="session")
def npm_path():
    return npm.install()


@pytest.fixture
def web(world):
    server = WebServer(world.folder / "it.log")
    configure(world, url=f"{server.origin}/mcp")
    yield server
    server.close()
