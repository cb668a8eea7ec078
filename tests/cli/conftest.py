import pytest

from support.terminal import Terminal


@pytest.fixture
def terminal(world):
    terminal = Terminal(world)
    yield terminal
    terminal.close()
