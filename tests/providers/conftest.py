import pytest

from support.streams import APIS
from support.vendor import serve


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
async def vendor():
    async with serve() as vendor:
        yield vendor


@pytest.fixture
async def lookalike():
    async with serve(is_strict=False) as vendor:
        yield vendor
