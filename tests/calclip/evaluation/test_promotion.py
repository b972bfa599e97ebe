import pytest

import calclip
from calclip import api
from calclip.adapters.store import save_adapter
from tests.tiny import png, save_colours

FEEBLE = {
    "method": "taskres",
    "epochs": 1,
    "learning_rate": 1e-12,
}  # it stays the random backbone's zero-shot


@pytest.fixture
def folder(probe, tmp_path):
    save_adapter(probe, tmp_path / "pets")
    return tmp_path / "pets"


def served(folder):
    return [one.served for one in calclip.versions(folder)]


def test_a_clearly_worse_version_is_saved_and_not_promoted(folder, probe, fresh_folder, caplog):
    worse = calclip.train(fresh_folder, folder, **FEEBLE).adapter
    assert served(folder) == [True, False]
    assert f"clearly worse than {probe.version}: on 60 images, accuracy goes from 100.0%" in caplog.text
    assert calclip.promote(folder, worse.version).served


def test_a_version_that_is_as_good_is_promoted_unless_that_is_declined(folder, fresh_folder):
    calclip.calibrate(folder, fresh_folder, promote=False)
    calclip.train(fresh_folder, folder, promote=False)
    assert served(folder) == [True, False, False]
    calclip.train(fresh_folder, folder, seed=1)
    assert served(folder) == [False, False, False, True]


def test_the_served_version_is_not_judged_on_images_that_it_has_seen(folder, colours_folder, fresh_folder):
    calclip.calibrate(folder, fresh_folder)
    for data in (colours_folder, fresh_folder):
        calclip.train(data, folder, **FEEBLE)
        assert served(folder)[-1]
        calclip.rollback(folder)


def test_a_new_class_that_is_hard_to_tell_from_another_is_no_handicap(folder, tmp_path):
    data = save_colours(tmp_path / "more", 20, 200)
    (data / "crimson").mkdir()
    for seed in range(300, 320):
        (data / "crimson" / f"{seed}.png").write_bytes(png("red", seed))
    assert calclip.train(data, folder).adapter.card.reference.accuracy < 0.9
    assert served(folder) == [False, True]


def test_a_promotion_during_the_work_is_not_undone(folder, variants, fresh_folder, monkeypatch, caplog):
    real = api.calibrate_adapter
    monkeypatch.setattr(
        api, "calibrate_adapter", lambda *given: save_adapter(variants[0], folder) and real(*given)
    )
    calclip.calibrate(folder, fresh_folder)
    assert served(folder) == [False, True, False]
    assert "in the meantime" in caplog.text
