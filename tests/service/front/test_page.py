import json
import os
import shutil
import subprocess

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import serving
from tests.tiny import png

pytestmark = pytest.mark.programs

KEY = "open-sesame"
QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
ODD_CLASSES = ["<script>alert(1)</script>", "<img src=x onerror=alert(2)>", "@it's $(id); `id`", "__proto__"]

SEND_FILE = """([type, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], "sent.png"));
  const event = type === "drop"
    ? new DragEvent(type, {dataTransfer: data, bubbles: true})
    : new ClipboardEvent(type, {clipboardData: data, bubbles: true});
  document.body.dispatchEvent(event);
}"""


@pytest.fixture(scope="module")
def url(tiny_folder, probe, adapters_folder):
    with serving("--backbone", tiny_folder, "--adapters", adapters_folder, CALCLIP_API_KEY=KEY) as server:
        yield server.url


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "install chromium"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def tab(browser, url):
    """A blank tab. Any script error, dialog, breach of the policy or outside request fails the test."""
    faults = []
    with browser.new_context(permissions=["clipboard-read"]) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        tab.on("request", lambda sent: url in sent.url or faults.append(sent.url))
        yield tab
    assert not faults


@pytest.fixture
def page(tab, url):
    tab.goto(url)
    unlock(tab)
    return tab


def unlock(page):
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_label("API key")).to_be_hidden()


def upload(page, content=None, name="red.png"):
    file = {"name": name, "mimeType": "image/png", "buffer": content or png("red", 99)}
    page.get_by_label("Image", exact=True).set_input_files(file)


def class_rows(page):
    return page.locator("#rows").get_by_role("rowheader")


def labelled(url):
    """How many labels the service has counted, and how many of those predictions were right."""
    text = httpx.get(f"{url}/metrics", headers={"Authorization": f"Bearer {KEY}"}).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    names = "calclip_feedback_total", "calclip_feedback_correct_total"
    return [sum(sample.value for sample in samples if sample.name == name) for name in names]


def test_the_page_needs_no_key_and_allows_only_its_own_code(url):
    reply = httpx.get(url)
    assert reply.status_code == 200
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    assert "unsafe" not in reply.headers["content-security-policy"]


def test_a_wrong_key_is_named_and_the_right_one_lists_the_models(tab, url):
    tab.goto(url)
    expect(tab.get_by_label("API key")).to_be_focused()
    tab.keyboard.type("wröng€\n")
    expect(tab.get_by_role("alert")).to_contain_text("key is wrong")
    unlock(tab)
    expect(tab.get_by_role("option")).to_contain_text(["zero-shot", "colours"])
    expect(tab.get_by_role("alert")).to_be_hidden()


def test_the_three_columns_show_the_replys_three_distributions(page):
    page.get_by_label("Model").select_option("colours")
    with page.expect_response("**/classify") as response:
        upload(page)
    reply = response.value.json()
    expect(page.locator("#verdict")).to_contain_text(reply["label"])
    for column, source in enumerate([reply["zero_shot"], reply["raw"], reply]):
        for entry in source["probabilities"]:
            cell = page.get_by_role("row").filter(has_text=entry["label"]).get_by_role("cell").nth(column)
            assert float(cell.inner_text().strip("<>%\n")) == pytest.approx(
                100 * entry["probability"], abs=0.11
            )


@pytest.mark.parametrize("colour", ["red", "yellow"])
def test_the_decision_is_shown_and_none_of_these_can_be_answered(page, url, colour):
    before = labelled(url)
    page.get_by_label("Model").select_option("colours")
    with page.expect_response("**/classify") as response:
        upload(page, png(colour, 99))
    reply = response.value.json()
    expect(page.locator("#decision")).to_contain_text(reply["decision"].capitalize())
    expect(page.locator("#verdict")).to_contain_text({"red": "red", "yellow": "None of these"}[colour])
    expect(page.locator("#notes")).to_contain_text("At most 5.0% of decisions wrong (an estimate)")
    shown = page.get_by_role("row").filter(has_text="None of these").get_by_role("cell").last.inner_text()
    assert float(shown.strip("<>%\n")) == pytest.approx(100 * reply["none_of_these"], abs=0.11)
    page.get_by_role("button", name="None of these").click()
    expect(page.get_by_role("status")).to_contain_text("Feedback sent: the image is of none")
    assert labelled(url) == [before[0] + 1, before[1]]


