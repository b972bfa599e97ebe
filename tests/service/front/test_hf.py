import base64

import httpx
import pytest
from huggingface_hub import InferenceClient, constants
from huggingface_hub.errors import HfHubHTTPError

from tests.servers import serving
from tests.tiny import png

KEY = "open-sesame"
IMAGE = png("green", 99)
BASE64 = base64.b64encode(IMAGE).decode()


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    """The client would ask the Hub how to word its User-Agent."""
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)


@pytest.fixture(scope="module")
def url(tiny_folder, probe, adapters_folder):
    with serving("--backbone", tiny_folder, "--adapters", adapters_folder, CALCLIP_API_KEY=KEY) as server:
        yield server.url


def post(url, path, **request):
    headers = {"Authorization": f"Bearer {KEY}"} | request.pop("headers", {})
    return httpx.post(url + path, headers=headers, timeout=60, **request)


@pytest.mark.parametrize(
    ("model", "labels", "template"),
    [
        ("zero-shot", ["cat", "salt, pepper"], None),
        ("zero-shot:tiny", ["cat", "dog"], "a sketch of {}"),
        ("colours", ["green", "red"], None),
    ],
)
def test_the_python_client_gets_the_scores_of_classify(url, model, labels, template):
    client = InferenceClient(f"{url}/hf/{model}", token=KEY)
    scores = client.zero_shot_image_classification(IMAGE, labels, hypothesis_template=template)
    fields = {"image": BASE64, "model": model, "classes": labels, "templates": template}
    expected = post(url, "/classify", json=fields).json()["probabilities"]
    assert [{"label": one.label, "probability": one.score} for one in scores] == expected


@pytest.mark.parametrize(
    ("model", "key", "image", "cause"),
    [
        ("zero-shot", "wrong", IMAGE, "API key"),
        ("openai/clip:v1", KEY, IMAGE, "There is no model 'openai/clip:v1'"),
        ("zero-shot", KEY, b"not a picture", "JPEG"),
        ("colours", KEY, IMAGE, "cannot score"),
    ],
    ids=["key", "model", "image", "classes"],
)
def test_the_python_client_shows_an_errors_cause(url, model, key, image, cause):
    with pytest.raises(HfHubHTTPError, match=cause):
        InferenceClient(f"{url}/hf/{model}", token=key).zero_shot_image_classification(image, ["cat", "dog"])


def test_the_javascript_clients_form_is_read(url):
    body = {"inputs": {"image": BASE64}, "parameters": {"top_k": 2}, "options": {"wait_for_model": True}}
    scores = post(url, "/hf/colours/", json=body).json()
    assert [set(one) for one in scores] == 2 * [{"label", "score"}]
    assert scores[0]["label"] == "green"


def test_only_the_javascript_client_gets_its_error_as_a_string(url):
    body = {"inputs": BASE64}
    usual = post(url, "/hf/absent", json=body)
    flat = post(url, "/hf/absent", json=body, headers={"User-Agent": "@huggingface/inference/4.13.30"})
    assert flat.status_code == usual.status_code == 404
    assert flat.json() == {"error": usual.json()["error"]["message"], "code": "unknown_model"}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ([], "inputs"),
        ({}, "'inputs' is missing"),
        ({"inputs": {"picture": BASE64}}, "inputs"),
        ({"inputs": BASE64}, "two or more"),
        (
            {"inputs": BASE64, "parameters": {"candidate_label": ["a", "b"]}},
            "Did you mean 'candidate_labels'",
        ),
        (
            {"inputs": BASE64, "parameters": {"candidate_labels": ["a", "b"], "hypothesis_template": "x"}},
            "{}",
        ),
    ],
)
def test_a_wrong_body_is_refused_with_its_cause(url, body, cause):
    reply = post(url, "/hf/zero-shot", json=body)
    assert reply.status_code == 422
    assert cause in reply.json()["error"]["message"]
