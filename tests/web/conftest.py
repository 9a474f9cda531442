import pytest

from tests.web.world import running


@pytest.fixture
async def world():
    async with running() as world:
        yield world


@pytest.fixture(scope="module")
async def shared_world():
    """For tests that change nothing."""
    async with running() as world:
        yield world
