import pytest

from tests.servers import in_process


@pytest.fixture(scope="module")
async def client(tiny_folder, probe, adapters_folder):
    """The app in this process, with the tiny backbone and the `colours` adapter."""
    async with in_process(backbone=[str(tiny_folder)], adapters=adapters_folder) as client:
        yield client
