import pytest

from benchmarks import paper
from calclip.api import train
from calclip.evaluation.evaluation import evaluate
from calclip.methods.base import Method
from calclip.methods.recipe import Recipe
from calclip.names import check_classes
from tests.tiny import COLOURS, save_colours

SYNSETS = {"n01440764": "tench", "n03773504": "missile", "n04008634": "projectile"}


def test_imagenets_thousand_classes_have_distinct_names():
    names = paper.imagenet_names()
    check_classes(list(names.values()))
    assert len(names) == 1000
    assert SYNSETS.items() <= names.items()


def test_imagenet_v2s_numbered_folders_are_named(tmp_path):
    for index in range(1000):
        (tmp_path / str(index)).mkdir()
    (tmp_path / "1" / "a.jpg").write_bytes(b"")
    assert paper.read(tmp_path, None, 0).classes == ("goldfish",)


def test_the_authors_recipes_are_valid_for_their_methods(tiny):
    for name, options in paper.AUTHORS.items():
        recipe = Recipe(method=name, **options)
        paper.METHODS[name].check(paper.Task.of(tiny, list(COLOURS), recipe.templates), recipe)
    assert set(paper.AUTHORS) == {*paper.CACHED, *paper.PROMPTS}
    assert len(set(paper.EIGHT)) == 8


def test_the_table_cuts_a_shift_to_its_classes_as_evaluate_does_and_resumes(
    tiny_folder, tmp_path, capsys, monkeypatch
):
    folders = {"named": SYNSETS.values(), "synsets": SYNSETS}
    for style, names in folders.items():
        for split, count, seed in (("train", 3, 0), ("shift", 2, 50)):
            root = save_colours(tmp_path / style / split, 2, seed, list(COLOURS)[:count])
            for colour, name in zip(list(COLOURS)[:count], names, strict=False):
                (root / colour).rename(root / name)
    named, synsets = tmp_path / "named", tmp_path / "synsets"
    command = [synsets / "train", "--shift", synsets / "shift", "--backbone", tiny_folder, "--device", "cpu"]
    command = [*map(str, command), "--methods", "taskres", "gda", "tpt"]
    paper.main(command)
    table = capsys.readouterr().out
    rows = {cells[0]: cells[1:] for line in table.splitlines() if (cells := line[2:-2].split(" | "))}

    model = train(
        named / "train", tmp_path / "out", backbone=str(tiny_folder), device="cpu", method="taskres"
    )
    outcomes = evaluate(model, named / "shift", own_classes=True).results[0].outcomes
    for cell, name in ((rows["taskres"][0], "none"), (rows["taskres"][4], "sals")):
        expected = [100 * outcomes[name].summary.accuracy, 100 * outcomes[name].summary.ece]
        assert [float(figure) for figure in cell.split("/")] == pytest.approx(expected, abs=0.06)
    assert all(rows["taskres"])
    assert rows["gda"][1:4] == [""] * 3

    monkeypatch.delattr(Method, "fit")
    monkeypatch.delattr(paper, "measure")
    paper.main(command)
    assert capsys.readouterr().out == table