def test_the_keyboard_alone_classifies_and_one_label_is_counted(page, url):
    before = labelled(url)
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files({"name": "red.png", "mimeType": "image/png", "buffer": png()})
    expect(page.get_by_label("Classes")).to_be_focused()
    page.keyboard.type("cat, dog\n")
    expect(class_rows(page)).to_have_count(2)
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_contain_text("Feedback sent")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", pressed=True)).to_have_count(1)
    assert labelled(url) == [before[0] + 1, before[1] + 1]


@pytest.mark.parametrize("way", ["drop", "paste"])
def test_an_image_can_be_dropped_or_pasted(page, way):
    page.get_by_label("Classes").fill("cat\ndog\nbird")
    page.evaluate(SEND_FILE, [way, list(png())])
    expect(class_rows(page)).to_have_count(3)
    expect(page.locator("#preview")).to_be_visible()


def test_odd_names_stay_text_on_the_page_and_in_the_copied_curl(page, tmp_path):
    name = 'it\'s; a, "$(id)".png'
    (tmp_path / name).write_bytes(png("red", 99))
    page.get_by_label("Classes").fill(", ".join(ODD_CLASSES))
    with page.expect_response("**/classify") as response:
        upload(page, name=name)
    shown = response.value.json()["probabilities"]
    assert {entry["label"] for entry in shown} == set(ODD_CLASSES)
    expect(class_rows(page)).to_have_text([entry["label"] for entry in shown])
    page.get_by_role("button", name=ODD_CLASSES[0]).click()
    expect(page.get_by_role("status")).to_contain_text(ODD_CLASSES[0])

    page.get_by_role("button", name="Copy curl").click()
    command = page.evaluate("navigator.clipboard.readText()")
    assert KEY not in command
    environment = os.environ | {"CALCLIP_API_KEY": KEY}
    printed = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True).stdout
    assert json.loads(printed)["probabilities"] == shown


def test_a_bad_image_replaces_the_last_result_with_its_cause(page):
    page.get_by_label("Model").select_option("colours")
    upload(page)
    expect(page.get_by_role("table")).to_be_visible()
    upload(page, b"not a picture")
    expect(page.get_by_role("alert")).to_contain_text("JPEG")
    expect(page.get_by_role("table")).to_be_hidden()


def test_classes_typed_for_zero_shot_are_not_sent_to_an_adapter(page):
    page.get_by_label("Classes").fill("cat, dog")
    upload(page)
    page.get_by_label("Model").select_option("colours")
    expect(class_rows(page)).to_have_count(3)
    page.get_by_label("Model").select_option("zero-shot")
    expect(page.get_by_label("Classes")).to_have_value("cat, dog")


def test_a_long_list_fits_a_phone_and_every_class_can_be_reached(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.get_by_label("Classes").fill(", ".join(f"{'extraordinarily' * 3}{n}" for n in range(20)))
    upload(page)
    page.get_by_role("button", name="Show all 20").click()
    expect(class_rows(page)).to_have_count(20)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_the_page_keeps_to_a_proxys_prefix(tab, url):
    paths = []

    def proxy(route):
        paths.append(path := route.request.url.removeprefix(url))
        route.continue_(url=url + path.removeprefix("/tools/calclip"))

    tab.route(f"{url}/**", proxy)
    tab.goto(f"{url}/tools/calclip")
    unlock(tab)
    assert set(paths) == {"/tools/calclip", "/tools/calclip/models"}
