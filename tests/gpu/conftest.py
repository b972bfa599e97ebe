"""tests/gpu/run sets the variables. Without them these tests run on the tiny backbone, and on any device."""

import os

import pytest

from calclip.backbone.backbone import load_backbone
from calclip.backbone.devices import resolve_devices


@pytest.fixture(scope="session")
def device():
    return str(resolve_devices(os.environ.get("CHECK_DEVICE", "auto"))[0])


@pytest.fixture(scope="session")
def weights(tiny_folder):
    return os.environ.get("CHECK_BACKBONE", str(tiny_folder))


@pytest.fixture(scope="session")
def there(weights, device):
    """The backbone on the device, in its default precision."""
    return load_backbone(weights, device)


@pytest.fixture(scope="session")
def here(weights):
    return load_backbone(weights, "cpu", "fp32")


@pytest.fixture(scope="session")
def companion(companion_folder):
    return os.environ.get("CHECK_COMPANION", str(companion_folder))
