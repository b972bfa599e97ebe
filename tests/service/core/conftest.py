import pytest

from calclip_service.core import local, watching
from tests.servers import in_process


@pytest.fixture
async def live(tiny_folder, tmp_path, monkeypatch):
    """A client of a service that quickly follows `live.folder`, which does not exist yet."""
    monkeypatch.setattr(local, "REFRESH_SECONDS", 0.02)
    monkeypatch.setattr(watching, "FIRST_PAUSE", 0.02)
    async with in_process(backbone=[str(tiny_folder)], adapters=tmp_path / "adapters") as client:
        client.folder = tmp_path / "adapters"
        yield client
