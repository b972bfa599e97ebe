"""The reports in a browser, on a small phone in dark mode."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import calclip
from tests.tiny import save_colours

pytestmark = pytest.mark.programs

HEBREW = "אדום"
# How far left the last folder and the file's name stand, in each path that is shown under a picture.
PLACES = """() => [...document.querySelectorAll("figure small:has(bdi)")].map(path => {
  path.style.whiteSpace = "nowrap";
  const name = document.createRange();
  name.setStart(path.lastChild, 1);
  name.setEnd(path.lastChild, 2);
  return [path.lastElementChild.getBoundingClientRect().left, name.getBoundingClientRect().left];
})"""


def test_no_column_is_hidden_and_right_to_left_paths_keep_their_order(tiny, tmp_path):
    for name, seed, colour in (("first", 0, "red"), ("second", 20, "green"), ("test", 50, "green")):
        data = save_colours(tmp_path / name, 8, seed, ["red", "green"])
        (data / colour).rename(data / HEBREW)
        next(one for one in data.iterdir() if one.name != HEBREW).rename(data / "a rather long class name")
    models = [
        calclip.train(tmp_path / n, tmp_path / f"{n}-out", backbone=tiny.name) for n in ("first", "second")
    ]
    comparison = calclip.compare(tmp_path / "first-out", tmp_path / "second-out", data)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"],
        )
        tab = browser.new_page(viewport={"width": 360, "height": 740}, color_scheme="dark")
        for page in (calclip.evaluate(models[0], data).to_html(), comparison.to_html()):
            tab.set_content(page.replace("<details>", "<details open>"))
            spills = "all => all.map(one => one.scrollWidth - one.clientWidth)"
            assert set(tab.eval_on_selector_all("html, .table", spills)) == {0}
            assert tab.evaluate("getComputedStyle(document.body).color") == "rgb(255, 255, 255)"
            places = tab.evaluate(PLACES)
            assert places
            assert all(folder < name for folder, name in places)
