import pytest
import torch

from calclip.backbone.backbone import load_backbone
from calclip.support import vocabulary
from calclip.support.task import Task

NOUNS = ["apple", "bridge", "cloud"]
FEATURES = torch.randn(2, 32, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def start(tiny_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CALCLIP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(vocabulary, "nouns", lambda: NOUNS)
    return lambda: vocabulary.vocabulary(load_backbone(str(tiny_folder), "cpu"))(FEATURES)


def test_it_is_the_mean_over_the_nouns_and_is_encoded_once(start, tiny, caplog):
    expected = Task.of(tiny, NOUNS, ["a photo of a {}."]).zero_shot(FEATURES).exp().mean(dim=1).log()
    for _ in range(2):
        torch.testing.assert_close(start(), expected)
    assert caplog.text.count("Encoding 3 nouns") == 1


def test_a_damaged_file_is_made_again(start, tmp_path):
    expected = start()
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(whole := file.read_bytes()[:-9])
    torch.testing.assert_close(start(), expected)
    assert len(file.read_bytes()) > len(whole)


def test_a_cache_that_cannot_be_written_does_not_stop_a_start(start, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert start().isfinite().all()
    assert "Set CALCLIP_CACHE" in caplog.text
