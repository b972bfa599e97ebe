import pytest

from calclip_service.core import local, watching
from tests.servers import in_process
from tests.service.core.scrapes import SECRET


@pytest.fixture
async def live(tiny_folder, tmp_path, monkeypatch):
    """A client of a service that quickly follows `live.folder`, which does not exist yet."""
    monkeypatch.setattr(local, "REFRESH_SECONDS", 0.02)
    monkeypatch.setattr(watching, "FIRST_PAUSE", 0.02)
    async with in_process(backbone=[str(tiny_folder)], adapters=tmp_path / "adapters") as client:
        client.folder = tmp_path / "adapters"
        yield client


@pytest.fixture
async def fresh(tiny_folder, probe, adapters_folder):
    """A client of a service that has counted nothing."""
    async with in_process(backbone=[str(tiny_folder)], adapters=adapters_folder, secret=SECRET) as client:
        yield client
