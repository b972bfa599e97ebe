import csv

import pytest
from typer.testing import CliRunner

from calclip.adapters.calibrating import calibrate_adapter
from calclip.adapters.store import load_adapter, save_adapter
from calclip.adapters.training import train_adapter
from calclip.data.datasets import read_dataset
from calclip.errors import InvalidData
from calclip.methods.recipe import Recipe
from calclip_service.cli import app
from tests.tiny import save_colours


@pytest.fixture
def slipped(tmp_path):
    """Four of 48 images lie in the wrong folder."""
    folder = save_colours(tmp_path / "data", 16)
    for number, (true, given) in enumerate(
        [("red", "green")] * 2 + [("green", "deep_blue"), ("deep_blue", "red")]
    ):
        (folder / true / f"{number}.png").rename(folder / given / f"{true}.{number}.png")
    return folder


def audit(*arguments):
    return CliRunner().invoke(app, ["audit", *map(str, arguments), "--companion", "none", "--device", "cpu"])


def test_the_wrong_labels_come_first_with_the_right_ones(slipped, tiny_folder, tmp_path):
    for _ in range(2):  # an earlier audit may be written over
        result = audit(slipped, "--backbone", tiny_folder, "--out", tmp_path / "audit.csv")
        assert "4 of 48 labels are likelier wrong" in result.output
    rows = list(csv.DictReader((tmp_path / "audit.csv").read_text("utf-8-sig").splitlines()))
    assert list(rows[0]) == ["path", "label", "suggested", "score"]
    assert all(row["path"].rpartition("/")[2].startswith(row["suggested"] + ".") for row in rows[:4])
    assert float(rows[3]["score"]) > 0.5 > float(rows[4]["score"])


def test_it_does_not_write_over_a_label_file(slipped, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("path,label\n")
    assert "is no earlier audit" in str(audit(slipped, "--out", labels).exception)
    assert labels.read_text() == "path,label\n"


def test_training_leaves_them_out_and_points_to_the_audit(slipped, tiny, colours, caplog):
    train_adapter(tiny, colours, Recipe(companion="none"))
    assert "audit" not in caplog.text
    reference = train_adapter(tiny, read_dataset(slipped), Recipe(companion="none")).card.reference
    assert "4 labels look wrong, and 4 of those images are left out. `calclip audit`" in caplog.text
    assert (reference.images, reference.accuracy) == (44, 1)
    assert reference.confidence > 0.9


def test_those_that_training_left_out_do_not_pass_for_fresh_images(slipped, tiny, companion_folder, tmp_path):
    data = read_dataset(slipped)
    save_adapter(train_adapter(tiny, data, Recipe(companion=str(companion_folder))), tmp_path / "mine")
    adapter = load_adapter(tmp_path / "mine")
    assert adapter.card.reference.images == 44
    with pytest.raises(InvalidData, match=r"0 fresh images .* besides 48"):
        calibrate_adapter(tiny, adapter, data)
